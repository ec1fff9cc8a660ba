"""The patient's course: risks, bedside score, drivers and treatments along one time axis."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import exp, isnan
from typing import NamedTuple

import numpy as np

from cdshooks.app.plots import Axis, Tick, Timeline, area, as_steps, line, round_up
from cdshooks.cards import wording
from fhir_mapping.chart import HOUR, Evidence, Source, Treatment
from fhir_mapping.measurements import Floats
from fhir_mapping.vocabulary.concepts import TREATMENTS
from wardlight_models import scores
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.facts import ago
from wardlight_models.assessment.risks import drivers
from wardlight_models.assessment.routing import UNASSESSED, has_enough_vitals, may_score
from wardlight_models.assessment.urgency import CutOffs, Urgency, reaches
from wardlight_models.history import History

_STEPS = 192  # a quarter of an hour each, over 48 h
_EXPLAINED_EVERY = 8  # steps, since exact SHAP costs far more than a prediction
_SPOKEN_EVERY = 24  # steps, for a screen reader
_MOST_DRIVERS = 6
_FULL_BAR_AT_LEAST = 0.5  # in log-odds, so that a slight push looks slight
_TONES = {"amber": "warning", "red": "critical"}


class Threshold(NamedTuple):
    y: float
    label: str
    tone: str


@dataclass(frozen=True, slots=True)
class Lane:
    """One quantity over time. `now` is the last point's height, None if there is no value now."""

    title: str
    since: str
    line: str
    area: str
    now: float | None
    scale: list[Tick]
    thresholds: list[Threshold]
    readings: list[str]


class DriverRow(NamedTuple):
    """`bars` has the position and height of this input's push at each explained time."""

    text: str
    odds: float
    bars: list[tuple[float, float]]


class TreatmentRow(NamedTuple):
    name: str
    words: str
    spans: list[tuple[float, float]]


class Course:
    def __init__(self, assessment: Assessment, timeline: Timeline, cut_offs: CutOffs) -> None:
        self._assessment = assessment
        self._timeline = timeline
        self._cut_offs = cut_offs
        self._times = np.linspace(timeline.start, timeline.end, _STEPS + 1)
        self._history = History(assessment.facts.chart, self._times)
        self._risks = dict(self._estimates())
        self.lanes = [self._risk_lane(role, risks) for role, risks in self._risks.items()]
        self.score_lane = self._score_lane()

    def _estimates(self) -> Iterator[tuple[str, Floats]]:
        """Each main risk that applied at some time, NaN wherever a card would give no number."""
        assessment = self._assessment
        if assessment.route in UNASSESSED or not assessment.facts.chart.has_all_of(Source.VITALS):
            return
        for role, bundle in assessment.models.items():
            if role not in ("triage", "treatments"):
                applies = may_score(self._history, role)
                applies[-1] = role in assessment.risks
                if applies.any():
                    yield role, np.where(applies, bundle.predict(self._history)[:, 0], np.nan)

    def _risk_lane(self, role: str, risks: Floats) -> Lane:
        output = self._assessment.models[role].manifest.outputs[0]
        own = self._cut_offs.for_model(role, output)
        named = {
            "warning": own.warning,
            "critical": own.critical,
            "amber": own.amber,
            "red": own.red,
        }
        levels = {name: level for name, level in named.items() if level is not None}
        within = f" within {output.horizon_hours:g} h" if output.horizon_hours else ""
        percents = {name: 100 * level for name, level in levels.items()}
        lane = self._lane(f"Risk of {output.label}{within}", 100 * risks, percents, _percent)
        if reaches(risks[-1], own.critical) and self._assessment.urgency < Urgency.CRITICAL:
            return replace(lane, since=f"{lane.since}; until validated here, it only warns")
        return lane

    def _score_lane(self) -> Lane | None:
        if not (bedside := self._assessment.bedside):
            return None
        cut_offs = self._cut_offs
        if bedside.name == "news2":
            score = scores.news2(self._history)
            levels = {"warning": cut_offs.news2_warning, "critical": cut_offs.news2_critical}
        else:
            score, levels = scores.pews(self._history), {"critical": cut_offs.pews_critical}
        # A total from a few of its parts would look like a well patient's.
        totals = np.where(has_enough_vitals(self._history), score.total, np.nan)
        if np.isnan(totals).all():
            return None
        return self._lane(bedside.name.upper(), totals, levels, "{:.0f}".format)

    def _lane(
        self, title: str, values: Floats, levels: Mapping[str, float], show: Callable[[float], str]
    ) -> Lane:
        top = round_up(max(float(np.nanmax(values)), *levels.values(), 0.1) * 1.08)
        axis = Axis(0, top)
        steps = as_steps(self._timeline.xs(self._times), axis.ys(values))
        return Lane(
            title=title,
            since=self._since(values, levels),
            line=line(*steps),
            area=area(*steps),
            now=None if isnan(values[-1]) else axis.y(values[-1]),
            scale=[Tick(0, show(top).replace(".0", "")), Tick(100, "0")],
            thresholds=[
                Threshold(axis.y(level), f"{name} {show(level)}", _TONES.get(name, name))
                for name, level in levels.items()
            ],
            readings=["none" if isnan(v) else show(v) for v in values[::_SPOKEN_EVERY]],
        )

    def _since(self, values: Floats, levels: Mapping[str, float]) -> str:
        """When the highest threshold now reached was crossed."""
        if isnan(values[-1]):
            last = self._times[~np.isnan(values)][-1]
            return f"None now; the last was {ago((self._timeline.end - last) / HOUR)}"
        reached = [name for name, level in levels.items() if values[-1] >= level]
        if not reached:
            return "Now under the thresholds"
        before = np.flatnonzero(~(values >= levels[reached[-1]]))
        if not len(before):
            return f"In the {reached[-1]} range throughout"
        crossed = self._times[before[-1] + 1]
        return f"In the {reached[-1]} range since about {self._timeline.clock(crossed)}"

    def drivers(self) -> list[DriverRow]:
        assessment, risk = self._assessment, self._assessment.main_risk
        found = drivers(risk, assessment.facts, _MOST_DRIVERS) if risk else []
        if not risk or not found:
            return []
        rows = slice(_EXPLAINED_EVERY, None, _EXPLAINED_EVERY)
        pushes = risk.bundle.contributions(risk.bundle.matrix(self._history)[rows]).clip(0)
        pushes[np.isnan(self._risks[assessment.roles[0]][rows])] = 0
        pushes = pushes[:, [risk.bundle.inputs.index(driver.input) for driver in found]]
        heights = (100 * pushes / max(pushes.max(), _FULL_BAR_AT_LEAST)).round(1).T.tolist()
        lefts = np.linspace(0, 100, len(pushes), endpoint=False).round(2).tolist()
        return [
            DriverRow(
                wording.driver_text(driver, assessment.facts),
                exp(driver.weight),
                [bar for bar in zip(lefts, bars, strict=True) if bar[1]],
            )
            for driver, bars in zip(found, heights, strict=True)
        ]

    def treatments(self) -> list[TreatmentRow]:
        timeline = self._timeline
        by_name: defaultdict[str, list[Treatment]] = defaultdict(list)
        for each in self._assessment.facts.chart.treatments:
            is_within = max(each.start, each.known) <= timeline.end and each.end >= timeline.start
            if is_within and each.kind in TREATMENTS and each.evidence is Evidence.GIVEN:
                by_name[each.name].append(each)
        return [
            TreatmentRow(
                wording.sentence(name),
                wording.record_text(given[-1], timeline.end),
                [(timeline.x(each.start), timeline.x(each.end)) for each in given],
            )
            for name, given in by_name.items()
        ]


def _percent(value: float) -> str:
    return wording.percent(value / 100)
