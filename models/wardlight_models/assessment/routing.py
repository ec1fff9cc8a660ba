"""Who gets what: the first matching route decides the score, the models and the cards."""

from enum import StrEnum

import numpy as np

from fhir_mapping.chart import HOUR, Chart, Setting
from fhir_mapping.measurements import Flags
from fhir_mapping.state import CORE_VITALS, States, core_vitals, states
from wardlight_models.assessment.facts import ADULT_FROM
from wardlight_models.history import History

NEONATE_UNTIL = 28 / 365.25
CORE_VITALS_NEEDED = 3

_FRESH_HOURS = {Setting.EMERGENCY: 4.0, Setting.ICU: 2.0}
_FRESH_HOURS_ELSEWHERE = 12.0
_ACUTE = (Setting.EMERGENCY, Setting.WARD, Setting.ICU)


class Route(StrEnum):
    DEAD = "dead"
    DISCHARGED = "discharged"
    COMFORT_CARE = "comfort_care"
    PREGNANT = "pregnant"
    NEONATE = "neonate"
    AGE_UNKNOWN = "age_unknown"
    OUTPATIENT = "outpatient"
    CHILD = "child"
    ICU = "icu"
    ORGAN_SUPPORT = "organ_support"
    EMERGENCY = "emergency"  # or a setting that is not known
    WARD = "ward"


UNASSESSED = (Route.DEAD, Route.DISCHARGED, Route.COMFORT_CARE)
LOCAL_CHART = (Route.PREGNANT, Route.NEONATE, Route.AGE_UNKNOWN)


def route_at(state: States, row: int) -> Route:
    age, setting = float(state.age[row]), state.setting[row]
    rows = (
        (Route.DEAD, state.dead[row]),
        (Route.DISCHARGED, setting is Setting.DISCHARGED),
        (Route.COMFORT_CARE, state.comfort_care[row]),
        (Route.PREGNANT, state.pregnant[row]),
        (Route.NEONATE, 0 <= age < NEONATE_UNTIL),
        (Route.AGE_UNKNOWN, not age >= 0),
        (Route.OUTPATIENT, setting is Setting.OUTPATIENT),
        (Route.CHILD, age < ADULT_FROM),
        (Route.ICU, setting is Setting.ICU),
        (Route.ORGAN_SUPPORT, state.ventilated[row] or state.on_vasoactive[row]),
        (Route.EMERGENCY, setting is not Setting.WARD),
    )
    return next((route for route, matches in rows if matches), Route.WARD)


def roles_for(route: Route, setting: Setting, *, choosing_bed: bool) -> tuple[str, ...]:
    """The models that apply, the patient's main risk first."""
    match route, setting:
        case Route.CHILD, Setting.EMERGENCY:
            return ("pediatric-triage",)
        case Route.CHILD, Setting.WARD:
            return ("pediatric",)
        case Route.ICU, _:
            return ("arrest", "treatments")
        case Route.WARD, _ if not choosing_bed:
            return ("deterioration", "treatments")
        case Route.WARD | Route.EMERGENCY, _:
            return ("deterioration", "triage", "treatments")
    return ()


def fresh_hours(setting: Setting) -> float:
    return _FRESH_HOURS.get(setting, _FRESH_HOURS_ELSEWHERE)


def has_enough_vitals(history: History) -> Flags:
    """Whether an estimate may be made, at each time."""
    limits = np.array([[fresh_hours(setting)] for setting in history.states.setting])
    fresh = ~np.isnan(history.last(CORE_VITALS, limits))
    enough: Flags = fresh.sum(axis=1) >= CORE_VITALS_NEEDED
    return enough


def may_score(history: History, role: str) -> Flags:
    """At each time, whether `assess` would give this model's estimate."""
    state = history.states
    applies = [
        role in roles_for(route_at(state, row), setting, choosing_bed=True)
        for row, setting in enumerate(state.setting)
    ]
    return np.logical_and(applies, has_enough_vitals(history))


def latest_moment(chart: Chart) -> float | None:
    """When a historical chart's last vital signs came in, preferring an acute encounter.

    For a chart without any, the start of its last encounter.
    """
    vitals = core_vitals(chart)
    if not len(vitals):
        return max((e.start for e in chart.encounters if e.start > -np.inf), default=None)
    state = states(chart, vitals.time)
    acute = np.array([setting in _ACUTE for setting in state.setting]) & ~state.dead
    last = (vitals.time[acute] if acute.any() else vitals.time).max()
    # A round is entered a little after it is taken; one "issued" much later was only re-saved.
    entered = vitals.known[(vitals.time == last) & (vitals.known <= last + 2 * HOUR)]
    return float(entered.max(initial=last))
