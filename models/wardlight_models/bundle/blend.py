"""A weighted sum of other models' log-odds: a stack, or one model for each outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.runtimes import Predictor, load_predictor
from wardlight_models.features.base import Matrix

_FILE = "blend.json"


class Part(NamedTuple):
    """`columns` are the features that it reads. `weights` is (its outputs, the blend's outputs)."""

    predictor: Predictor
    columns: NDArray[np.intp]
    weights: Floats

    def margins(self, matrix: Matrix) -> Floats:
        return self.predictor.margins(matrix.take(self.columns, axis=1))


class _StoredPart(msgspec.Struct):
    runtime: str
    columns: list[int]
    weights: list[list[float]]


class _Stored(msgspec.Struct):
    parts: list[_StoredPart]
    intercepts: list[float]


@dataclass(frozen=True)
class Blend:
    runtime: ClassVar[str] = "blend"

    parts: Sequence[Part]
    intercepts: Floats

    def margins(self, matrix: Matrix) -> Floats:
        return sum((part.margins(matrix) @ part.weights for part in self.parts), self.intercepts)

    def contributions(self, matrix: Matrix, output: int) -> Floats:
        shares = np.zeros(matrix.shape)
        for predictor, columns, weights in self.parts:
            for own in np.flatnonzero(weights[:, output]).tolist():
                of_part = predictor.contributions(matrix.take(columns, axis=1), own)
                shares[:, columns] += weights[own, output] * of_part
        return shares

    def files(self) -> dict[str, bytes]:
        parts = [
            _StoredPart(predictor.runtime, columns.tolist(), weights.tolist())
            for predictor, columns, weights in self.parts
        ]
        return {_FILE: msgspec.json.encode(_Stored(parts, self.intercepts.tolist()))} | {
            f"{number}-{name}": content
            for number, part in enumerate(self.parts)
            for name, content in part.predictor.files().items()
        }


def side_by_side(predictors: Sequence[Predictor], features: int) -> Predictor:
    """One model with an output for each of these."""
    if len(predictors) == 1:
        return predictors[0]
    places = np.eye(len(predictors))[:, None]
    parts = [Part(p, np.arange(features), at) for p, at in zip(predictors, places, strict=True)]
    return Blend(parts, np.zeros(len(parts)))


def load(files: Mapping[str, bytes]) -> Blend:
    stored, parts = msgspec.json.decode(files[_FILE], type=_Stored), []
    for number, part in enumerate(stored.parts):
        prefix = f"{number}-"
        own = {name.removeprefix(prefix): files[name] for name in files if name.startswith(prefix)}
        predictor = load_predictor(part.runtime, own)
        parts.append(Part(predictor, np.array(part.columns), np.array(part.weights)))
    return Blend(parts, np.array(stored.intercepts))
