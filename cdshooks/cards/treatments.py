"""The cards on treatment: what to consider, and what the chart says about what is drafted."""

import re
from collections.abc import Collection, Sequence

from cdshooks.cards import wording
from cdshooks.cards.card import bullets, card, paragraph
from cdshooks.cards.orders import OrderPad
from cdshooks.protocol.response import Card, Suggestion
from fhir_mapping.chart import Evidence, Source
from fhir_mapping.vocabulary.drugs import Use
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.cautions import Caution, Gravity, allergy_status, cautions_for
from wardlight_models.assessment.facts import Facts
from wardlight_models.assessment.treatments import Option, on_record
from wardlight_models.assessment.urgency import Urgency

MOST_NAMED = 4
_MOST_CAUTIONS = 12
_TIME = re.compile(r",? (just now|\d+ (min|h|days) ago)")
_CHECKED_AGAINST = (
    Source.ADMINISTRATIONS,
    Source.PRESCRIPTIONS,
    Source.PROCEDURES,
    Source.CONDITIONS,
    Source.LABS,
    Source.ORDERS,
)


def options_to_show(assessment: Assessment, drafted: Collection[str] = ()) -> list[Option]:
    """A rule is always named. What only a model expects must also be fit to give."""
    options = [
        option
        for option in assessment.options
        if option.kind not in drafted and (option.rule or not option.is_withheld)
    ]
    new = [option for option in options if not option.is_under_way]
    most = max(MOST_NAMED, sum(bool(option.rule) for option in new))
    return new[:most] + [option for option in options if option.is_under_way][:MOST_NAMED]


def treatment_card(assessment: Assessment, drafted: Collection[str], pad: OrderPad) -> Card | None:
    if not (options := options_to_show(assessment, drafted)):
        return None
    facts = assessment.facts
    names = [wording.treatment_name(o.kind) for o in options if not o.is_under_way]
    summary = f"Treatments to consider: {', '.join(names)}"
    by_model = any(option.rule is None for option in options)
    blocks = [
        paragraph("Limits of care", wording.limits_of_care(facts)),
        bullets(None, (_option_line(option, assessment) for option in options)),
        paragraph("Checks", _checks(facts)),
        paragraph(
            "About the percentages",
            "they tell what clinicians did, not what helps. "
            + wording.provenance(assessment.models["treatments"]),
        )
        if by_model
        else None,
    ]
    suggestions = [_suggestion(option, pad) for option in options if option.may_draft]
    if not names:
        summary = "The likely treatments are already given or ordered"
    return card("Treatments", Urgency.INFO, summary, blocks, suggestions)


def _option_line(option: Option, assessment: Assessment) -> str:
    name = wording.sentence(wording.treatment_name(option.kind))
    record = option.on_record and wording.record_text(option.on_record, assessment.facts.as_of)
    if option.is_under_way:
        return f"**{name}**: {record}."
    parts = [f"**{name}**: {wording.option_reason(option, assessment)}."]
    parts += [f"{wording.sentence(record)}."] if record else []
    parts += [f"Caution: {_listed(option.cautions)}."] if option.cautions else []
    parts += [] if option.may_draft else ["No draft is offered."]
    return " ".join(parts)


def _suggestion(option: Option, pad: OrderPad) -> Suggestion:
    label = f"Draft order: {wording.treatment_name(option.kind)}"
    caution = f". Caution: {_listed(option.cautions)}" if option.cautions else ""
    return pad.suggest(option.kind, label, label + caution)


def draft_card(assessment: Assessment, selected: Sequence[Use]) -> Card | None:
    """None where the chart was read and has nothing to say about these drafts."""
    facts = assessment.facts
    found = {use: _against_draft(use, facts) for use in selected}
    found = {use: cautions for use, cautions in found.items() if cautions}
    if not found and (not selected or facts.chart.has_all_of(Source.ALLERGIES)):
        return None
    urgency, summary = (
        Urgency.INFO,
        "Could not read allergies, so this order is not checked for them",
    )
    if found:
        use, (gravest, *_) = max(found.items(), key=lambda item: item[1][0].gravity)
        urgency = Urgency.WARNING if gravest.gravity is Gravity.CONTRAINDICATION else Urgency.INFO
        summary = f"Check the {wording.treatment_name(use.kind)} order: {_brief(gravest)}"
    blocks = [
        paragraph("Limits of care", wording.limits_of_care(facts)),
        bullets(None, (f"**{wording.sentence(u.name)}**: {_listed(c)}." for u, c in found.items())),
        paragraph("Checks", _checks(facts)),
    ]
    return card("Caution", urgency, summary, blocks)


def _against_draft(use: Use, facts: Facts) -> list[Caution]:
    cautions = cautions_for(use.kind, facts, use.name)
    if facts.comfort_care and use.kind in ("invasive_ventilation", "vasoactive"):
        cautions.append(Caution(Gravity.NOTE, "on comfort care"))
    thins_blood = use.kind in ("anticoagulant", "prophylactic_anticoagulant")
    if earlier := on_record("anticoagulant" if thins_blood else use.kind, facts):
        is_doubled = thins_blood and earlier.name != use.name
        is_sure = earlier.evidence is not Evidence.POSSIBLY_GIVEN
        gravity = Gravity.CONTRAINDICATION if is_doubled and is_sure else Gravity.NOTE
        cautions.append(Caution(gravity, wording.record_text(earlier, facts.as_of)))
    return sorted(cautions, key=lambda caution: -caution.gravity)


def _brief(caution: Caution) -> str:
    """Without the time, which would make the same card read differently a minute later."""
    return _TIME.sub("", wording.caution_text(caution))


def _listed(cautions: Sequence[Caution]) -> str:
    return "; ".join(map(wording.caution_text, cautions[:_MOST_CAUTIONS]))


def _checks(facts: Facts) -> str:
    unread = [wording.SOURCES[s] for s in _CHECKED_AGAINST if not facts.chart.has_all_of(s)]
    return allergy_status(facts) + (f" Could not read {wording.listed(unread)}." if unread else "")
