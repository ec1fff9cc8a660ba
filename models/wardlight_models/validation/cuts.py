"""What thresholds do: counts at any number of them, and intervals at a few."""

from functools import cached_property

import numpy as np
import pandas as pd

from fhir_mapping.measurements import Flags, Floats
from wardlight_models.cohorts.table import Table
from wardlight_models.evaluation.metrics import Estimate, Metric, estimates
from wardlight_models.validation.findings import Cut

# The share of events that treatment is assumed to prevent, for the number needed to treat.
RISK_REDUCTION = 1 / 3


def cuts(score: Floats, labels: Floats, thresholds: Floats) -> list[Cut]:
    events, others = np.sort(score[labels == 1]), np.sort(score[labels == 0])
    missed, spared = events.searchsorted(thresholds), others.searchsorted(thresholds)
    caught, bothered, rows = len(events) - missed, len(others) - spared, len(score)
    with np.errstate(divide="ignore", invalid="ignore"):
        ppv, sensitivity = caught / (caught + bothered), caught / len(events)
        rates = [
            (caught + bothered) / rows,
            (caught + spared) / rows,
            sensitivity,
            spared / len(others),
            ppv,
            spared / (spared + missed),
            *((1 + b) * caught / ((1 + b) * caught + b * missed + bothered) for b in (1, 0.25, 4)),
            sensitivity / (bothered / len(others)),
            1 / ppv,
            1 / (RISK_REDUCTION * ppv),
            (caught - bothered * thresholds / (1 - thresholds)) / rows,
        ]
    columns = [thresholds, caught, bothered, missed, spared]
    columns += [np.where(np.isfinite(rate), rate, np.nan).round(6) for rate in rates]
    return [Cut(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def spread_thresholds(score: Floats) -> Floats:
    """Enough to draw a curve, with more of them among the highest scores."""
    flagged = np.append(np.linspace(0.1, 1, 46), np.geomspace(0.001, 0.1, 40))
    return np.unique(np.quantile(score, 1 - flagged, method="lower"))


class Patients:
    """Rows added up by patient, so that resampling patients need not touch each row again."""

    def __init__(self, table: Table, labels: Floats) -> None:
        self.code, self.names = pd.factorize(table.person)
        self.labels = labels

    def total(self, values: Floats | Flags) -> Floats:
        return np.bincount(self.code, values, len(self.names)).astype(np.float64)

    @cached_property
    def rows(self) -> Floats:
        return self.total(np.ones(len(self.code)))

    def share(self, part: Floats | Flags, whole: Floats | Flags) -> Metric:
        above, below = self.total(part), self.total(whole)
        return lambda weight: float(weight @ above / (weight @ below))

    def rates(self, flagged: Flags, among: Flags) -> dict[str, Metric]:
        events, others = among & (self.labels == 1), among & (self.labels == 0)
        return {
            "flag_rate": self.share(flagged & among, among),
            "sensitivity": self.share(flagged & events, events),
            "specificity": self.share(~flagged & others, others),
            "ppv": self.share(flagged & events, flagged & among),
            "npv": self.share(~flagged & others, ~flagged & among),
            "accuracy": self.share((flagged & events) | (~flagged & others), among),
        }

    def estimates(self, metrics: dict[str, Metric]) -> dict[str, Estimate]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return estimates(metrics, self.names, self.total(self.labels) / self.rows)
