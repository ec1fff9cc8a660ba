"""The bedside score that fits the patient, and the urgency that it demands."""

from dataclasses import dataclass
from math import isnan

import numpy as np

from wardlight_models import scores
from wardlight_models.assessment.facts import Facts, Finding
from wardlight_models.assessment.routing import UNASSESSED, Route
from wardlight_models.assessment.urgency import CutOffs, Urgency

NEWS2_FROM_AGE = 16
_EXTREME_POINTS = {"news2": 3, "pews": 4}
_BEHIND = {"oxygen": scores.OXYGEN_CONCEPTS, "consciousness": scores.CONSCIOUSNESS_CONCEPTS}


@dataclass(frozen=True, slots=True)
class Bedside:
    """With `missing` parts, `total` is a lower bound. `earlier` is where the trend starts."""

    name: str  # news2 or pews
    total: int
    points: dict[str, int]
    missing: tuple[str, ...]
    earlier: int | None
    urgency: Urgency

    @property
    def extreme_parts(self) -> list[str]:
        return [part for part, n in self.points.items() if n >= _EXTREME_POINTS[self.name]]


def bedside_score(facts: Facts, route: Route, cut_offs: CutOffs) -> Bedside | None:
    if route in (*UNASSESSED, Route.PREGNANT, Route.AGE_UNKNOWN):
        return None
    if facts.age >= NEWS2_FROM_AGE:
        name, score = "news2", scores.news2(facts.history)
        warning, critical = cut_offs.news2_warning, cut_offs.news2_critical
    else:
        name, score = "pews", scores.pews(facts.history)
        warning = critical = cut_offs.pews_critical
    before, now = (
        {part: int(n) for part, n in zip(score.parts, row, strict=True) if not isnan(n)}
        for row in score.points.tolist()
    )
    if not now:
        return None
    total = sum(now.values())
    urgency = Urgency.INFO
    if total >= critical:
        urgency = Urgency.CRITICAL
    elif total >= warning or max(now.values()) >= _EXTREME_POINTS[name]:
        urgency = Urgency.WARNING
    missing = tuple(part for part in score.parts if part not in now)
    # Totals over different parts do not make a trend.
    earlier = sum(before.values()) if before.keys() == now.keys() else None
    return Bedside(name, total, now, missing, earlier, urgency)


def extreme_vitals(facts: Facts) -> tuple[Finding, ...]:
    """For patients whom no score fits: the vital signs that would alarm in any adult."""
    score = scores.news2(facts.history)
    extreme = np.flatnonzero(score.points[-1] >= _EXTREME_POINTS["news2"])
    return tuple(filter(None, (finding_behind(score.parts[i], facts) for i in extreme)))


def finding_behind(part: str, facts: Facts) -> Finding | None:
    """The measurement that a part of a score, or a model's input, rests on."""
    findings = [f for name in _BEHIND.get(part, (part,)) if (f := facts.latest(name))]
    return max(findings, key=lambda f: (f.time, f.excess > 0), default=None)
