"""The one interface through which every learner's weights are served."""

from collections.abc import Mapping
from importlib import import_module
from typing import Protocol

from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Floats
from wardlight_models.features.base import Matrix

# Each module has `load(files) -> Predictor` and is imported only when a bundle needs it.
RUNTIMES = {
    "xgboost": "wardlight_models.bundle.trees",
    "forest": "wardlight_models.bundle.forest",
    "lightgbm": "wardlight_models.bundle.light_trees",
    "linear": "wardlight_models.bundle.linear",
    "onnx": "wardlight_models.bundle.network",
    "blend": "wardlight_models.bundle.blend",
}


class Predictor(Protocol):
    @property
    def runtime(self) -> str:
        """A key of `RUNTIMES`."""

    def margins(self, matrix: Matrix) -> Floats:
        """Uncalibrated log-odds, as (rows, outputs)."""

    def contributions(self, matrix: Matrix, output: int) -> Floats:
        """Each feature's share of one output's log-odds, as (rows, features)."""

    def files(self) -> dict[str, bytes]:
        """The weights by file name, in a format that runs no code when read."""


def load_predictor(runtime: str, files: Mapping[str, bytes]) -> Predictor:
    if runtime not in RUNTIMES:
        raise InputError(f"this version of Wardlight cannot run {runtime} models")
    predictor: Predictor = import_module(RUNTIMES[runtime]).load(files)
    return predictor
