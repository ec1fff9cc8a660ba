"""What a learner is given, and what it must give back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from fhir_mapping.measurements import Flags, Floats
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.cohorts.splits import Folds
from wardlight_models.features.base import FeatureSet, Matrix

# The fold of rows from a data set that only ever teaches.
NEVER_HELD_OUT = -1


@dataclass(frozen=True, slots=True)
class Examples:
    """Training rows; never any of the test set. `labels` has a column per outcome and may be NaN.

    `source` numbers the recipe's sources. A `related` row has a neighbouring outcome or population:
    a learner may learn from it or leave it out, and is never judged on it.
    """

    feature_sets: tuple[FeatureSet, ...]
    outcomes: tuple[str, ...]
    features: Matrix
    labels: Floats
    weight: Floats
    fold: Folds
    source: NDArray[np.intp]
    related: Flags

    def __getitem__(self, rows: Flags | NDArray[np.intp]) -> Self:
        names = ("features", "labels", "weight", "fold", "source", "related")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def folds(self) -> Iterator[tuple[Self, Flags]]:
        """For each fold, the examples outside it and the rows to judge it on."""
        for fold in np.unique(self.fold[~self.related]):
            yield self[self.fold != fold], (self.fold == fold) & ~self.related


class Learner(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    """A recipe's `[learner]`. Subclasses are listed in `catalogue.py`.

    A module that defines one imports its library inside `fit`, so that recipes load without it.
    """

    def fit(self, examples: Examples, seed: int) -> Predictor:
        raise NotImplementedError
