"""Results as FHIR RiskAssessments, and their storing on a server."""

from collections.abc import Iterator
from http import HTTPStatus
from uuid import NAMESPACE_URL, uuid5

import msgspec

from cdshooks.cards import wording
from cdshooks.cards.status import headline
from fhir_mapping.bulk.access import Access
from fhir_mapping.chart import HOUR, Source
from fhir_mapping.client.server import FetchError
from fhir_mapping.reading.times import timestamp
from fhir_mapping.state import innermost_last
from fhir_mapping.writing import Resource
from wardlight_models.assessment import Assessment
from wardlight_models.assessment.risks import Risk, drivers
from wardlight_models.assessment.routing import UNASSESSED

_JSON = {"Content-Type": "application/fhir+json", "Prefer": "return=minimal"}
_STORED = (HTTPStatus.OK, HTTPStatus.CREATED, HTTPStatus.NO_CONTENT)


def risk_assessments(assessment: Assessment) -> Iterator[Resource]:
    """One for a patient and clock hour, so that a second run in that hour replaces the first.

    Where there is no estimate it says why, so that an older one is not taken for the present.
    """
    facts, chart = assessment.facts, assessment.facts.chart
    if assessment.route in UNASSESSED or not chart.has_all_of(Source.PATIENT):
        return
    name = f"wardlight:{chart.patient.id}:{int(facts.as_of // HOUR)}"
    risks = assessment.risks.values()
    visits = [e for e in innermost_last(chart) if e.start <= facts.as_of <= e.end]
    versions = (f"{r.bundle.manifest.name} {r.bundle.manifest.version}" for r in risks)
    notes = [f"{headline(assessment)}.", *wording.gaps(assessment)]
    resource = {
        "resourceType": "RiskAssessment",
        "id": str(uuid5(NAMESPACE_URL, name)),
        "status": "final",
        "method": {"text": ", ".join(["Wardlight", *versions])},
        "subject": {"reference": f"Patient/{chart.patient.id}"},
        "encounter": visits and {"reference": f"Encounter/{visits[-1].id}"},
        "occurrenceDateTime": timestamp(facts.as_of),
        "prediction": [_prediction(risk, assessment) for risk in risks],
        "note": [{"text": " ".join(notes)}],
    }
    yield {key: value for key, value in resource.items() if value}


def _prediction(risk: Risk, assessment: Assessment) -> Resource:
    facts, output = assessment.facts, risk.output
    raising = "; ".join(wording.driver_text(driver, facts) for driver in drivers(risk, facts))
    prediction: Resource = {
        "outcome": {"text": wording.sentence(output.label)},
        # R4 defines this as a percentage, though its own examples read like fractions.
        "probabilityDecimal": round(100 * risk.probability, 3),
        "rationale": f"The probability is in percent. {f'Raised by: {raising}. ' * bool(raising)}"
        + wording.provenance(risk.bundle),
    }
    if output.horizon_hours:
        end = facts.as_of + output.horizon_hours * HOUR
        prediction["whenPeriod"] = {"start": timestamp(facts.as_of), "end": timestamp(end)}
    return prediction


def store(access: Access, resource: Resource) -> None:
    body = msgspec.json.encode(resource)
    status = access.server().send("PUT", f"RiskAssessment/{resource['id']}", _JSON, body).status
    if status not in _STORED:
        raise FetchError(f"answered HTTP {status} when given a RiskAssessment", status)
