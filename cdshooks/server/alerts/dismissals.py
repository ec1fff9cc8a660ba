"""A dismissed card stays away from that clinician for a while, unless the patient gets worse."""

from cdshooks.cards.card import INDICATORS
from cdshooks.settings import Alerts
from cdshooks.store.records import CallRecord, CardRecord, Dismissal, Severity, digest

URGENCY = {indicator: rank for rank, indicator in enumerate(INDICATORS)}
_WORSE_BY_POINTS = 2


def viewer_of(call: CallRecord) -> str:
    return digest(call.ehr, call.user_id, call.patient_id)


def dismissal_of(call: CallRecord, card: CardRecord, when: float, alerts: Alerts) -> Dismissal:
    minutes = alerts.dismiss_minutes
    if card.indicator == "critical":
        minutes = min(minutes, alerts.dismiss_critical_minutes)
    return Dismissal(
        card=card.uuid,
        viewer=viewer_of(call),
        subject=card.subject + card.particulars,
        indicator=card.indicator,
        severity=call.severity,
        # Not before the card was raised, whatever the EHR's clock says.
        expires=max(when, call.time) + minutes * 60,
    )


def covers(dismissal: Dismissal, card: CardRecord, severity: Severity | None) -> bool:
    return (
        dismissal.subject == card.subject + card.particulars
        and URGENCY[card.indicator] <= URGENCY[dismissal.indicator]
        and not _is_worse(severity, dismissal.severity)
    )


def _is_worse(now: Severity | None, then: Severity | None) -> bool:
    if now is None or then is None or now.scale != then.scale:
        return now != then  # nothing shows that it is no worse
    return (
        now.urgency > then.urgency
        or now.total >= then.total + _WORSE_BY_POINTS
        or bool(now.extremes - then.extremes)
    )
