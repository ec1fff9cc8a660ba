"""The straight-line part of a model's log-odds."""

from typing import NamedTuple, Self

import msgspec
import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.features.base import Matrix


class Line(NamedTuple):
    """Features are held between `low` and `high`; a missing one stands at `centre`, its mean.

    `weights` is (features, outputs).
    """

    low: Floats
    high: Floats
    centre: Floats
    weights: Floats

    def centred(self, matrix: Matrix) -> Floats:
        held: Floats = np.maximum(matrix, self.low)
        np.minimum(held, self.high, out=held)
        held -= self.centre
        held[np.isnan(held)] = 0
        return held

    def to_json(self) -> bytes:
        return msgspec.json.encode({name: part.tolist() for name, part in self._asdict().items()})

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        parts = msgspec.json.decode(text)
        return cls(*(np.array(parts[name], np.float64) for name in cls._fields))
