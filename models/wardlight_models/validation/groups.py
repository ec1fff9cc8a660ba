"""Results by age, sex and race, with groups that are small enough to identify someone hidden."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fhir_mapping.measurements import Flags, Floats
from wardlight_models.cohorts.table import Table
from wardlight_models.evaluation import metrics
from wardlight_models.evaluation.figures import SMALLEST_CELL, subgroups
from wardlight_models.evaluation.metrics import Metric
from wardlight_models.validation.cuts import Patients, cuts
from wardlight_models.validation.findings import Attribute, Group


def attributes(
    table: Table, patients: Patients, risk: Floats, flagged: Flags, grid: Floats
) -> Iterator[Attribute]:
    members: defaultdict[str, dict[str, Flags]] = defaultdict(dict)
    for title, rows in subgroups(table):
        attribute, _, name = title.partition(" ")
        members[attribute.rstrip(":")][name] = rows
    for attribute, groups in members.items():
        shown = {name: rows for name, rows in groups.items() if _is_large(patients, rows)}
        largest = max(shown.values(), key=np.sum, default=flagged)
        found = [
            _group(name, rows, largest, table, patients, risk, flagged, grid)
            for name, rows in shown.items()
        ]
        hidden = len(groups) - len(shown)
        # One hidden group's counts would follow from the totals, so another's are withheld too.
        if hidden == 1 and found:
            smallest = min(found, key=lambda group: group.events or 0)
            smallest.patients = smallest.events = None
        yield Attribute(attribute, found, hidden)


def _counts(patients: Patients, rows: Flags) -> tuple[int, int]:
    """Patients, and those of them with the outcome."""
    present, events = patients.total(rows), patients.total(rows * patients.labels)
    return int(np.count_nonzero(present)), int(np.count_nonzero(events))


def _is_large(patients: Patients, rows: Flags) -> bool:
    everyone, events = _counts(patients, rows)
    return min(events, everyone - events) >= SMALLEST_CELL


def _over(own: Metric, other: Metric) -> Metric:
    return lambda weight: float(np.divide(own(weight), other(weight)))


def _group(
    name: str,
    rows: Flags,
    largest: Flags,
    table: Table,
    patients: Patients,
    risk: Floats,
    flagged: Flags,
    grid: Floats,
) -> Group:
    labels = patients.labels[rows]
    rates, reference = patients.rates(flagged, rows), patients.rates(flagged, largest)
    ratios = {key: _over(rate, reference[key]) for key, rate in rates.items()}
    balance = {"": patients.share(rows * patients.labels, rows * risk)}
    ranking = {"": metrics.auroc(risk[rows], labels)}
    return Group(
        name,
        *_counts(patients, rows),
        is_largest=rows is largest,
        auroc=metrics.estimates(ranking, table.person[rows], labels)[""],
        observed_to_expected=patients.estimates(balance)[""],
        inputs_present=float((~np.isnan(table.latest[rows])).mean()) if table.latest.size else 1.0,
        rates=patients.estimates(rates),
        ratios={} if rows is largest else patients.estimates(ratios),
        curve=cuts(risk[rows], labels, grid),
    )
