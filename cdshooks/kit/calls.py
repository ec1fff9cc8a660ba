"""A scenario as the hook call that an EHR would make."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl
from uuid import uuid4

from cdshooks.kit.records import resources_of
from cdshooks.kit.scenario import Scenario
from cdshooks.kit.search import included, read, search
from fhir_mapping.vocabulary.concepts import TREATMENTS
from fhir_mapping.writing import Resource, Style
from fhir_mapping.writing.bundles import reference, searchset
from fhir_mapping.writing.elements import present, term
from fhir_mapping.writing.treatments import prescription

CLINICIAN = "Practitioner/synthetic-clinician"

_SERVICE_ORDERS = {
    "ward admission": term("bed", "ward") | {"text": "Admission to ward"},
    "icu admission": term("bed", "icu") | {"text": "Admission to intensive care unit"},
} | {kind.replace("_", " "): term("procedure", kind) for kind in TREATMENTS}


def hook_request(
    scenario: Scenario,
    templates: Mapping[str, str],
    now: float,
    *,
    hook: str = "patient-view",
    draft: str | None = None,
    style: Style | None = None,
    user: str = CLINICIAN,
) -> Resource:
    """A call with every prefetch template filled in full, so that it needs no FHIR server.

    An order hook carries `draft`; by default, the first one that the scenario expects cards for.
    """
    resources = resources_of(scenario, now, style)
    context: Resource = {"userId": user, "patientId": scenario.patient_id}
    if scenario.setting != "unknown":
        context["encounterId"] = scenario.patient_id
    answers = {
        key: _answer(scenario, resources, query)
        for key, template in templates.items()
        if "{{" not in (query := _filled(template, context))
    }
    if hook != "patient-view":
        expected = (expectation.draft for expectation in scenario.expect if expectation.draft)
        orders = _draft(
            scenario, draft or next(expected, "ward admission"), style or scenario.style
        )
        entries = [{"resource": order} for order in orders]
        context["draftOrders"] = {"resourceType": "Bundle", "type": "collection", "entry": entries}
        if hook == "order-select":
            context["selections"] = [reference(orders[0])]
    return present(hook=hook, hookInstance=str(uuid4()), context=context, prefetch=answers)


def fhir_access(url: str, token: str | None = None) -> Resource:
    """The part of a call that lets the service read a FHIR server."""
    grant = {"access_token": token, "token_type": "Bearer", "expires_in": 300}
    grant |= {"scope": "user/*.read", "subject": "wardlight"}
    return present(fhirServer=url, fhirAuthorization=token and grant)


def refusal(kind: str) -> Resource:
    issue = {"severity": "error", "code": "forbidden", "diagnostics": f"No access to {kind}."}
    return {"resourceType": "OperationOutcome", "issue": [issue]}


def _filled(template: str, context: Mapping[str, str]) -> str:
    return re.sub(r"\{\{context\.(\w+)}}", lambda token: context.get(token[1], token[0]), template)


def _answer(scenario: Scenario, resources: list[Resource], query: str) -> Resource | None:
    path, _, arguments = query.partition("?")
    if (kind := path.partition("/")[0]) in scenario.awkward.refused:
        return refusal(kind)
    if path != kind:
        return read(resources, path)
    parameters = parse_qsl(arguments)
    matches = search(resources, kind, parameters)
    return searchset(matches, included(resources, matches, parameters))


def _draft(scenario: Scenario, name: str, style: Style) -> list[Resource]:
    """The order first. Whatever is not a known service is taken for a drug's name."""
    order = {"id": "draft-1", "status": "draft", "intent": "order"}
    draft: Resource = order | {"subject": {"reference": f"Patient/{scenario.patient_id}"}}
    if code := _SERVICE_ORDERS.get(name.lower()):
        return [{"resourceType": "ServiceRequest", **draft, "code": code}]
    elements, medications = prescription(name, style)
    return [{"resourceType": "MedicationRequest", **draft, **elements}, *medications]
