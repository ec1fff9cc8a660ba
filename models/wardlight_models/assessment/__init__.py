"""From a Chart to an Assessment. Pure: no clock and no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fhir_mapping.chart import Chart, Source
from wardlight_models.assessment.bedside import Bedside, bedside_score, extreme_vitals
from wardlight_models.assessment.facts import Facts, Finding
from wardlight_models.assessment.risks import Risk, Status, estimate
from wardlight_models.assessment.routing import Route, has_enough_vitals, roles_for, route_at
from wardlight_models.assessment.treatments import (
    Option,
    treatment_options,
    treatment_probabilities,
)
from wardlight_models.assessment.urgency import CutOffs, Urgency
from wardlight_models.bundle import Bundle

TRIAGE_ROLES = ("triage", "pediatric-triage")


@dataclass(frozen=True, slots=True)
class Assessment:
    """`roles` are the models that apply to this patient; `risks` holds those that could score.

    `floor` is the urgency that the bedside alone demands. `options` is empty unless the patient
    is unwell. `is_trial` marks an outpatient who was scored as if on a ward.
    """

    facts: Facts
    route: Route
    models: Mapping[str, Bundle]
    roles: tuple[str, ...]
    bedside: Bedside | None
    extremes: tuple[Finding, ...]
    floor: Urgency
    can_estimate: bool
    is_trial: bool
    risks: dict[str, Risk] = field(default_factory=dict)
    treatments: dict[str, float] = field(default_factory=dict)
    options: list[Option] = field(default_factory=list)

    @property
    def main_risk(self) -> Risk | None:
        return self.risks.get(self.roles[0]) if self.roles else None

    @property
    def triage(self) -> Risk | None:
        return next((self.risks[role] for role in TRIAGE_ROLES if role in self.risks), None)

    @property
    def urgency(self) -> Urgency:
        """A model can raise the bedside's urgency and never lower it."""
        return max(self.floor, self.main_risk.urgency) if self.main_risk else self.floor

    def status(self, role: str) -> Status:
        if role not in self.roles:
            return Status.OUTSIDE_POPULATION
        return Status.SCORED if self.can_estimate else Status.INSUFFICIENT_DATA


def assess(
    chart: Chart,
    as_of: float,
    models: Mapping[str, Bundle],
    cut_offs: CutOffs = CutOffs(),
    *,
    choosing_bed: bool = False,
    try_outpatients: bool = False,
) -> Assessment:
    """`choosing_bed` adds triage for a ward patient, as a level-of-care order needs."""
    facts = Facts(chart, as_of)
    route = route_at(facts.history.states, -1)
    is_trial = try_outpatients and route is Route.OUTPATIENT and facts.is_adult
    route = Route.WARD if is_trial else route
    wanted = roles_for(route, facts.setting, choosing_bed=choosing_bed)
    roles = tuple(role for role in wanted if role in models)
    bedside = bedside_score(facts, route, cut_offs)
    extremes = extreme_vitals(facts) if route in (Route.PREGNANT, Route.AGE_UNKNOWN) else ()
    floor = _floor(route, bedside, extremes)
    had_enough, has_enough = has_enough_vitals(facts.history).tolist()
    has_trend = had_enough and route_at(facts.history.states, 0) is route
    can_estimate = has_enough and chart.has_all_of(Source.VITALS)
    result = Assessment(
        facts, route, models, roles, bedside, extremes, floor, can_estimate, is_trial
    )
    for role in roles if can_estimate else ():
        if role == "treatments":
            result.treatments.update(treatment_probabilities(models[role], facts))
        else:
            result.risks[role] = estimate(
                role, models[role], facts, cut_offs, floor=floor, has_trend=has_trend
            )
    is_unwell = result.urgency > Urgency.INFO or (bedside and bedside.urgency > Urgency.INFO)
    if "treatments" in wanted and is_unwell and has_enough:
        bundle = models.get("treatments")
        result.options.extend(treatment_options(facts, bundle, result.treatments, cut_offs))
    return result


def _floor(route: Route, bedside: Bedside | None, extremes: tuple[Finding, ...]) -> Urgency:
    if route is Route.ICU:
        return Urgency.INFO
    by_score = bedside.urgency if bedside else Urgency(min(len(extremes), Urgency.CRITICAL))
    return max(by_score, Urgency.WARNING) if route is Route.ORGAN_SUPPORT else by_score
