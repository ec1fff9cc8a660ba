"""A logistic regression, whose terms are its own exact explanation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import msgspec
import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.line import Line
from wardlight_models.features.base import Matrix

_LINE, _INTERCEPTS = "line.json", "intercepts.json"


@dataclass(frozen=True)
class Linear:
    runtime: ClassVar[str] = "linear"

    line: Line
    intercepts: Floats

    def margins(self, matrix: Matrix) -> Floats:
        return self.line.centred(matrix) @ self.line.weights + self.intercepts

    def contributions(self, matrix: Matrix, output: int) -> Floats:
        return self.line.centred(matrix) * self.line.weights[:, output]

    def files(self) -> dict[str, bytes]:
        return {
            _LINE: self.line.to_json(),
            _INTERCEPTS: msgspec.json.encode(self.intercepts.tolist()),
        }


def load(files: Mapping[str, bytes]) -> Linear:
    return Linear(Line.from_json(files[_LINE]), np.array(msgspec.json.decode(files[_INTERCEPTS])))
