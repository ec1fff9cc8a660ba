"""How far the patient is from normal.

Every feature here is 0 when normal or not measured and grows as things get worse. A learner that
keeps to their direction therefore never lowers a risk for worse physiology, and learns nothing
from which tests a unit likes to order.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fhir_mapping.measurements import Floats
from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.features.base import (
    Feature,
    FeatureSet,
    Input,
    check_concepts,
    concept_indices,
)
from wardlight_models.history import History
from wardlight_models.scores import CONSCIOUSNESS_CONCEPTS, LOOK_BACK_HOURS, OXYGEN_CONCEPTS, mews


class Sided(FeatureSet, frozen=True):
    """`high` and `low` name the concepts for which that side of the normal range matters."""

    high: tuple[str, ...] = ()
    low: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_concepts(self.high + self.low)
        for name in self.high + self.low:
            if np.isnan(CONCEPTS[name].normal_low):
                raise ValueError(f"{name} has no normal range")

    def _sides(self) -> list[tuple[str, Input]]:
        sides = [(name, "high") for name in self.high] + [(name, "low") for name in self.low]
        return [(f"{name}_{side}", Input.measured(name)) for name, side in sides]

    @cached_property
    def _columns(self) -> NDArray[np.intp]:
        return concept_indices(self.high + self.low)

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        highs = [CONCEPTS[name].normal_high for name in self.high]
        lows = [CONCEPTS[name].normal_low for name in self.low]
        return np.array(highs + lows), np.repeat([1.0, -1.0], [len(highs), len(lows)])


class Abnormal(Sided, frozen=True, tag="abnormal"):
    """The latest value's distance outside the adult normal range."""

    within_hours: float = LOOK_BACK_HOURS

    def features(self) -> list[Feature]:
        return [Feature(name, source, 1) for name, source in self._sides()]

    def look_back_hours(self) -> float:
        return self.within_hours

    def compute(self, history: History) -> Floats:
        limit, sign = self._limits
        excess = np.fmax((history.latest[:, self._columns] - limit) * sign, 0)
        return np.where(history.hours_old[:, self._columns] <= self.within_hours, excess, 0)


# The inspired oxygen that each `OxygenDevice` typically gives, and the Glasgow total that each
# `Consciousness` level typically has (Kelly et al., Ann Emerg Med 2004;44:108).
_FIO2_BY_DEVICE = np.array([21, 27, 27, 40, 50, 50, 50])
_GCS_BY_CONSCIOUSNESS = np.array([15, 14, 13, 8, 3])
_FIO2_PER_LITRE = 3
_CONSCIOUSNESS = Input("consciousness", "Consciousness", CONSCIOUSNESS_CONCEPTS)


class OxygenAndConsciousness(FeatureSet, frozen=True, tag="oxygen_and_consciousness"):
    """Inspired oxygen above air and Glasgow points lost, whichever way each was charted."""

    def features(self) -> list[Feature]:
        return [
            Feature("oxygen_need", Input("oxygen", "Oxygen", OXYGEN_CONCEPTS), 1),
            Feature("gcs_lost", _CONSCIOUSNESS, 1),
        ]

    def look_back_hours(self) -> float:
        return LOOK_BACK_HOURS

    def compute(self, history: History) -> Floats:
        device, flow, fio2 = history.last_together(OXYGEN_CONCEPTS, LOOK_BACK_HOURS).T
        acvpu, gcs = history.last_together(CONSCIOUSNESS_CONCEPTS, LOOK_BACK_HOURS).T
        by_device = _FIO2_BY_DEVICE[np.fmax(device, 0).astype(int)]
        inspired = np.fmax(np.fmax(by_device, fio2), 21 + _FIO2_PER_LITRE * flow)
        glasgow = np.fmin(gcs, _GCS_BY_CONSCIOUSNESS[np.fmax(acvpu, 0).astype(int)])
        return np.column_stack([np.minimum(inspired, 100) - 21, 15 - glasgow])


class MewsParts(FeatureSet, frozen=True, tag="mews_parts"):
    """The points of each part of MEWS."""

    def features(self) -> list[Feature]:
        vitals = [
            Input.measured(name) for name in ("sbp", "heart_rate", "resp_rate", "temperature")
        ]
        return [Feature(f"mews_{each.key}", each, 1) for each in (*vitals, _CONSCIOUSNESS)]

    def look_back_hours(self) -> float:
        return LOOK_BACK_HOURS

    def compute(self, history: History) -> Floats:
        return np.fmax(mews(history).points, 0)


# The middle of the awake normal range at the middle of each age band (PALS 2015).
_YEARS = (0.04, 0.5, 2, 4.5, 8, 11, 14, 18)
_TYPICAL = {
    "heart_rate": (152, 145, 119, 100, 96, 92, 80, 75),
    "resp_rate": (42, 40, 29, 24, 21, 20, 16, 16),
    "sbp": (75, 88, 96, 100, 106, 111, 120, 125),
    "dbp": (44, 46, 52, 59, 66, 70, 73, 75),
}


class VitalsForAge(FeatureSet, frozen=True, tag="vitals_for_age"):
    """How far pulse, breathing and pressure are above and below what is typical for the age."""

    def features(self) -> list[Feature]:
        return [
            Feature(f"{name}_{side}_for_age", Input.measured(name), 1)
            for side in ("high", "low")
            for name in _TYPICAL
        ]

    def look_back_hours(self) -> float:
        return LOOK_BACK_HOURS

    def compute(self, history: History) -> Floats:
        age = history.states.age
        typical = np.column_stack([np.interp(age, _YEARS, values) for values in _TYPICAL.values()])
        change = history.last(tuple(_TYPICAL), LOOK_BACK_HOURS) / typical - 1
        distances: Floats = np.fmax(np.concatenate([change, -change], axis=1), 0)
        return distances
