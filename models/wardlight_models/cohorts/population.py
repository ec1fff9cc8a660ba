"""Which moments of which patients a model is about."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from fhir_mapping.chart import HOUR, Chart, Setting
from fhir_mapping.measurements import Flags, Floats
from fhir_mapping.state import CORE_VITALS
from wardlight_models.bundle.manifest import Data
from wardlight_models.cohorts.stays import SAME_STAY, Stay, legs
from wardlight_models.features.base import check_problem_groups
from wardlight_models.history import History
from wardlight_models.scores import news2

INCLUDED = "included"


class Moments(NamedTuple):
    """`stay` gives each time's place in the list of stays. With no times, `verdict` says why."""

    times: Floats
    stay: np.typing.NDArray[np.intp]
    verdict: str


class Cohort(Data, frozen=True):
    """A recipe's `[cohort]`.

    `moments` is `regular` (every `every_hours` of a stay), `first` or `last` (of those that
    qualify), or `admission` (on leaving the emergency department for a bed).
    """

    settings: tuple[Setting, ...] = (Setting.WARD,)
    moments: Literal["regular", "first", "last", "admission"] = "regular"
    every_hours: Annotated[float, Meta(ge=0.25)] = 1.0
    from_hour: Annotated[float, Meta(ge=0)] = 0.0
    until_hour: float | None = None
    from_age: float = 18.0
    under_age: float | None = None
    core_vitals: Annotated[int, Meta(ge=0, le=4)] = 3
    vitals_within_hours: float = 12.0
    organ_support: bool = True
    pregnant: bool = False
    comfort_care: bool = False
    full_code_only: bool = False
    problem: str | None = None
    news2_from: int = 0

    def __post_init__(self) -> None:
        check_problem_groups([self.problem] if self.problem else [])

    def select(self, chart: Chart, stays: list[Stay]) -> Moments:
        candidates = [self._candidates(chart, stay) for stay in stays]
        times = np.concatenate([np.empty(0), *candidates])
        stay = np.repeat(np.arange(len(stays)), [len(each) for each in candidates])
        if not len(times):
            admission = self.moments == "admission"
            why = (
                "not admitted from the emergency department" if admission else "no stay long enough"
            )
            return Moments(times, stay, why)
        keep = np.ones(len(times), bool)
        for why, qualifies in self._steps(History(chart, times)):
            keep &= qualifies
            if not keep.any():
                return Moments(times[keep], stay[keep], why)
        times, stay = times[keep], stay[keep]
        keep = np.ones(len(times), bool)
        if self.moments == "first":
            keep[1:] = stay[1:] != stay[:-1]
        elif self.moments == "last":
            keep[:-1] = stay[1:] != stay[:-1]
        return Moments(times[keep], stay[keep], INCLUDED)

    def _candidates(self, chart: Chart, stay: Stay) -> Floats:
        if self.moments == "admission":
            return np.array(
                [
                    here.end - 1
                    for here, then in pairwise(legs(chart))
                    if here.setting is Setting.EMERGENCY
                    and stay.start < here.end <= stay.end
                    and then.start <= here.end + SAME_STAY
                ]
            )
        hours = (stay.end - stay.start) / HOUR
        last = hours if self.until_hour is None else min(hours, self.until_hour)
        return stay.start + np.arange(self.from_hour, last + 1e-9, self.every_hours) * HOUR

    def _steps(self, history: History) -> Iterator[tuple[str, Flags]]:
        """Each reason for leaving a moment out, and the moments to which it does not apply."""
        state = history.states
        yield "no longer alive", ~state.dead
        old_enough = state.age >= self.from_age
        yield "age unknown or out of range", old_enough & (state.age < (self.under_age or np.inf))
        yield "in another setting", np.array([each in self.settings for each in state.setting])
        if not self.pregnant:
            yield "pregnant", ~state.pregnant
        if not self.comfort_care:
            yield "comfort care", ~state.comfort_care
        if self.full_code_only:
            yield "not full code", ~(state.dnr | state.dni | state.comfort_care)
        if not self.organ_support:
            yield "on organ support", ~(state.ventilated | state.on_vasoactive)
        if self.problem:
            known = [p.known for p in history.chart.problems if self.problem in p.groups]
            yield (
                f"no {self.problem.replace('_', ' ')}",
                history.times >= min(known, default=np.inf),
            )
        if self.core_vitals:
            vitals = history.last(CORE_VITALS, self.vitals_within_hours)
            yield "too few recent vital signs", (vitals == vitals).sum(axis=1) >= self.core_vitals
        if self.news2_from:
            yield f"NEWS2 under {self.news2_from}", news2(history).total >= self.news2_from
