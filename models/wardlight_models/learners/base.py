"""What a learner is given, and what it must give back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Flags, Floats
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.cohorts.splits import Folds
from wardlight_models.features.base import FeatureSet, Matrix
from wardlight_models.features.catalogue import features_of
from wardlight_models.learners.signed_line import base_log_odds

Share = Annotated[float, msgspec.Meta(gt=0, le=1)]
Penalty = Annotated[float, msgspec.Meta(ge=0)]

# The fold of rows from a data set that only ever teaches.
NEVER_HELD_OUT = -1


@dataclass(frozen=True, slots=True)
class Examples:
    """Training rows; never any of the test set. `labels` has a column per outcome and may be NaN.

    `source` numbers the recipe's sources. A `related` row has a neighbouring outcome or population:
    a learner may learn from it or leave it out, and is never judged on it.
    """

    BY_ROW: ClassVar = ("features", "labels", "weight", "fold", "source", "related")

    feature_sets: tuple[FeatureSet, ...]
    outcomes: tuple[str, ...]
    features: Matrix
    labels: Floats
    weight: Floats
    fold: Folds
    source: NDArray[np.intp]
    related: Flags

    def __getitem__(self, rows: Flags | NDArray[np.intp]) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self.BY_ROW})

    def directions(self) -> NDArray[np.intp]:
        return np.array([feature.direction for feature in features_of(self.feature_sets)])

    def groups(self) -> NDArray[np.intp]:
        """0 for the recipe's own rows, and a number for each related source, whose rates differ."""
        return np.where(self.related, self.source + 1, 0)

    def base_log_odds(self) -> Floats:
        """As (groups, outcomes)."""
        weights = self.weight * ~np.isnan(self.labels.T)
        by_outcome = zip(np.nan_to_num(self.labels.T), weights, strict=True)
        return np.column_stack([base_log_odds(*each, self.groups()) for each in by_outcome])

    def offsets(self) -> Floats:
        """How far each row's source raises the log-odds of each outcome above the recipe's own."""
        log_odds = self.base_log_odds()
        offsets: Floats = (log_odds - log_odds[0])[self.groups()]
        return offsets

    def by_outcome(self) -> Iterator[Self]:
        """For each outcome alone, the rows that have its label."""
        for output, name in enumerate(self.outcomes):
            rows = self[~np.isnan(self.labels[:, output])]
            if rows.related.all():
                raise InputError(f"Too few patients have a label for {name} to fill the folds")
            yield replace(rows, outcomes=(name,), labels=rows.labels[:, [output]])

    def folds(self) -> Iterator[tuple[Self, Flags]]:
        """For each fold, the examples outside it and the rows to judge it on."""
        for fold in np.unique(self.fold[~self.related]):
            yield self[self.fold != fold], (self.fold == fold) & ~self.related


class Learner(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    """A recipe's `[learner]`. Subclasses are listed in `catalogue.py`.

    A module that defines one imports its library inside `fit`, so that recipes load without it.
    """

    def extras(self) -> set[str]:
        """The optional parts of Wardlight that fitting needs."""
        return set()

    def check(self, feature_sets: Sequence[FeatureSet]) -> None:
        """Raise ValueError if it cannot learn from these."""

    def fit(self, examples: Examples, seed: int) -> Predictor:
        raise NotImplementedError
