"""Chief complaints, from words or codes, as the groups of `complaints.csv`."""

import csv
import re
from functools import cache
from importlib.resources import files

import numpy as np

from fhir_mapping.chart import HOUR, Note, Source
from fhir_mapping.measurements import Floats
from fhir_mapping.vocabulary.tables import SYSTEMS
from fhir_mapping.vocabulary.terms import Coded, Terms
from wardlight_models.features.base import Feature, FeatureSet, Input
from wardlight_models.history import History

# The US National Center for Health Statistics' Reason for Visit Classification.
REASON_FOR_VISIT = "urn:nchs:reason-for-visit"

_CLAUSE = re.compile(r"[.;\n]|\bbut\b")


@cache
def _table() -> tuple[dict[str, str], Terms]:
    labels, terms = {}, Terms()
    systems = {"reasons": REASON_FOR_VISIT, "icd10": SYSTEMS["icd10"], "snomed": SYSTEMS["snomed"]}
    text = files(__package__).joinpath("complaints.csv").read_text(encoding="utf-8")
    for row in csv.DictReader(text.splitlines()):
        codes = [(system, code) for key, system in systems.items() for code in row[key].split()]
        terms.add(row["group"], codes, row["words"].split("|"))
        labels[row["group"]] = row["label"]
    return labels, terms


def complaint_groups(complaint: Note) -> frozenset[str]:
    """Each clause is read by itself, so that "no fever" does not deny the cough after it."""
    parents = [
        (system, code[:length])
        for system, code in complaint.codes
        if system == REASON_FOR_VISIT
        for length in range(2, len(code))
    ]
    clauses = tuple(_CLAUSE.split(complaint.text))
    return _table()[1].all(Coded((*complaint.codes, *parents), clauses))


class Complaints(FeatureSet, frozen=True, tag="complaints"):
    """Whether a recent complaint falls in each group, or NaN without one. No `groups` means all."""

    groups: tuple[str, ...] = ()
    within_hours: float = 48.0

    def __post_init__(self) -> None:
        if unknown := set(self.groups) - set(_table()[0]):
            raise ValueError(f"no complaint group is called {min(unknown)!r}")

    def _groups(self) -> tuple[str, ...]:
        return self.groups or tuple(_table()[0])

    def features(self) -> list[Feature]:
        labels = _table()[0]
        return [
            Feature(
                f"came_with_{name}", Input(f"complaint:{name}", labels[name], (), Source.ENCOUNTERS)
            )
            for name in self._groups()
        ]

    def look_back_hours(self) -> float:
        return self.within_hours

    def compute(self, history: History) -> Floats:
        times, groups = history.times, self._groups()
        present = np.full((len(times), len(groups)), np.nan)
        for complaint in history.chart.complaints:
            since, until = max(complaint.known, complaint.time), complaint.time
            recent = (times >= since) & (times <= until + self.within_hours * HOUR)
            if recent.any():
                present[recent] = np.fmax(present[recent], 0)
                for group in complaint_groups(complaint).intersection(groups):
                    present[recent, groups.index(group)] = 1
        return present
