"""A trained model, ready to predict and explain."""

from collections.abc import Mapping

import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.manifest import Manifest, logistic
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.features.base import Input, Matrix
from wardlight_models.features.catalogue import features_of, matrix
from wardlight_models.history import History


class Bundle:
    """`documents` holds the other files of its folder: the recipe, the figures and the card."""

    def __init__(
        self, manifest: Manifest, predictor: Predictor, documents: Mapping[str, bytes]
    ) -> None:
        self.manifest = manifest
        self.predictor = predictor
        self.documents = documents
        self.features = features_of(manifest.feature_sets)
        self.inputs: tuple[Input, ...] = tuple(dict.fromkeys(f.input for f in self.features))
        column = {source: index for index, source in enumerate(self.inputs)}
        self._input_of_feature = np.eye(len(column))[[column[f.input] for f in self.features]]
        calibrations = [output.calibration for output in manifest.outputs]
        self._isotonic = [(i, each) for i, each in enumerate(calibrations) if each.margins]
        self._slopes = np.array([each.slope for each in calibrations])
        self._intercepts = np.array([each.intercept for each in calibrations])

    def matrix(self, history: History) -> Matrix:
        return matrix(history, self.manifest.feature_sets)

    def predict(self, history: History) -> Floats:
        """Calibrated probabilities, as (times, `manifest.outputs`)."""
        return self.probabilities(self.matrix(history))

    def explain(self, history: History, output: int = 0) -> Floats:
        """What each input adds to one output's log-odds, as (times, `inputs`)."""
        return self.contributions(self.matrix(history), output)

    def probabilities(self, rows: Matrix) -> Floats:
        margins = self.predictor.margins(rows)
        probabilities = logistic(margins * self._slopes + self._intercepts)
        for column, calibration in self._isotonic:
            probabilities[:, column] = calibration.apply(margins[:, column])
        return probabilities

    def contributions(self, rows: Matrix, output: int = 0) -> Floats:
        shares = self.predictor.contributions(rows, output)
        by_input: Floats = shares @ self._input_of_feature * self._slopes[output]
        return by_input
