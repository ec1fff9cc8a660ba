"""Boosted trees, served and explained by XGBoost, and the line that they may be added to."""

import gzip
from collections.abc import Mapping

import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.line import Line
from wardlight_models.extras import hidden
from wardlight_models.features.base import Matrix

with hidden("sklearn"):
    import xgboost

__all__ = ["Trees", "load", "xgboost"]

_FILE = "trees.ubj.gz"
_LINE = "line.json"


class Trees:
    runtime = "xgboost"

    def __init__(self, model: bytes | bytearray, line: Line | None = None) -> None:
        self.line = line
        # One thread: a row takes microseconds, and OpenMP's pool does not survive a fork.
        self.booster = xgboost.Booster({"nthread": 1})
        self.booster.load_model(bytearray(model))

    def margins(self, matrix: Matrix) -> Floats:
        margins = self.booster.inplace_predict(
            matrix, predict_type="margin", validate_features=False, strict_shape=True
        )
        of_trees = np.asarray(margins, np.float64)
        return of_trees + self.line.centred(matrix) @ self.line.weights if self.line else of_trees

    def contributions(self, matrix: Matrix, output: int) -> Floats:
        shares = self.booster.predict(
            xgboost.DMatrix(matrix, nthread=1),
            pred_contribs=True,
            validate_features=False,
            strict_shape=True,
        )
        of_trees = np.asarray(shares[:, output, :-1], np.float64)
        if self.line:
            of_trees += self.line.centred(matrix) * self.line.weights[:, output]
        return of_trees

    def files(self) -> dict[str, bytes]:
        trees = {_FILE: gzip.compress(self.booster.save_raw("ubj"), mtime=0)}
        return trees | ({_LINE: self.line.to_json()} if self.line else {})


def load(files: Mapping[str, bytes]) -> Trees:
    line = Line.from_json(files[_LINE]) if _LINE in files else None
    return Trees(gzip.decompress(files[_FILE]), line)
