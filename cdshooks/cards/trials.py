"""What a person who is trying Wardlight out is told where a clinician would be spared it."""

from cdshooks.cards import wording
from cdshooks.cards.card import card, paragraph
from cdshooks.protocol.response import Card
from fhir_mapping.client.server import FetchError, FhirServer
from fhir_mapping.reading import resources as fhir
from fhir_mapping.reading.times import timestamp
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.routing import Route
from wardlight_models.assessment.urgency import Urgency

_TRY_LATEST = (
    "for an old or outpatient chart, restart with `wardlight demo --at latest`, which assesses "
    "it at its last vital signs"
)
_TRY_ANOTHER = "pick another patient, such as one of the demo's own"
_OUT_OF_DATE = (Route.DISCHARGED, Route.OUTPATIENT, Route.DEAD, Route.AGE_UNKNOWN)


def what_to_try(assessment: Assessment, *, at_latest: bool) -> str | None:
    is_old = assessment.route in _OUT_OF_DATE or not assessment.can_estimate
    return paragraph("Try", _TRY_LATEST if is_old and not at_latest else _TRY_ANOTHER)


def replay_note(assessment: Assessment) -> str | None:
    trial = (
        " This outpatient was scored as if on a ward, as a trial." if assessment.is_trial else ""
    )
    when = timestamp(assessment.facts.as_of)
    return paragraph("Replay", f"assessed as of {when}, the end of the record, not now.{trial}")


def wrong_version_card(server: FhirServer) -> Card | None:
    try:
        statement = server.get("metadata")
    except FetchError:
        return None
    version = statement.fhir_version if isinstance(statement, fhir.CapabilityStatement) else None
    if not version or version.startswith("4."):
        return None
    summary = f"No estimate: the FHIR server speaks version {wording.quoted(version)}, not R4"
    advice = paragraph("Try", "point the client at an R4 server, such as the demo's own")
    return card("Unavailable", Urgency.INFO, summary, [advice])


def forbidden_server_card() -> Card:
    advice = paragraph(
        "Try", "restart with `wardlight demo --allow-fhir URL`, or prefetch the chart"
    )
    summary = "No estimate: the demo does not fetch from this FHIR server"
    return card("Unavailable", Urgency.INFO, summary, [advice])
