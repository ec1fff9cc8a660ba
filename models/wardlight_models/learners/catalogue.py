"""Every learner that a recipe can name."""

from wardlight_models.learners.boosting import XGBoost

AnyLearner = XGBoost
