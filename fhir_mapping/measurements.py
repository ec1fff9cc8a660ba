"""A patient's measurements as four parallel arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fhir_mapping.vocabulary.concepts import CONCEPTS, CONCEPTS_BY_INDEX

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_LOWEST = np.array([concept.lowest for concept in CONCEPTS_BY_INDEX])
_HIGHEST = np.array([concept.highest for concept in CONCEPTS_BY_INDEX])
_NORMAL_LOW = np.array([concept.normal_low for concept in CONCEPTS_BY_INDEX])
_NORMAL_HIGH = np.array([concept.normal_high for concept in CONCEPTS_BY_INDEX])

# Rounding makes a value the same whichever unit or float width it travelled in.
DECIMALS = 4


def is_possible(concept: NDArray[np.intp], value: Floats) -> Flags:
    """Within the concept's bounds, give or take the error of a conversion."""
    possible: Flags = (value >= _LOWEST[concept] - 1e-6) & (value <= _HIGHEST[concept] + 1e-6)
    return possible


@dataclass(frozen=True, slots=True)
class Measurements:
    """Possible values in canonical units, ordered by concept and then time, without repeats.

    `concept` holds `Concept.index`. `time` is when a value was measured and `known` when it could
    first be read. Of values that share a time, the most abnormal comes last, so it is the latest.
    """

    concept: NDArray[np.intp]
    time: Floats
    known: Floats
    value: Floats

    @classmethod
    def of(cls, concept: ArrayLike, time: ArrayLike, known: ArrayLike, value: ArrayLike) -> Self:
        """Build from rows in any order, leaving out repeats, NaN and impossible values."""
        concepts, times = np.asarray(concept, np.intp), np.asarray(time, np.float64)
        knowns = np.maximum(np.asarray(known, np.float64), times)
        values = np.asarray(value, np.float64).clip(-1e9, 1e9).round(DECIMALS)
        rows = cls(concepts, times, knowns, values)
        order = np.lexsort((times, concepts.astype(np.uint8)))
        rows = rows[order[is_possible(concepts, values)[order]]]
        return rows._untied() if rows._follows_a_tie().any() else rows

    def _follows_a_tie(self) -> Flags:
        """For each row but the first, whether it has the concept and time of the one before."""
        tied: Flags = (self.time[1:] == self.time[:-1]) & (self.concept[1:] == self.concept[:-1])
        return tied

    def _untied(self) -> Self:
        concept, value = self.concept, self.value
        excess = np.fmax(_NORMAL_LOW[concept] - value, value - _NORMAL_HIGH[concept])
        rows = self[np.lexsort((self.known, value, excess, self.time, concept))]
        is_repeat = rows._follows_a_tie() & (rows.value[1:] == rows.value[:-1])
        return rows[np.append(True, ~is_repeat)]

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[str, float, float]]) -> Self:
        """Build from (concept name, time, value) rows that were known as soon as measured."""
        table = np.array([(CONCEPTS[name].index, time, value) for name, time, value in rows])
        concept, time, value = table.reshape(-1, 3).T
        return cls.of(concept, time, time, value)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | Flags | NDArray[np.intp]) -> Self:
        return type(self)(self.concept[rows], self.time[rows], self.known[rows], self.value[rows])

    def series(self, name: str) -> Self:
        """One concept's rows, oldest first."""
        index = CONCEPTS[name].index
        first, last = self.concept.searchsorted((index, index + 1))
        return self[first:last]
