"""Which cards a hook gets: at most three, the most urgent first."""

from cdshooks.cards.card import INDICATORS
from cdshooks.cards.orders import Drafts, OrderPad
from cdshooks.cards.status import status_card
from cdshooks.cards.treatments import draft_card, treatment_card
from cdshooks.cards.triage import triage_card
from cdshooks.protocol.response import Card
from fhir_mapping.chart import Source
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.routing import Route
from wardlight_models.assessment.urgency import Urgency

MOST_CARDS = 3


def is_silent(assessment: Assessment) -> bool:
    """Whether this is a patient about whom an EHR is shown nothing at all."""
    if assessment.route is Route.OUTPATIENT:
        return assessment.urgency is Urgency.INFO
    return assessment.route in (Route.DEAD, Route.DISCHARGED)


def cards_for(assessment: Assessment, pad: OrderPad, drafts: Drafts | None = None) -> list[Card]:
    """`drafts` is None when a chart is opened."""
    if is_silent(assessment):
        return []
    cards = _on_ordering(assessment, pad, drafts) if drafts else _on_viewing(assessment, pad)
    ranked = sorted(filter(None, cards), key=lambda card: -INDICATORS.index(card.indicator))
    return ranked[:MOST_CARDS]


def _on_viewing(assessment: Assessment, pad: OrderPad) -> list[Card | None]:
    # A child's triage estimate is their main risk, and so is on the status card already.
    triage = triage_card(assessment, None, pad) if assessment.facts.is_adult else None
    return [status_card(assessment), triage, treatment_card(assessment, (), pad)]


def _on_ordering(assessment: Assessment, pad: OrderPad, drafts: Drafts) -> list[Card | None]:
    cautions = draft_card(assessment, drafts.selected)
    if assessment.route is Route.COMFORT_CARE:
        is_grave = cautions and cautions.indicator != "info"
        return [cautions if is_grave else None, status_card(assessment)]
    triage = triage_card(assessment, drafts.bed, pad) if drafts.bed else None
    has_news = (
        assessment.urgency > Urgency.INFO
        or not assessment.facts.chart.has_all_of(Source.VITALS)
        or (drafts.bed and not triage)
    )
    status = status_card(assessment) if has_news else None
    treatments = treatment_card(assessment, drafts.kinds, pad)
    is_new = any(o.kind not in drafts.kinds and not o.is_under_way for o in assessment.options)
    return [cautions, triage, status, treatments if is_new else None]
