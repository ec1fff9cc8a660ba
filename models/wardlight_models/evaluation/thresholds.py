"""Choosing a threshold on validation data, and what a threshold does."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.manifest import Data

_Share = Annotated[float, Meta(gt=0, le=1)]


class Rule(Data, frozen=True, omit_defaults=True):
    """Catch `sensitivity` of the positive rows, or flag `alert_rate` of all rows.

    With both, the stricter wins. With neither, Youden's index is maximised.
    """

    sensitivity: _Share | None = None
    alert_rate: _Share | None = None

    def threshold(self, risk: Floats, labels: Floats) -> float:
        choices = []
        if self.sensitivity:
            choices.append(np.quantile(risk[labels == 1], 1 - self.sensitivity, method="lower"))
        if self.alert_rate:
            choices.append(np.quantile(risk, 1 - self.alert_rate, method="higher"))
        return float(max(choices)) if choices else _youden(risk, labels)


def _youden(risk: Floats, labels: Floats) -> float:
    values, rank = np.unique(risk, return_inverse=True)
    events, others = np.bincount(rank, labels), np.bincount(rank, 1 - labels)
    from_the_top = (events / events.sum() - others / others.sum())[::-1].cumsum()
    return float(values[::-1][from_the_top.argmax()])


class Point(msgspec.Struct, frozen=True):
    """Shares of rows, at a threshold. `false_alarms` is one minus specificity."""

    threshold: float
    sensitivity: float
    false_alarms: float
    ppv: float | None
    alert_rate: float


def point(risk: Floats, labels: Floats, threshold: float) -> Point:
    flagged = risk >= threshold
    return Point(
        float(threshold),
        float(flagged[labels == 1].mean()),
        float(flagged[labels == 0].mean()),
        float(labels[flagged].mean()) if flagged.any() else None,
        float(flagged.mean()),
    )
