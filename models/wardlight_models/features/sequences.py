"""Measurements step by step, for networks, and what the last hour brought."""

import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.features.base import Count, Feature, Input
from wardlight_models.features.hourly import look_back
from wardlight_models.features.values import OfConcepts
from wardlight_models.history import History
from wardlight_models.scores import LOOK_BACK_HOURS


class Steps(OfConcepts, frozen=True, tag="steps"):
    """The value in force at each of `steps` moments back from now, and then its age in hours.

    A value is carried forward for `carry_hours`. The columns are (2, concepts, steps).
    """

    steps: Count = 12
    step_hours: Count = 2
    carry_hours: float = 48.0

    def features(self) -> list[Feature]:
        return [
            Feature(f"{name}{what}_at_minus_{step * self.step_hours}h", Input.measured(name))
            for what in ("", "_age")
            for name in self.concepts
            for step in range(self.steps)
        ]

    def look_back_hours(self) -> float:
        return (self.steps - 1) * self.step_hours + self.carry_hours

    def compute(self, history: History) -> Floats:
        values, hours_old = look_back(history, self.concepts, self.steps, self.step_hours)
        both = np.where(
            hours_old[:, None] < self.carry_hours, np.stack([values, hours_old], 1), np.nan
        )
        return both.reshape(len(history.times), -1)


class LastHour(OfConcepts, frozen=True, tag="last_hour"):
    """Whether the last hour brought a new value, and the change from the one in force before."""

    carry_hours: float = LOOK_BACK_HOURS

    def features(self) -> list[Feature]:
        return [
            Feature(f"{name}_{what}", Input.measured(name))
            for what in ("is_new", "hourly_change")
            for name in self.concepts
        ]

    def look_back_hours(self) -> float:
        return 1 + self.carry_hours

    def compute(self, history: History) -> Floats:
        values, hours_old = look_back(history, self.concepts, 2)
        values = np.where(hours_old < self.carry_hours, values, np.nan)
        return np.concatenate([hours_old[..., 0] < 1, values[..., 0] - values[..., 1]], axis=1)
