"""The table that every learner fits and every report reads: a row per patient and moment."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fhir_mapping.measurements import Flags, Floats
from wardlight_models.cohorts.splits import Names
from wardlight_models.features.base import Matrix


@dataclass(frozen=True, slots=True)
class Table:
    """Each field has one entry per row.

    `labels` (1, 0 or NaN) and `event_time` have a column per outcome, and `comparators` one per
    comparator, in the recipe's order. `latest` has the latest value of each concept that the
    features need, for judging drift. `view` is an index into the recipe's `views`.
    """

    features: Matrix
    labels: Floats
    event_time: Floats
    comparators: Matrix
    latest: Matrix
    time: Floats
    age: Floats
    in_emergency: Flags
    view: NDArray[np.intp]
    patient: Names  # the Chart's id
    person: Names
    site: Names
    sex: Names
    race: Names

    @classmethod
    def joined(cls, tables: Iterable[Self]) -> Self:
        parts = list(tables)
        return cls(*(np.concatenate([getattr(t, f.name) for t in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Flags | NDArray[np.intp]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))
