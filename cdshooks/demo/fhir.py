"""A small read-only FHIR R4 server that holds the fixture patients.

It is open, as the CDS Hooks Sandbox needs; a token, when one is sent, is checked.
"""

import time
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from flask import Blueprint, Response, g, request, url_for

from cdshooks.app.sealing import unseal
from cdshooks.demo import SANDBOX
from cdshooks.demo.authorization import AccessToken
from cdshooks.demo.patients import changed, named, parse_changes
from cdshooks.kit.records import resources_of
from cdshooks.kit.scenario import ID_PREFIX, Scenario, builtin
from cdshooks.kit.search import included, read, search
from cdshooks.protocol.errors import RefusedError
from cdshooks.server.replies import json_reply
from fhir_mapping.errors import InputError
from fhir_mapping.writing import Resource
from fhir_mapping.writing.bundles import reference, searchset

_PAGE_SIZE = 200
_TYPES = (
    *("AllergyIntolerance", "Condition", "Consent", "DocumentReference", "Encounter", "Flag"),
    *("Location", "Medication", "MedicationAdministration", "MedicationRequest", "Observation"),
    *("Patient", "Procedure", "ServiceRequest"),
)
_CORS = {
    "Access-Control-Allow-Origin": SANDBOX,
    "Access-Control-Allow-Methods": "GET, POST, OPTIONS",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Cache-Control, Prefer",
    "Access-Control-Allow-Private-Network": "true",
}

blueprint = Blueprint("fhir", __name__)


def base_url(changes: str = "") -> str:
    return request.host_url + (f"demo/what-if/{changes}/fhir" if changes else "demo/fhir")


@blueprint.url_value_preprocessor
def _take_changes(_endpoint: str | None, values: dict[str, Any] | None) -> None:
    g.changes = (values or {}).pop("changes", "")


@blueprint.after_request
def _allow_the_sandbox(reply: Response) -> Response:
    reply.headers.update(_CORS)
    return reply


@blueprint.get("/metadata")
def capabilities() -> Response:
    interactions = [{"code": "read"}, {"code": "search-type"}]
    resources = [{"type": kind, "interaction": interactions} for kind in _TYPES]
    return _reply(
        {
            "resourceType": "CapabilityStatement",
            "status": "active",
            "date": time.strftime("%Y-%m-%d", time.gmtime()),
            "kind": "instance",
            "implementation": {"description": "Wardlight's demo", "url": base_url(g.changes)},
            "fhirVersion": "4.0.1",
            "format": ["json"],
            "rest": [{"mode": "server", "resource": resources}],
        }
    )


@blueprint.get("/.well-known/smart-configuration")
def smart_configuration() -> Response:
    return json_reply(
        {
            "authorization_endpoint": url_for("authorization.authorize", _external=True),
            "token_endpoint": url_for("authorization.token", _external=True),
            "grant_types_supported": ["authorization_code"],
            "code_challenge_methods_supported": ["S256"],
            "capabilities": ["launch-ehr", "client-public", "context-ehr-patient", "permission-v2"],
        }
    )


@blueprint.post("/_services/smart/Launch")
def new_launch() -> Response:
    """The Sandbox's own way to start a launch. Here a launch's id is simply its patient's."""
    match request.get_json(force=True, silent=True):
        case {"parameters": {"patient": str(patient)}}:
            return json_reply({"launch_id": named(patient).patient_id})
    raise RefusedError(HTTPStatus.BAD_REQUEST, "required", "parameters.patient is missing")


@blueprint.get("/<kind>/<resource_id>")
def read_one(kind: str, resource_id: str) -> Response:
    # An id is its patient's, or that and a number.
    owners = (resource_id, resource_id.rpartition("-")[0])
    owner = next((one for one in owners if one.removeprefix(ID_PREFIX) in builtin()), None)
    if resource := read(_resources(kind, owner), f"{kind}/{resource_id}"):
        return _reply(resource)
    raise RefusedError(HTTPStatus.NOT_FOUND, "not-found", "No such resource")


@blueprint.get("/<kind>")
@blueprint.post("/<kind>/_search")
def search_type(kind: str) -> Response:
    asked = [
        (key, value)
        for key, values in request.values.lists()
        for value in values
        if key != "_offset"
    ]
    patient = request.values.get("patient") or request.values.get("subject")
    resources = _resources(kind, patient and patient.removeprefix("Patient/"))
    try:
        matches = search(resources, kind, asked)
    except InputError as error:
        raise RefusedError(HTTPStatus.BAD_REQUEST, "invalid", str(error)) from None
    first = max(request.values.get("_offset", 0, int), 0)
    last = first + min(max(request.values.get("_count", _PAGE_SIZE, int), 1), _PAGE_SIZE)
    page = matches[first:last]
    bundle: Resource = searchset(page, included(resources, page, asked)) | {"total": len(matches)}
    base = base_url(g.changes)
    for entry in bundle.get("entry", ()):
        entry["fullUrl"] = f"{base}/{reference(entry['resource'])}"
    pages = {"self": first} | ({"next": last} if last < len(matches) else {})
    bundle["link"] = [
        {"relation": relation, "url": f"{base}/{kind}?{urlencode([*asked, ('_offset', offset)])}"}
        for relation, offset in pages.items()
    ]
    return _reply(bundle)


def _resources(kind: str, patient: str | None) -> list[Resource]:
    """The record of the patient asked for or, with none, of every patient that the caller sees."""
    if kind not in _TYPES:
        raise RefusedError(HTTPStatus.NOT_FOUND, "not-supported", "No such type of resource")
    scenarios = [each for each in _visible() if patient in (None, each.patient_id)]
    if patient and any(kind in scenario.awkward.refused for scenario in scenarios):
        raise RefusedError(HTTPStatus.FORBIDDEN, "forbidden", f"No access to {kind}")
    changes, now = parse_changes(g.changes), time.time()
    records = (resources_of(changed(scenario, changes), now) for scenario in scenarios)
    return list({reference(one): one for record in records for one in record}.values())


def _visible() -> list[Scenario]:
    if not request.authorization:
        return list(builtin().values())
    if token := unseal(AccessToken, request.authorization.token or ""):
        return [named(token.patient)]
    raise RefusedError(HTTPStatus.UNAUTHORIZED, "login", "The token has expired or is not ours")


def _reply(resource: Resource) -> Response:
    reply = json_reply(resource)
    reply.content_type = "application/fhir+json"
    return reply
