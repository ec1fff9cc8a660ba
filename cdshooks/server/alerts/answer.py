"""One hook call: ask the advisor, hold back what should not be shown, and record it all."""

import logging
import re
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version

from cdshooks.advisor import Advice
from cdshooks.protocol.errors import RefusedError
from cdshooks.protocol.request import HookCall
from cdshooks.protocol.response import Card
from cdshooks.server.alerts.dismissals import URGENCY, covers, viewer_of
from cdshooks.server.ehrs import Ehr
from cdshooks.server.runtime import Runtime
from cdshooks.store import StoreError
from cdshooks.store.records import CallRecord, CardRecord, Dismissal, Severity, card_uuid, digest
from cdshooks.turns import end_turn
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.summary import summarise

_VERSION = version("wardlight")
_ABOUT_A_DRAFT = "Caution"
_HOW_LONG_AGO = re.compile(r"just now|\d+ (min|h|days) ago")

log = logging.getLogger(__name__)


def answer(parts: Runtime, ehr: Ehr, call: HookCall, call_id: str, now: float) -> list[Card]:
    record = CallRecord(
        id=call_id,
        time=now,
        ehr=ehr.name,
        hook=call.hook,
        hook_instance=call.hook_instance,
        user_id=call.user_id,
        patient_id=call.patient_id,
        encounter_id=call.encounter_id,
        shadow=ehr.shadow or parts.settings.alerts.shadow,
        version=_VERSION,
    )
    try:
        advice = parts.advisor.advise(call, ehr.site, now)
        end_turn()  # what is left is mostly the store's work
        return _shown(parts, advice, record)
    except RefusedError as refusal:
        record.status = refusal.status.value
        raise
    except Exception:
        record.status = HTTPStatus.INTERNAL_SERVER_ERROR.value
        raise
    finally:
        parts.audit.record(record)


def _shown(parts: Runtime, advice: Advice, record: CallRecord) -> list[Card]:
    """Completes `record` as it goes."""
    if advice.assessment:
        record.severity = _severity(advice.assessment)
        record.assessment = summarise(advice.assessment)
    dismissals = _dismissals(parts, record) if advice.cards else []
    shown = []
    for position, card in enumerate(advice.cards):
        card.uuid = card_uuid(record.id, position)
        raised = _card_record(card)
        if URGENCY[card.indicator] < URGENCY[parts.settings.alerts.lowest_urgency]:
            raised.withheld = "low_urgency"
        elif record.shadow:
            raised.withheld = "shadow"
        elif any(covers(dismissal, raised, record.severity) for dismissal in dismissals):
            raised.withheld = "dismissed"
        else:
            shown.append(card)
        record.cards.append(raised)
        parts.metrics.cards.labels(record.ehr, card.indicator, raised.withheld or "shown").inc()
    return shown


def _dismissals(parts: Runtime, record: CallRecord) -> Sequence[Dismissal]:
    try:
        return parts.store.find_dismissals(viewer_of(record), record.time)
    except StoreError as error:
        parts.metrics.store_errors.labels("dismissals").inc()
        log.error("Dismissals cannot be read, so every card is shown: %s", error)
        return ()


def _severity(assessment: Assessment) -> Severity:
    urgency = assessment.urgency.value
    if bedside := assessment.bedside:
        return Severity(urgency, bedside.name, bedside.total, frozenset(bedside.extreme_parts))
    return Severity(
        urgency, "none", 0, frozenset(each.concept.name for each in assessment.extremes)
    )


def _card_record(card: Card) -> CardRecord:
    subject = card.source.topic.code.removesuffix(card.indicator.title())
    # Dismissing a caution must not hide one about another drug, or a new one about the same.
    is_particular = subject == _ABOUT_A_DRAFT
    return CardRecord(
        uuid=card.uuid,
        subject=subject,
        indicator=card.indicator,
        summary=card.summary,
        particulars=digest(_HOW_LONG_AGO.sub("", card.detail or "")) if is_particular else "",
        detail=card.detail,
        suggestions={suggestion.uuid: suggestion.label for suggestion in card.suggestions},
    )
