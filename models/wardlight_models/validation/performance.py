"""How well the model's probabilities did, beside other scores on the same rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import pandas as pd

from fhir_mapping.chart import DAY
from fhir_mapping.measurements import Floats
from wardlight_models.bundle.manifest import Thresholds
from wardlight_models.cohorts.comparators import COMPARATORS
from wardlight_models.cohorts.table import Table
from wardlight_models.evaluation import metrics
from wardlight_models.evaluation.figures import SMALLEST_CELL, Figures, figures
from wardlight_models.evaluation.metrics import Estimate, Metric
from wardlight_models.evaluation.thresholds import Rule
from wardlight_models.evaluation.timing import lead_hours, new_alerts
from wardlight_models.recipes import Recipe
from wardlight_models.validation.cuts import Patients, cuts, spread_thresholds
from wardlight_models.validation.findings import Alarm, Bin, Histogram, Performance, Period, Rival
from wardlight_models.validation.groups import attributes

MODEL = "Model"

_BINS = 10
_CENTILES = (10, 25, 50, 75, 90)
_CANDIDATES = {
    "Flags 1%": Rule(alert_rate=0.01),
    "Flags 5%": Rule(alert_rate=0.05),
    "Sensitivity 50%": Rule(sensitivity=0.5),
    "Sensitivity 80%": Rule(sensitivity=0.8),
}


def has_enough_events(table: Table, output: int, least: int = SMALLEST_CELL) -> bool:
    labels = table.labels[:, output]
    return all(len(pd.unique(table.person[labels == value])) >= least for value in (0, 1))


@dataclass(frozen=True)
class Scored:
    """Rows that all have a label for the outcome in column `output`."""

    recipe: Recipe
    table: Table
    output: int
    risk: Floats
    thresholds: Thresholds
    rivals: Mapping[str, Floats]

    @cached_property
    def labels(self) -> Floats:
        return self.table.labels[:, self.output]

    @cached_property
    def patients(self) -> Patients:
        return Patients(self.table, self.labels)

    @cached_property
    def bedside(self) -> dict[str, Floats]:
        columns = self.table.comparators.T.astype(np.float64)
        return dict(zip(self.recipe.comparators, columns, strict=True))


def performance(scored: Scored) -> Performance | None:
    table, risk, labels, patients = scored.table, scored.risk, scored.labels, scored.patients
    if not has_enough_events(table, scored.output):
        return None
    found = figures(table, risk, scored.output, scored.recipe.comparators, scored.thresholds)
    if found is None:
        return None
    alarms = list(_alarms(scored, found))
    flagged, grid = risk >= alarms[0].threshold, spread_thresholds(risk)
    band = {str(cut): patients.share(labels * (risk >= cut), labels) for cut in grid}
    return Performance(
        figures=found,
        brier_of_base_rate=found.base_rate * (1 - found.base_rate),
        scores=[
            Rival(MODEL, found.auroc, found.auprc, None, cuts(risk, labels, grid)),
            *_rivals(scored, found),
        ],
        sensitivity_band=list(patients.estimates(band).values()),
        calibration=_calibration(scored),
        histogram=_histogram(risk, labels),
        alarms=alarms,
        every_percent=cuts(risk, labels, np.arange(101) / 100),
        by_patient=_by_patient(scored),
        periods=_periods(scored, flagged),
        attributes=list(attributes(table, patients, risk, flagged, grid[::2])),
    )


def _rivals(scored: Scored, found: Figures) -> Iterator[Rival]:
    labels, own = scored.labels, metrics.auroc(scored.risk, scored.labels)
    for name, score in (scored.bedside | dict(scored.rivals)).items():
        theirs = metrics.auroc(score, labels)
        measures = {"lead": _less(own, theirs)}
        if (known := found.comparators.get(name)) is None:
            measures |= {"auroc": theirs, "auprc": metrics.auprc(score, labels)}
        measured = metrics.estimates(measures, scored.table.person, labels)
        yield Rival(
            COMPARATORS[name].label if known else name,
            known.auroc if known else measured["auroc"],
            known.auprc if known else measured["auprc"],
            measured["lead"],
            cuts(score, labels, spread_thresholds(score)),
        )


def _less(own: Metric, theirs: Metric) -> Metric:
    return lambda weight: own(weight) - theirs(weight)


def _alarms(scored: Scored, found: Figures) -> Iterator[Alarm]:
    """Those in use, lowest first; some candidates; each bedside score's, and the model's match."""
    risk, labels = scored.risk, scored.labels
    for name, threshold in msgspec.structs.asdict(scored.thresholds).items():
        if threshold is not None:
            yield _alarm(scored, name.replace("_", " ").capitalize(), risk, threshold, in_use=True)
    for name, rule in _CANDIDATES.items():
        yield _alarm(scored, name, risk, rule.threshold(risk, labels))
    for name, comparison in found.comparators.items():
        if comparison.alarm and comparison.matched:
            label, usual = COMPARATORS[name].label, comparison.alarm.threshold
            side = "more" if usual > 0 else "more urgent"
            yield _alarm(
                scored, f"{label} of {abs(usual):g} or {side}", scored.bedside[name], usual
            )
            yield _alarm(scored, f"As sensitive as {label}", risk, comparison.matched.threshold)


def _alarm(
    scored: Scored, name: str, score: Floats, threshold: float, *, in_use: bool = False
) -> Alarm:
    table, cohort, flagged = scored.table, scored.recipe.cohort, score >= threshold
    measures = scored.patients.rates(flagged, np.ones(len(table), bool))
    if cohort.moments == "regular":
        days = np.full(len(table), cohort.every_hours / 24)
        alerts = new_alerts(table, flagged, cohort.every_hours)
        measures["alerts"] = scored.patients.share(alerts, days / 100)
    rates = scored.patients.estimates(measures)
    leads = lead_hours(table, flagged, scored.output, cohort.every_hours)
    in_time = leads[~np.isnan(leads)]
    return Alarm(
        name,
        threshold,
        in_use,
        score is scored.risk,
        rates["flag_rate"],
        rates["sensitivity"],
        rates["specificity"],
        rates["ppv"],
        number_needed_to_evaluate=1 / (rates["ppv"].value or np.nan),
        alerts_per_100_patient_days=rates.get("alerts"),
        caught=len(in_time) / len(leads) if len(leads) else None,
        lead_hours=np.percentile(in_time, _CENTILES).round(1).tolist()
        if len(in_time) >= SMALLEST_CELL
        else [],
    )


def _calibration(scored: Scored) -> list[Bin]:
    risk, labels = scored.risk, scored.labels
    place = np.quantile(risk, np.arange(1, _BINS) / _BINS).searchsorted(risk)
    bins = [place == number for number in np.unique(place)]
    observed = scored.patients.estimates(
        {str(n): scored.patients.share(labels * rows, rows) for n, rows in enumerate(bins)}
    )
    return [Bin(float(risk[rows].mean()), observed[str(n)]) for n, rows in enumerate(bins)]


def _histogram(risk: Floats, labels: Floats) -> Histogram:
    edges = np.linspace(0, np.quantile(risk[labels == 1], 0.95), 31)
    shares = (
        (np.histogram(risk[rows].clip(max=edges[-1]), edges)[0] / rows.sum()).round(5).tolist()
        for rows in (labels == 1, labels == 0)
    )
    return Histogram(edges.round(5).tolist(), *shares)


def _by_patient(scored: Scored) -> dict[str, Estimate]:
    patients = scored.patients
    had_it = (patients.total(scored.labels) > 0).astype(np.float64)
    if had_it.all() or len(had_it) == len(scored.risk):
        return {}
    scores = pd.Series(scored.risk).groupby(patients.code).agg(["max", "min", "first", "last"])
    measures = {str(how): metrics.auroc(score.to_numpy(), had_it) for how, score in scores.items()}
    return metrics.estimates(measures, patients.names, had_it)


def _periods(scored: Scored, flagged: np.typing.NDArray[np.bool_]) -> list[Period]:
    """By month, quarter or year: the shortest that makes at most two dozen."""
    time = scored.table.time
    months = next((n for n in (1, 3) if np.ptp(time) < 24 * n * 30 * DAY), 12)
    start = time.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) // months * months
    periods = []
    for month in np.unique(start):
        rows = start == month
        if len(np.unique(scored.patients.code[rows & (scored.labels == 1)])) >= SMALLEST_CELL:
            means = (float(each[rows].mean()) for each in (scored.labels, scored.risk, flagged))
            periods.append(Period(np.datetime64(int(month), "M").item(), *means))
    return periods
