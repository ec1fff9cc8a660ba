"""A trained model, ready to predict and explain."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from fhir_mapping.measurements import Flags, Floats
from wardlight_models.bundle.manifest import Manifest, logistic
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.features.base import Input, Matrix
from wardlight_models.features.catalogue import features_of, matrix
from wardlight_models.features.context import IN_EMERGENCY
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
        by_place = (calibrations, [each.emergency or each for each in calibrations])
        self._slopes = np.array([[each.slope for each in place] for place in by_place])
        self._intercepts = np.array([[each.intercept for each in place] for place in by_place])
        self._place = [i for i, each in enumerate(self.features) if each.name == IN_EMERGENCY]

    def matrix(self, history: History) -> Matrix:
        return matrix(history, self.manifest.feature_sets)

    def predict(self, history: History) -> Floats:
        """Calibrated probabilities, as (times, `manifest.outputs`)."""
        return self.probabilities(self.matrix(history))

    def explain(self, history: History, output: int = 0) -> Floats:
        """What each input adds to one output's log-odds, as (times, `inputs`)."""
        return self.contributions(self.matrix(history), output)

    def probabilities(self, rows: Matrix) -> Floats:
        margins, place = self.predictor.margins(rows), self._places(rows)
        probabilities = logistic(margins * self._slopes[place] + self._intercepts[place])
        for column, calibration in self._isotonic:
            probabilities[:, column] = calibration.apply(margins[:, column])
        return probabilities

    def contributions(self, rows: Matrix, output: int = 0) -> Floats:
        shares = self.predictor.contributions(rows, output)
        by_input: Floats = shares @ self._input_of_feature
        scaled: Floats = by_input * self._slopes[self._places(rows), output, None]
        return scaled

    def present(self, rows: Matrix) -> Flags:
        """Which inputs the patient has, as (rows, `inputs`): an absence can raise a risk too."""
        return (rows > 0) @ self._input_of_feature > 0

    def _places(self, rows: Matrix) -> NDArray[np.intp] | int:
        return rows[:, self._place[0]].astype(np.intp) if self._place else 0
