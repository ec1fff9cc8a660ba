"""Every learner that a recipe can name."""

from wardlight_models.learners.stacking import SingleLearner, Stack

AnyLearner = SingleLearner | Stack
