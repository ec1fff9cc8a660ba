"""Boosted trees, served and explained by XGBoost."""

import gzip
import sys
from collections.abc import Mapping

import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.features.base import Matrix

# XGBoost imports scikit-learn and pandas wherever they are installed, for wrappers that Wardlight
# does not use. That would cost a server 130 MB and a second, so they are hidden for the moment.
_hide = "sklearn" not in sys.modules
if _hide:
    sys.modules["sklearn"] = None  # type: ignore[assignment]
try:
    import xgboost
finally:
    if _hide:
        del sys.modules["sklearn"]

__all__ = ["Trees", "load", "xgboost"]

_FILE = "trees.ubj.gz"


class Trees:
    runtime = "xgboost"

    def __init__(self, model: bytes | bytearray) -> None:
        # One thread: a row takes microseconds, and OpenMP's pool does not survive a fork.
        self.booster = xgboost.Booster({"nthread": 1})
        self.booster.load_model(bytearray(model))

    def margins(self, matrix: Matrix) -> Floats:
        margins = self.booster.inplace_predict(
            matrix, predict_type="margin", validate_features=False, strict_shape=True
        )
        return np.asarray(margins, np.float64)

    def contributions(self, matrix: Matrix, output: int) -> Floats:
        shares = self.booster.predict(
            xgboost.DMatrix(matrix, nthread=1),
            pred_contribs=True,
            validate_features=False,
            strict_shape=True,
        )
        return np.asarray(shares[:, output, :-1], np.float64)

    def files(self) -> dict[str, bytes]:
        return {_FILE: gzip.compress(self.booster.save_raw("ubj"), mtime=0)}


def load(files: Mapping[str, bytes]) -> Trees:
    return Trees(gzip.decompress(files[_FILE]))
