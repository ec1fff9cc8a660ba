"""What a model predicts: whether any of some events follows within its horizon."""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from fhir_mapping.chart import HOUR, Setting, Source
from fhir_mapping.measurements import Flags, Floats
from fhir_mapping.state import states
from wardlight_models.bundle.manifest import Data
from wardlight_models.cohorts.events import DRUG_EVENTS, EVENTS
from wardlight_models.cohorts.stays import SAME_STAY
from wardlight_models.datasets.record import Record

# Not an event but a state, judged at the horizon itself.
IN_ICU = "in_icu"

Horizon = Annotated[float, Meta(gt=0)] | Literal["stay"]


class Labels(NamedTuple):
    """1, 0, or NaN where a row has no label; and when each positive row's event came."""

    value: Floats
    event_time: Floats


class Outcome(Data, frozen=True):
    """A recipe's `[[outcomes]]`. `events` maps each event to a horizon in hours, or to `stay`.

    Rows within `quiet_hours` after an event have no label, which keeps a study to new events or to
    untreated patients. With `counts_past_hours`, such rows are positive instead. Rows less than
    `lead_hours` before an event have no label either.
    """

    name: str
    label: str
    events: dict[str, Horizon]
    quiet_hours: float = 0.0
    counts_past_hours: float = 0.0
    lead_hours: float = 0.0

    def __post_init__(self) -> None:
        if unknown := set(self.events) - {*EVENTS, IN_ICU}:
            raise ValueError(f"no event is called {min(unknown)!r}; use {', '.join(EVENTS)}")
        if not self.events or self.events.get(IN_ICU) == "stay":
            raise ValueError("an outcome needs an event with its horizon in hours")

    @property
    def horizon_hours(self) -> float | None:
        """The shortest horizon; None where any event counts for the whole stay."""
        hours = [each for each in self.events.values() if each != "stay"]
        return min(hours) if len(hours) == len(self.events) else None

    def labels(self, record: Record, times: Floats, stay_end: Floats, is_open: Flags) -> Labels:
        """`stay_end` and `is_open` describe the stay that each time falls in."""
        never = np.full(len(times), np.inf)
        coming, last, followed_to = never, -never, times
        for event, horizon in self.events.items():
            until = stay_end + SAME_STAY if horizon == "stay" else times + horizon * HOUR
            followed_to = np.maximum(followed_to, until)
            if event == IN_ICU:
                in_icu = states(record.chart, until).setting == Setting.ICU
                following = np.where(in_icu, until, never)
            else:
                given = record.events.get(event)
                moments = sorted(EVENTS[event](record.chart) if given is None else given)
                when = np.array([-np.inf, *moments, np.inf])
                after = when.searchsorted(times, "right")
                following, last = when[after], np.maximum(last, when[after - 1])
            coming = np.minimum(coming, np.where(following <= until, following, never))
        coming = np.where(times - last < self.counts_past_hours * HOUR, last, coming)
        if self.name in record.labels:
            return Labels(np.full(len(times), record.labels[self.name]), coming)
        positive = coming < np.inf
        unknown = times - last < self.quiet_hours * HOUR
        unknown |= (coming > times) & (coming - times < self.lead_hours * HOUR)
        unknown |= is_open & (followed_to > stay_end) & ~positive
        unknown |= self._is_unrecorded(record)
        return Labels(np.where(unknown, np.nan, positive), coming)

    def _is_unrecorded(self, record: Record) -> bool:
        needs_drugs = DRUG_EVENTS.difference(record.events).issuperset(self.events)
        return needs_drugs and not record.chart.has_all_of(Source.ADMINISTRATIONS)
