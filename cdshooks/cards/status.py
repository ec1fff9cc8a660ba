"""The card that says how the patient is: the risk, the bedside score, or why there is neither."""

from cdshooks.cards import wording
from cdshooks.cards.card import bullets, card, paragraph
from cdshooks.protocol.response import Card
from fhir_mapping.chart import HOUR, Source
from fhir_mapping.state import core_vitals
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.facts import ago
from wardlight_models.assessment.risks import Risk, drivers
from wardlight_models.assessment.routing import CORE_VITALS_NEEDED, LOCAL_CHART, Route, fresh_hours
from wardlight_models.assessment.urgency import Urgency

_OUTRANKED = "The bedside score sets the urgency. A modest risk is no reason to discount it."
_NO_MODEL = {
    Route.DEAD: "the patient has died",
    Route.DISCHARGED: "discharged, with no vital signs since",
    Route.PREGNANT: "pregnant",
    Route.NEONATE: "under 28 days old",
    Route.AGE_UNKNOWN: "age unknown",
    Route.OUTPATIENT: "no model applies to outpatients",
    Route.CHILD: "no model for children in this setting",
    Route.ICU: "no model for the ICU is installed",
}


def status_card(assessment: Assessment) -> Card:
    facts, risk = assessment.facts, assessment.main_risk
    limits = paragraph("Limits of care", wording.limits_of_care(facts))
    if assessment.route is Route.COMFORT_CARE:
        summary = "Comfort care: no risk is estimated and no escalation is suggested"
        return card("Limit", Urgency.INFO, summary, [limits])
    if assessment.route in (Route.DEAD, Route.DISCHARGED):
        return card("Unassessed", Urgency.INFO, f"Not assessed: {_NO_MODEL[assessment.route]}", [])
    raising = drivers(risk, facts) if risk else []
    is_quiet = assessment.urgency is Urgency.INFO
    blocks = [
        limits,
        _OUTRANKED if risk and risk.urgency is Urgency.INFO and not is_quiet else None,
        paragraph("Trend", wording.trend(assessment)),
        bullets("What raises the risk", (wording.driver_text(d, facts) for d in raising)),
        bullets("Extreme by adult ranges", map(str, assessment.extremes)),
        None if risk and is_quiet else _score_block(assessment),
        None if risk else _needs_block(assessment),
        paragraph("Gaps", " ".join(wording.gaps(assessment))),
        _meaning(risk) if risk else None,
    ]
    return card("Deterioration", assessment.urgency, headline(assessment), blocks)


def headline(assessment: Assessment) -> str:
    facts, route, bedside = assessment.facts, assessment.route, assessment.bedside
    score = wording.score_phrase(bedside) if bedside else None
    unread = None if facts.chart.has_all_of(Source.VITALS) else wording.why_no_estimate(assessment)
    if risk := assessment.main_risk:
        trial = "Trial only: " if assessment.is_trial else ""
        has_labs = facts.chart.has_all_of(Source.LABS)
        parts = [trial + wording.risk_phrase(risk), score, None if has_labs else "labs unread"]
    elif route in LOCAL_CHART:
        extremes = [wording.part_name(finding.concept.name) for finding in assessment.extremes]
        flagged = f"extreme {wording.listed(extremes)}" if extremes else score
        parts = [flagged, f"{_NO_MODEL[route]}: use the local chart", unread]
    elif route is Route.ORGAN_SUPPORT:
        kinds = (("ventilated", facts.ventilated), ("vasoactive drug", facts.on_vasoactive))
        support = ", ".join(name for name, is_on in kinds if is_on)
        parts = [f"on organ support ({support})", score, unread]
    elif not assessment.can_estimate:
        # A score from part of the vital signs may alarm, but must not reassure.
        alarms = bedside and bedside.urgency > Urgency.INFO
        parts = [score if alarms else None, f"no estimate: {wording.why_no_estimate(assessment)}"]
    else:
        parts = [score, _NO_MODEL.get(route, "no model is installed")]
    limits = wording.limits_of_care(facts)
    return wording.sentence("; ".join(filter(None, [*parts, limits])))


def _score_block(assessment: Assessment) -> str | None:
    if not assessment.bedside:
        return None
    on_scale_2 = assessment.facts.value("spo2_scale") == 2 and assessment.bedside.name == "news2"
    title = wording.score_phrase(assessment.bedside) + (" (SpO2 scale 2)" if on_scale_2 else "")
    return bullets(title, wording.scoring_parts(assessment))


def _needs_block(assessment: Assessment) -> str | None:
    facts = assessment.facts
    if assessment.route is Route.ORGAN_SUPPORT:
        return "The risk models learned from patients not yet on organ support, so none applies."
    if assessment.can_estimate or assessment.route in LOCAL_CHART:
        return None
    times = core_vitals(facts.chart).time
    times = times[times <= facts.as_of]
    last = f" The last was {ago((facts.as_of - times.max()) / HOUR)}." if len(times) else ""
    return (
        f"This does not mean low risk. An estimate needs {CORE_VITALS_NEEDED} of pulse, breathing "
        f"rate, systolic pressure and SpO2 from the last {fresh_hours(facts.setting):g} h.{last}"
    )


def _meaning(risk: Risk) -> str | None:
    output = risk.output
    within = f" within {output.horizon_hours:g} h" if output.horizon_hours else ""
    return paragraph(
        "About this number",
        f"the chance of {output.label}{within}, against {wording.percent(output.base_rate)} "
        f"on average. {wording.provenance(risk.bundle)}",
    )
