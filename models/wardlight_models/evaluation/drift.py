"""How far a site's inputs and scores lie from those that a model learned from."""

from bisect import bisect_left
from math import log
from typing import Literal

import numpy as np
from msgspec import Struct

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.manifest import Distribution

FEWEST_VALUES = 100
_MODERATE, _LARGE = 0.1, 0.25  # the customary bounds for the index
_LEAST_SHARE = 0.001

Verdict = Literal["too few", "stable", "moderate", "large"]


class Drift(Struct):
    """`index` is the population stability index of the known values."""

    name: str
    kind: Literal["input", "score"]
    values: int
    index: float | None
    verdict: Verdict
    missing: float
    missing_in_training: float


class Histogram:
    """A site's values, counted in the bins of a training distribution."""

    def __init__(self, reference: Distribution) -> None:
        self._reference = reference
        self._counts = [0] * len(reference.shares)
        self._missing = 0

    def add(self, value: float | None) -> None:
        if value is None:
            self._missing += 1
        else:
            self._counts[bisect_left(self._reference.edges, value)] += 1

    def add_all(self, values: Floats) -> None:
        """NaN is a missing value."""
        known = values[~np.isnan(values)]
        self._missing += len(values) - len(known)
        for place, count in enumerate(np.bincount(np.searchsorted(self._reference.edges, known))):
            if self._counts:
                self._counts[place] += int(count)

    def drift(self, name: str, kind: Literal["input", "score"]) -> Drift:
        known = sum(self._counts)
        index = self._index(known) if known >= FEWEST_VALUES else None
        missing = self._missing / max(1, known + self._missing)
        return Drift(name, kind, known, index, _verdict(index), missing, self._reference.missing)

    def _index(self, known: int) -> float:
        index = 0.0
        for count, share in zip(self._counts, self._reference.shares, strict=True):
            here, trained = max(count / known, _LEAST_SHARE), max(share, _LEAST_SHARE)
            index += (here - trained) * log(here / trained)
        return index


def _verdict(index: float | None) -> Verdict:
    if index is None:
        return "too few"
    return "large" if index >= _LARGE else "moderate" if index >= _MODERATE else "stable"
