"""Gradient-boosted trees by LightGBM, which grows each leaf by leaf."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from wardlight_models.bundle.blend import side_by_side
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.features.base import Count
from wardlight_models.learners.base import Examples, Learner, Penalty, Share


class LightGBM(Learner, frozen=True, tag="lightgbm"):
    """`monotone` keeps each feature to its direction. `positive_weight` is the cost of a miss."""

    trees: Count = 300
    leaves: Annotated[int, Meta(ge=2, le=4096)] = 15
    learning_rate: Share = 0.03
    min_leaf_rows: Count = 40
    row_share: Share = 0.8
    column_share: Share = 0.3
    l2: Penalty = 10.0
    positive_weight: Annotated[float, Meta(gt=0)] = 1.0
    monotone: bool = True

    def extras(self) -> set[str]:
        return {"lightgbm"}

    def fit(self, examples: Examples, seed: int) -> Predictor:
        from wardlight_models.bundle.light_trees import LightTrees, lightgbm

        settings = {
            "objective": "binary",
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": self.min_leaf_rows,
            "bagging_fraction": self.row_share,
            "bagging_freq": 1,
            "feature_fraction": self.column_share,
            "lambda_l2": self.l2,
            "monotone_constraints": (examples.directions() * self.monotone).tolist(),
            "max_bin": 63,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }
        boosters = []
        for rows in examples[~examples.related].by_outcome():
            labels = rows.labels[:, 0]
            weight = rows.weight * np.where(labels == 1, self.positive_weight, 1)
            data = lightgbm.Dataset(rows.features, labels, weight=weight)
            boosters.append(
                LightTrees(lightgbm.train(settings, data, self.trees).model_to_string())
            )
        return side_by_side(boosters, examples.features.shape[1])
