"""What clinicians have without a model. Each gives a number that is higher for the sicker."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models import scores
from wardlight_models.history import History


class Comparator(NamedTuple):
    """`compute` takes the hours since each stay began. `alarm` is the usual call for review."""

    label: str
    compute: Callable[[History, Floats], Floats]
    alarm: float | None = None


def _total(score: Callable[[History], scores.Score]) -> Callable[[History, Floats], Floats]:
    return lambda history, _: np.fmax(score(history).total, 0)


def _triage_level(history: History, _: Floats) -> Floats:
    level = history.last(["triage_acuity"], scores.LOOK_BACK_HOURS)[:, 0]
    return -np.nan_to_num(level, nan=3)


CLOCK = "clock"
COMPARATORS = {
    "news2": Comparator("NEWS2", _total(scores.news2), 5),
    "mews": Comparator("MEWS", _total(scores.mews), 5),
    "pews": Comparator("PEWS", _total(scores.pews), 8),
    "qsofa": Comparator("qSOFA", _total(scores.qsofa), 2),
    "triage_level": Comparator("Triage level", _triage_level, -2),
    # Most treatments start early in a stay, so "earlier is likelier" is a model to beat.
    CLOCK: Comparator("The clock", lambda _, hours: -hours),
}
