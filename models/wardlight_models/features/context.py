"""What the chart says beside measurements: who the patient is, why they came, what they got."""

from collections import Counter
from typing import Literal

import numpy as np

from fhir_mapping.chart import DAY, HOUR, Evidence, Setting, Source
from fhir_mapping.measurements import Floats
from fhir_mapping.state import ages
from fhir_mapping.vocabulary.concepts import TREATMENTS
from wardlight_models.features.base import Feature, FeatureSet, Input, check_problem_groups
from wardlight_models.history import History

IN_EMERGENCY = "in_emergency"


def _words(name: str) -> str:
    return name.upper() if name in ("copd", "hiv") else name.replace("_", " ").capitalize()


class Age(FeatureSet, frozen=True, tag="age"):
    """Whole years from the second birthday, so that a risk does not creep between two rounds."""

    direction: Literal[-1, 0, 1] = 0

    def features(self) -> list[Feature]:
        return [Feature("age", Input("age", "Age", source=Source.PATIENT), self.direction)]

    def compute(self, history: History) -> Floats:
        age = ages(history.chart, history.times)[:, None]
        return np.where(age < 2, np.floor(age * 12) / 12, np.floor(age))


class Sex(FeatureSet, frozen=True, tag="sex"):
    def features(self) -> list[Feature]:
        return [Feature("male", Input("sex", "Sex", source=Source.PATIENT))]

    def compute(self, history: History) -> Floats:
        male = {"female": 0.0, "male": 1.0}.get(history.chart.patient.sex or "", np.nan)
        return np.full((len(history.times), 1), male)


class Place(FeatureSet, frozen=True, tag="place"):
    """Whether the patient is in the emergency department."""

    def features(self) -> list[Feature]:
        place = Input("emergency", "In the emergency department", source=Source.ENCOUNTERS)
        return [Feature(IN_EMERGENCY, place)]

    def compute(self, history: History) -> Floats:
        in_emergency: Floats = (history.states.setting == Setting.EMERGENCY).astype(float)
        return in_emergency[:, None]


class Ambulance(FeatureSet, frozen=True, tag="ambulance"):
    """Whether the patient came by ambulance; NaN where the record does not say."""

    def features(self) -> list[Feature]:
        arrival = Input("ambulance", "Came by ambulance", source=Source.ENCOUNTERS)
        return [Feature("by_ambulance", arrival, 1)]

    def compute(self, history: History) -> Floats:
        times = history.times
        came = np.full((len(times), 1), np.nan)
        for visit in history.chart.encounters:
            if visit.by_ambulance is not None:
                came[(times >= visit.start) & (times <= visit.end)] = visit.by_ambulance
        return came


class Problems(FeatureSet, frozen=True, tag="problems"):
    """Whether the problem list holds each of these groups of `problems.csv`; NaN if unread."""

    groups: tuple[str, ...]

    def __post_init__(self) -> None:
        check_problem_groups(self.groups)

    def features(self) -> list[Feature]:
        return [
            Feature(f"has_{name}", Input(f"problem:{name}", _words(name), (), Source.CONDITIONS))
            for name in self.groups
        ]

    def compute(self, history: History) -> Floats:
        times = history.times
        absent = 0.0 if history.chart.has_all_of(Source.CONDITIONS) else np.nan
        present = np.full((len(times), len(self.groups)), absent)
        for problem in history.chart.problems:
            for group in problem.groups.intersection(self.groups):
                listed = (times >= problem.known) & (times < problem.end)
                present[listed, self.groups.index(group)] = 1
        return present


class Medications(FeatureSet, frozen=True, tag="medications"):
    """Whether each class was given lately; NaN when administrations could not be read."""

    kinds: tuple[str, ...]
    within_hours: float = 24.0
    direction: Literal[-1, 0, 1] = 0

    def __post_init__(self) -> None:
        if unknown := set(self.kinds) - set(TREATMENTS):
            raise ValueError(f"no treatment is called {min(unknown)!r}")

    def features(self) -> list[Feature]:
        return [
            Feature(
                f"given_{kind}",
                Input(f"drug:{kind}", f"Recent {TREATMENTS[kind]}", (), Source.ADMINISTRATIONS),
                self.direction,
            )
            for kind in self.kinds
        ]

    def look_back_hours(self) -> float:
        return self.within_hours

    def compute(self, history: History) -> Floats:
        chart, now = history.chart, history.times[:, None]
        given = np.full(
            (len(now), len(self.kinds)), 0.0 if chart.has_all_of(Source.ADMINISTRATIONS) else np.nan
        )
        doses = [
            (self.kinds.index(dose.kind), max(dose.start, dose.known), dose.end)
            for dose in chart.treatments
            if dose.kind in self.kinds and dose.evidence is Evidence.GIVEN
        ]
        if doses:
            kind, since, until = np.array(doses).T
            row, dose = np.nonzero((now >= since) & (now <= until + self.within_hours * HOUR))
            given[row, kind[dose].astype(int)] = 1
        return given


class RecordCounts(FeatureSet, frozen=True, tag="record_counts"):
    """The number of diagnoses so far, and of orders and doses of each class in the last `days`."""

    days: float = 365.0

    _KINDS = (*TREATMENTS, "other_drug", "surgery")

    def features(self) -> list[Feature]:
        diagnoses = Input("diagnoses", "Number of diagnoses", source=Source.CONDITIONS)
        orders = Input("orders", "Number of orders", source=Source.PRESCRIPTIONS)
        counts = [Feature(f"{kind}_count", orders) for kind in self._KINDS]
        return [Feature("diagnosis_count", diagnoses), *counts]

    def look_back_hours(self) -> float:
        return self.days * 24

    def compute(self, history: History) -> Floats:
        times = history.times
        counts = np.zeros((len(times), 1 + len(self._KINDS)))
        for known, count in Counter(problem.known for problem in history.chart.problems).items():
            counts[times >= known, 0] += count
        for order in history.chart.treatments:
            if order.kind in self._KINDS:
                recent = (times >= order.known) & (times <= order.start + self.days * DAY)
                counts[recent, 1 + self._KINDS.index(order.kind)] += 1
        return counts
