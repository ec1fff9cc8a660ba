"""Storing what clinicians did with cards."""

import logging
from collections.abc import Sequence

from cdshooks.protocol.feedback import FeedbackItem
from cdshooks.server.alerts.dismissals import dismissal_of
from cdshooks.server.ehrs import Ehr
from cdshooks.server.replies import unavailable
from cdshooks.server.runtime import Runtime
from cdshooks.store import StoreError
from cdshooks.store.records import FeedbackRecord, call_id_of, digest

log = logging.getLogger(__name__)


def take_feedback(parts: Runtime, ehr: Ehr, items: Sequence[FeedbackItem], now: float) -> None:
    """Returns only when all of it is on disk. An unknown card is stored and dismisses nothing."""
    records = [_record(item, ehr, now) for item in items]
    overridden = [record for record in records if record.outcome == "overridden"]
    try:
        ids = {call_id_of(record.card) for record in overridden}
        calls = parts.store.find_calls(ehr.name, ids)
        shown = {c.uuid: (call, c) for call in calls for c in call.cards if not c.withheld}
        dismissals = [
            dismissal_of(*shown[record.card], min(record.time, now), parts.settings.alerts)
            for record in overridden
            if record.card in shown
        ]
        parts.store.add_feedback(records, dismissals)
    except StoreError as error:
        parts.metrics.store_errors.labels("feedback").inc()
        log.error("Feedback cannot be stored: %s", error)
        raise unavailable("The feedback was not stored. Send it again.") from None
    for record in records:
        parts.metrics.feedback.labels(ehr.name, record.outcome).inc()


def _record(item: FeedbackItem, ehr: Ehr, now: float) -> FeedbackRecord:
    card = item.card.lower().replace("\0", "")
    time = item.outcome_timestamp.timestamp()
    suggestions = sorted({accepted.id.lower() for accepted in item.accepted_suggestions or ()})
    reason, comment = item.reason.coding(), item.reason.user_comment
    return FeedbackRecord(
        id=digest(ehr.name, card, item.outcome, time, suggestions, reason.code, comment),
        received=now,
        time=time,
        ehr=ehr.name,
        card=card,
        outcome=item.outcome,
        suggestions=suggestions,
        reason_system=reason.system,
        reason_code=reason.code,
        reason_display=reason.display,
        comment=comment,
    )
