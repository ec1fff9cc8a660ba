"""Boosted trees for one outcome, served and explained by LightGBM."""

import gzip
from collections.abc import Mapping

import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.extras import hidden, require
from wardlight_models.features.base import Matrix

require(["lightgbm"], "a LightGBM model")
with hidden("sklearn", "pandas"):
    import lightgbm

__all__ = ["LightTrees", "lightgbm", "load"]

_FILE = "lightgbm.txt.gz"


class LightTrees:
    runtime = "lightgbm"

    def __init__(self, model: str) -> None:
        self._model = model
        self._booster = lightgbm.Booster(model_str=model)

    def margins(self, matrix: Matrix) -> Floats:
        return np.asarray(self._booster.predict(matrix, raw_score=True, num_threads=1))[:, None]

    def contributions(self, matrix: Matrix, output: int) -> Floats:
        return np.asarray(self._booster.predict(matrix, pred_contrib=True, num_threads=1))[:, :-1]

    def files(self) -> dict[str, bytes]:
        return {_FILE: gzip.compress(self._model.encode(), mtime=0)}


def load(files: Mapping[str, bytes]) -> LightTrees:
    return LightTrees(gzip.decompress(files[_FILE]).decode())
