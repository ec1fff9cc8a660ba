"""How long this stay has lasted, and the stays before it."""

import numpy as np

from fhir_mapping.chart import DAY, HOUR, Setting, Source
from fhir_mapping.measurements import Floats
from wardlight_models.cohorts.stays import legs, stays
from wardlight_models.features.base import Count, Feature, FeatureSet, Input
from wardlight_models.history import History


class HourOfStay(FeatureSet, frozen=True, tag="hour_of_stay"):
    """Whole hours since the stay began, up to `most`; NaN where the record has no encounter."""

    most: Count = 28 * 24

    def features(self) -> list[Feature]:
        stay = Input("hour_of_stay", "Time in hospital", source=Source.ENCOUNTERS)
        return [Feature("hour_of_stay", stay)]

    def encounter_days(self) -> float:
        return self.most / 24

    def compute(self, history: History) -> Floats:
        chart, now = history.chart, history.times[:, None]
        starts = np.array([np.nan, *(stay.start for stay in stays(chart) if chart.encounters)])
        began = starts[starts[1:].searchsorted(now, "right")]
        hours: Floats = np.minimum((now - began) // HOUR, self.most)
        return hours


class PriorStays(FeatureSet, frozen=True, tag="prior_stays"):
    """The number of hospital stays, and of spells in an ICU, that ended in the last `days`."""

    days: Count = 365

    def features(self) -> list[Feature]:
        return [
            Feature(key, Input(key, label, source=Source.ENCOUNTERS))
            for key, label in (
                ("prior_stays", "Number of earlier admissions"),
                ("prior_icu_stays", "Number of earlier ICU stays"),
            )
        ]

    def encounter_days(self) -> float:
        return self.days

    def compute(self, history: History) -> Floats:
        chart, now = history.chart, history.times[:, None]
        if not chart.has_all_of(Source.ENCOUNTERS):
            return np.full((len(now), 2), np.nan)
        # A stay is an earlier one once the next has begun: until then, it might yet go on.
        all_stays = stays(chart)
        ends = np.array([stay.end for stay in all_stays[:-1]])
        followed = np.array([stay.start for stay in all_stays[1:]]) <= now
        icu_ends = np.array([leg.end for leg in legs(chart) if leg.setting is Setting.ICU])
        since = now - self.days * DAY
        counts = (followed & (ends >= since), (icu_ends < now) & (icu_ends >= since))
        return np.column_stack([each.sum(axis=1, dtype=float) for each in counts])
