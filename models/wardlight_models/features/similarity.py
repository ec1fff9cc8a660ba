"""How alike a day's hours are, and how alike its vital signs move (Kim et al., 2023)."""

import numpy as np

from fhir_mapping.measurements import Floats
from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.features.base import Feature, Input
from wardlight_models.features.hourly import hourly
from wardlight_models.features.values import OfConcepts, Statistic, summarise
from wardlight_models.history import History
from wardlight_models.scores import LOOK_BACK_HOURS

_HOURS = 24
_OF_HOURS: tuple[Statistic, ...] = ("mean", "min", "max", "sd")


def _cosines(vectors: Floats) -> Floats:
    """Between all pairs along the middle axis; 0 for a vector that is all zeros."""
    unit = vectors / np.maximum(np.sqrt((vectors**2).sum(axis=-1, keepdims=True)), 1e-9)
    cosines: Floats = unit @ unit.transpose(0, 2, 1)
    return cosines


class Similarity(OfConcepts, frozen=True, tag="similarity"):
    """Cosine similarity over 24 hourly values, between hours and between channels.

    Values are scaled by the normal range rather than by a cohort's spread, and a gap takes the
    next value, or else the middle of that range. Each hour's mean and spread of similarity are
    summarised over windows of `hours`; each channel's are features as they are, beside its latest
    value as weighted by the other hours.
    """

    hours: tuple[int, ...] = (4, 6, 12, 24)

    def features(self) -> list[Feature]:
        pattern = Input("pattern", "Pattern of vital signs", self.concepts)
        of_hours = [
            Feature(f"hour_cosine_{part}_{statistic}_{hours}h", pattern)
            for hours in self.hours
            for statistic in _OF_HOURS
            for part in ("mean", "sd")
        ]
        return of_hours + [
            Feature(f"{name}_cosine_{part}", Input.measured(name))
            for part in ("mean", "sd", "weighted")
            for name in self.concepts
        ]

    def look_back_hours(self) -> float:
        return _HOURS + LOOK_BACK_HOURS

    def compute(self, history: History) -> Floats:
        ranges = [(CONCEPTS[name].normal_low, CONCEPTS[name].normal_high) for name in self.concepts]
        low, high = np.array(ranges).T[:, :, None]
        values = hourly(history, self.concepts, _HOURS, LOOK_BACK_HOURS)
        later = np.maximum.accumulate(np.where(values == values, np.arange(_HOURS), 0), axis=-1)
        filled = np.take_along_axis(values, later, -1)
        scaled = np.nan_to_num((filled - (low + high) / 2) / np.maximum(high - low, 1))
        of_channels, of_hours = _cosines(scaled), _cosines(scaled.transpose(0, 2, 1))
        by_hour = np.stack([of_hours.mean(axis=-1), of_hours.std(axis=-1)], axis=1)
        weighted = (scaled * of_hours[:, None, 0]).mean(axis=-1)
        by_channel = [of_channels.mean(axis=-1), of_channels.std(axis=-1), weighted]
        return np.concatenate([summarise(by_hour, self.hours, _OF_HOURS), *by_channel], axis=1)
