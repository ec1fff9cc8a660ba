"""A neural network, served by ONNX Runtime and explained without gradients."""

import os
from collections.abc import Mapping

import msgspec
import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.extras import require
from wardlight_models.features.base import Matrix

require(["onnx"], "a neural network")
# Only this, set before the import, keeps its uploader and device identifier from being made.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime  # noqa: E402

onnxruntime.disable_telemetry_events()

INPUT = "features"

_GRAPH, _BASELINE = "network.onnx", "baseline.json"
_ROWS_AT_ONCE = 1024


class Baseline(msgspec.Struct, frozen=True):
    """The row that explanations start from, and for each feature the number of its input."""

    row: list[float | None]
    inputs: list[int]


class Network:
    runtime = "onnx"

    def __init__(self, graph: bytes, baseline: Baseline) -> None:
        self._files = {_GRAPH: graph, _BASELINE: msgspec.json.encode(baseline)}
        self._usual, self._inputs = np.array(baseline.row, np.float32), np.array(baseline.inputs)
        options = onnxruntime.SessionOptions()
        # With one thread it starts no pool, so a session made before a fork works after it.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def margins(self, matrix: Matrix) -> Floats:
        batches = np.array_split(matrix.astype(np.float32), len(matrix) // _ROWS_AT_ONCE + 1)
        margins = [self._session.run(None, {INPUT: batch})[0] for batch in batches]
        return np.concatenate(margins, dtype=np.float64)

    def contributions(self, matrix: Matrix, output: int) -> Floats:
        return np.array([self._shares(row, output) for row in matrix]).reshape(matrix.shape)

    def _shares(self, row: Matrix, output: int) -> Floats:
        """Shapley values from two orders of revealing the inputs, one the reverse of the other.

        They add up to the change from the baseline, and are exact where inputs interact in pairs.
        """
        differs = (row != self._usual) & ~(np.isnan(row) & np.isnan(self._usual))
        _, turn, sizes = np.unique(self._inputs[differs], return_inverse=True, return_counts=True)
        early = turn < np.arange(len(sizes) + 1)[:, None]
        revealed = np.zeros((2 * len(early), len(row)), bool)
        revealed[:, differs] = np.concatenate([early, ~early])
        margins = self.margins(np.where(revealed, row, self._usual))[:, output]
        gained, lost = np.diff(margins.reshape(2, -1))
        shares = np.zeros(len(row))
        shares[differs] = ((gained - lost) / 2 / sizes)[turn]
        return shares

    def files(self) -> dict[str, bytes]:
        return self._files


def load(files: Mapping[str, bytes]) -> Network:
    return Network(files[_GRAPH], msgspec.json.decode(files[_BASELINE], type=Baseline))
