"""A model's results on one set of rows, beside the bedside scores on the same rows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec
import numpy as np

from fhir_mapping.measurements import Flags, Floats
from wardlight_models.bundle.manifest import Thresholds
from wardlight_models.cohorts.comparators import COMPARATORS
from wardlight_models.cohorts.table import Table
from wardlight_models.evaluation import metrics
from wardlight_models.evaluation.metrics import Estimate
from wardlight_models.evaluation.thresholds import Point, Rule, point

# With fewer patients with the outcome, a subgroup's figures say little and could identify someone.
SMALLEST_CELL = 11
_AGE_BANDS = (0, 1, 5, 12, 18, 45, 65, 80, 200)


class Comparison(msgspec.Struct, frozen=True):
    """`alarm` is the score at its usual cut-off, and `matched` the model at that sensitivity."""

    auroc: Estimate
    auprc: Estimate
    alarm: Point | None = None
    matched: Point | None = None


class Figures(msgspec.Struct, frozen=True):
    """`events` counts patients with the outcome, and `base_rate` is the share of positive rows."""

    rows: int
    patients: int
    events: int
    base_rate: float
    auroc: Estimate
    auprc: Estimate
    brier: Estimate
    slope: Estimate
    observed_to_expected: Estimate
    comparators: dict[str, Comparison]
    points: dict[str, Point]


def figures(
    table: Table,
    risk: Floats,
    output: int = 0,
    comparators: Sequence[str] = (),
    thresholds: Thresholds | None = None,
) -> Figures | None:
    """`comparators` names the table's columns of them. None unless both labels occur."""
    known = ~np.isnan(table.labels[:, output])
    labels, risk, person = table.labels[known, output], risk[known], table.person[known]
    if not 0 < labels.sum() < len(labels):
        return None
    scores = dict(zip(comparators, table.comparators[known].T.astype(np.float64), strict=False))
    measures = {
        "auroc": metrics.auroc(risk, labels),
        "auprc": metrics.auprc(risk, labels),
        "brier": metrics.brier(risk, labels),
        "slope": metrics.calibration_slope(risk, labels),
        "observed_to_expected": metrics.observed_to_expected(risk, labels),
    }
    for name, score in scores.items():
        measures[f"{name} auroc"] = metrics.auroc(score, labels)
        measures[f"{name} auprc"] = metrics.auprc(score, labels)
    found = metrics.estimates(measures, person, labels)
    comparisons = {
        name: Comparison(
            found.pop(f"{name} auroc"),
            found.pop(f"{name} auprc"),
            *_at_alarm(score, COMPARATORS[name].alarm, risk, labels),
        )
        for name, score in scores.items()
    }
    cuts = msgspec.structs.asdict(thresholds or Thresholds())
    return Figures(
        rows=len(labels),
        patients=len(set(person)),
        events=len(set(person[labels == 1])),
        base_rate=float(labels.mean()),
        comparators=comparisons,
        points={name: point(risk, labels, cut) for name, cut in cuts.items() if cut is not None},
        **found,
    )


def _at_alarm(
    score: Floats, alarm: float | None, risk: Floats, labels: Floats
) -> tuple[Point, ...]:
    if alarm is None or not (usual := point(score, labels, alarm)).sensitivity:
        return ()
    return usual, point(risk, labels, Rule(sensitivity=usual.sensitivity).threshold(risk, labels))


def subgroups(table: Table) -> Iterator[tuple[str, Flags]]:
    """Each age band, sex and race that occurs, with its rows."""
    for low, high in pairwise(_AGE_BANDS):
        if (rows := (table.age >= low) & (table.age < high)).any():
            band = f"{low} and over" if high == _AGE_BANDS[-1] else f"{low} to under {high}"
            yield f"Age {band}", rows
    for title, names in (("Sex", table.sex), ("Race", table.race)):
        for name in sorted(set(names) - {""}):
            yield f"{title}: {name}", names == name
