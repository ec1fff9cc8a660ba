"""The card on the level of care: ICU or ward, and whether a bed being ordered fits."""

from cdshooks.cards import wording
from cdshooks.cards.card import card, paragraph
from cdshooks.cards.orders import ICU_BED, BedOrder, OrderPad
from cdshooks.protocol.response import Action, Card, Suggestion
from fhir_mapping.chart import Setting
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.risks import Risk, Zone
from wardlight_models.assessment.routing import Route
from wardlight_models.assessment.urgency import Urgency


def triage_card(assessment: Assessment, bed: BedOrder | None, pad: OrderPad) -> Card | None:
    risk, level = assessment.triage, bed.level if bed else None
    doubt = _doubt_about_a_ward(assessment) if level is Setting.WARD else None
    estimate = _estimate(risk) if risk else None
    urgency, suggestions = risk.urgency if risk else Urgency.INFO, []
    if bed and doubt:
        urgency = max(Urgency.WARNING, assessment.floor)
        parts = [f"Consider the ICU, not a ward bed: {doubt}", estimate]
        suggestions = _swap(bed, pad) if assessment.facts.is_adult else []
    elif not risk:
        return None
    elif level is Setting.ICU:
        # The clinician has seen the patient; only a locally validated model may ask again.
        may_ask = risk.zone is Zone.GREEN and risk.bundle.manifest.validation
        urgency, parts = Urgency.INFO, [estimate, "would a ward bed do?" if may_ask else None]
    else:
        parts = [estimate]
    blocks = [
        paragraph("Limits of care", wording.limits_of_care(assessment.facts)),
        _meaning(risk, assessment) if risk else None,
        paragraph("Gaps", " ".join(wording.gaps(assessment))) if bed else None,
    ]
    topic = "WardBed" if doubt else "Triage"
    return card(topic, urgency, "; ".join(filter(None, parts)), blocks, suggestions)


def _doubt_about_a_ward(assessment: Assessment) -> str | None:
    facts, bedside, risk = assessment.facts, assessment.bedside, assessment.triage
    if facts.ventilated or facts.on_vasoactive:
        return "on organ support"
    if bedside and bedside.urgency is Urgency.CRITICAL:
        return wording.score_phrase(bedside)
    if assessment.floor is Urgency.CRITICAL:
        return "extreme vital signs"
    return "high triage risk" if risk and risk.zone is Zone.RED else None


def _estimate(risk: Risk) -> str:
    is_adult_triage = risk.bundle.manifest.role == "triage"
    chance = f"ICU rather than ward if admitted: {wording.percent(risk.probability)}"
    return f"{chance if is_adult_triage else wording.risk_phrase(risk)} ({risk.zone} zone)"


def _meaning(risk: Risk, assessment: Assessment) -> str | None:
    is_off_label = assessment.route is Route.WARD
    return paragraph(
        "About this number",
        f"the chance of {risk.output.label}, against a base rate of "
        f"{wording.percent(risk.output.base_rate)}. Green is the lowest zone and red the highest; "
        f"a raised bedside score is never green. {wording.provenance(risk.bundle)}"
        + (" It was not trained on ward patients." if is_off_label else ""),
    )


def _swap(bed: BedOrder, pad: OrderPad) -> list[Suggestion]:
    """Two suggestions, because Epic takes one action in each."""
    suggestions = [pad.suggest(ICU_BED, "Draft an ICU admission", "Draft an ICU admission")]
    if bed.reference:
        label = "Remove the ward order"
        remove = Action(type="delete", description=label, resource_id=bed.reference)
        suggestions.append(Suggestion(label=label, actions=[remove]))
    return suggestions
