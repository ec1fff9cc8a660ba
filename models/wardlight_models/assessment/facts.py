"""The patient at one moment, in the plain terms that clinical rules are written in."""

from math import inf, isnan, nan
from typing import NamedTuple

from fhir_mapping.chart import DAY, HOUR, Chart, Evidence, Setting, Treatment
from fhir_mapping.vocabulary.concepts import CONCEPTS, Concept
from wardlight_models.history import History
from wardlight_models.scores import LOOK_BACK_HOURS, oxygen_level

# How far back a rule looks for a laboratory result, and for a treatment already given.
RESULT_HOURS = 72.0
GIVEN_HOURS = 48.0
# The trend compares the present with this many hours before.
TREND_HOURS = 6.0

ADULT_FROM = 18.0


class Finding(NamedTuple):
    concept: Concept
    value: float
    time: float
    hours_old: float

    @property
    def excess(self) -> float:
        """How far outside an adult's normal range the value lies; 0 or less inside it."""
        return max(self.concept.normal_low - self.value, self.value - self.concept.normal_high)

    def __str__(self) -> str:
        """Such as `Lactate 4.6 mmol/L, 20 min ago`."""
        return f"{self.concept.label} {self.concept.show(self.value)}, {ago(self.hours_old)}"


def ago(hours: float) -> str:
    if hours < 1 / 60:
        return "just now"
    if hours < 1.5:
        return f"{hours * 60:.0f} min ago"
    return f"{hours:.0f} h ago" if hours < 72 else f"{hours / 24:.0f} days ago"


class Facts:
    """`history` has two rows: `TREND_HOURS` before `as_of`, and `as_of` itself."""

    def __init__(self, chart: Chart, as_of: float) -> None:
        self.chart = chart
        self.as_of = as_of
        self.history = history = History(chart, (as_of - TREND_HOURS * HOUR, as_of))
        self._values: list[float] = history.latest[-1].tolist()
        self._times: list[float] = history.latest_time[-1].tolist()
        states = history.states
        age = float(states.age[-1])
        self.age = age if age >= 0 else nan
        self.setting: Setting = states.setting[-1]
        self.ventilated = bool(states.ventilated[-1])
        self.on_vasoactive = bool(states.on_vasoactive[-1])
        self.pregnant = bool(states.pregnant[-1])
        self.comfort_care = bool(states.comfort_care[-1])
        self.dnr = bool(states.dnr[-1])
        self.dni = bool(states.dni[-1])

    @property
    def is_adult(self) -> bool:
        return self.age >= ADULT_FROM

    @property
    def oxygen_level(self) -> float:
        return float(oxygen_level(self.history)[-1])

    def latest(self, name: str, within_hours: float | None = None) -> Finding | None:
        """By default a vital sign counts for a day, and anything else for three."""
        concept = CONCEPTS[name]
        if within_hours is None:
            within_hours = LOOK_BACK_HOURS if concept.kind == "vital" else RESULT_HOURS
        time = self._times[concept.index]
        hours_old = (self.as_of - time) / HOUR
        if hours_old <= within_hours:
            return Finding(concept, self._values[concept.index], time, hours_old)
        return None

    def value(self, name: str, within_hours: float | None = None) -> float:
        """NaN when there is none, so that every comparison with it is false."""
        finding = self.latest(name, within_hours)
        return finding.value if finding else nan

    def series(self, name: str, hours: float) -> list[Finding]:
        rows = self.chart.measurements.series(name)
        rows = rows[(rows.known <= self.as_of) & (rows.time >= self.as_of - hours * HOUR)]
        return [
            Finding(CONCEPTS[name], value, time, (self.as_of - time) / HOUR)
            for value, time in zip(rows.value.tolist(), rows.time.tolist(), strict=True)
        ]

    def low_pressure(self) -> Finding | None:
        """An adult's systolic pressure under 90 or mean pressure under 65."""
        systolic, diastolic, mean = (self.latest(name) for name in ("sbp", "dbp", "map"))
        if systolic and mean and mean.time < systolic.time:
            mean = None
        if not mean and systolic and diastolic and systolic.time == diastolic.time:
            value = (systolic.value + 2 * diastolic.value) / 3
            mean = systolic._replace(concept=CONCEPTS["map"], value=value)
        if not self.is_adult:
            return None
        if systolic and systolic.value < 90:
            return systolic
        return mean if mean and mean.value < 65 else None

    def haemoglobin_fall(self) -> float:
        """From its highest of the last two days to its latest, in g/dL."""
        if isnan(self.value("hemoglobin")):
            return 0.0
        values = [finding.value for finding in self.series("hemoglobin", 48)]
        return round(max(values) - values[-1], 1) if values else 0.0

    def has(self, group: str, within_days: float = inf) -> bool:
        """A current problem. With `within_days`, one recorded longer ago is taken as over."""
        return any(
            group in problem.groups
            and problem.known <= self.as_of < problem.end
            and not -inf < problem.known < self.as_of - within_days * DAY
            for problem in self.chart.problems
        )

    def ever_had(self, group: str) -> bool:
        return any(group in p.groups and p.known <= self.as_of for p in self.chart.problems)

    def treated(self, kind: str, evidence: Evidence, hours: float = GIVEN_HOURS) -> list[Treatment]:
        """What ran within some hours, oldest first; or the orders from this stay that stand."""
        since = self.as_of - hours * HOUR
        found = [
            t
            for t in self.chart.treatments
            if t.kind == kind and t.evidence is evidence and t.known <= self.as_of
        ]
        if evidence is not Evidence.ORDERED:
            return [t for t in found if t.start <= self.as_of and t.end >= since]
        # A home prescription from last year is still "active", and treats nothing today.
        stays = (e.start for e in self.chart.encounters if -inf < e.start <= self.as_of <= e.end)
        since = min(since, min(stays, default=inf))
        return [t for t in found if t.start >= since and t.end >= self.as_of]
