"""Random forests, grown by XGBoost so that they are served and explained with no other library."""

import numpy as np

from wardlight_models.bundle.blend import side_by_side
from wardlight_models.bundle.forest import Forest
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.bundle.trees import Trees, xgboost
from wardlight_models.features.base import Count
from wardlight_models.learners.base import Examples, Learner, Share


class RandomForest(Learner, frozen=True, tag="random_forest"):
    """Each tree sees `row_share` of the rows, and each split `column_share` of the features."""

    trees: Count = 200
    depth: Count = 14
    min_leaf_rows: Count = 8
    row_share: Share = 0.63
    column_share: Share = 0.1
    monotone: bool = False

    def fit(self, examples: Examples, seed: int) -> Predictor:
        forests = [self._fit_one(rows, seed) for rows in examples[~examples.related].by_outcome()]
        return side_by_side(forests, examples.features.shape[1])

    def _fit_one(self, rows: Examples, seed: int) -> Forest:
        labels, weight = rows.labels[:, 0], rows.weight / rows.weight.mean()
        settings = {
            # On labels of 0 and 1, squared error chooses the splits that Gini impurity does.
            "objective": "reg:squarederror",
            "base_score": np.average(labels, weights=weight),
            "eta": 1,
            "num_parallel_tree": self.trees,
            "max_depth": self.depth,
            "min_child_weight": self.min_leaf_rows,
            "subsample": self.row_share,
            "colsample_bynode": self.column_share,
            "monotone_constraints": tuple((rows.directions() * self.monotone).tolist()),
            "max_bin": 64,
            "seed": seed,
            "nthread": 1,
        }
        data = xgboost.DMatrix(rows.features, labels, weight=weight, nthread=1)
        return Forest(Trees(xgboost.train(settings, data, 1).save_raw("ubj")))
