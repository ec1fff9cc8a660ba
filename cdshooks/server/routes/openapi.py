"""The OpenAPI 3.1 document, made from the types that decode and encode the bodies."""

from importlib.metadata import version
from typing import Any, Literal

import msgspec

from cdshooks.protocol.feedback import Feedback
from cdshooks.protocol.request import Request
from cdshooks.protocol.response import Cards, Discovery
from cdshooks.server.replies import OperationOutcome

Json = dict[str, Any]

_SIGNED: Json = {"security": [{"ehr": []}]}
_GATE_ERRORS = {
    401: "The JWT is missing, not valid or used before",
    429: "Too many calls",
    503: "The store or the EHR's key server is not available; try again",
}
_BODY_ERRORS = _GATE_ERRORS | {
    400: "The body is not valid; the outcome names the field",
    408: "The body came too slowly",
    413: "The body is too large",
    415: "The body is compressed other than with gzip",
}
_HOOK_ERRORS = _BODY_ERRORS | {412: "The patient or vital signs are neither sent nor obtainable"}
_SECURITY_SCHEMES = {
    "ehr": {
        "type": "http",
        "scheme": "bearer",
        "bearerFormat": "JWT",
        "description": "Signed by the EHR, good for one call, with the URL called as `aud`.",
    },
    "operator": {"type": "http", "scheme": "bearer", "description": "`server.metrics_token`"},
}


class Health(msgspec.Struct):
    status: Literal["alive", "ready"]


class Received(msgspec.Struct):
    """All of the feedback is stored."""


def openapi_document(base_url: str, discovery: Discovery) -> Json:
    types = (Request[Any], Cards, Discovery, Feedback, Received, Health, OperationOutcome, Json)
    references, schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    content: dict[object, Json] = {
        kind: {"content": {"application/json": {"schema": reference}}}
        for kind, reference in zip(types, references, strict=True)
    }

    def operation(summary: str, takes: object, gives: object, errors: dict[int, str]) -> Json:
        replies = {"200": {"description": "Done"} | content[gives]}
        for status, meaning in sorted(errors.items()):
            replies[str(status)] = {"description": meaning} | content[OperationOutcome]
        body = {"requestBody": {"required": True} | content[takes]} if takes else {}
        return {"summary": summary, "responses": replies} | body

    listing = operation("The services and their prefetch templates", None, Discovery, _GATE_ERRORS)
    paths = {"/cds-services": {"get": listing | _SIGNED}}
    for service in discovery.services:
        call = operation(service.description, Request[Any], Cards, _HOOK_ERRORS)
        feedback = operation("What was done with cards", Feedback, Received, _BODY_ERRORS)
        paths[f"/cds-services/{service.id}"] = {"post": call | _SIGNED}
        paths[f"/cds-services/{service.id}/feedback"] = {"post": feedback | _SIGNED}
    metrics = operation("Prometheus metrics", None, Json, {401: "The token is missing or wrong"})
    metrics["responses"]["200"]["content"] = {"text/plain": {"schema": {"type": "string"}}}
    paths |= {
        "/healthz": {"get": operation("Liveness", None, Health, {})},
        "/readyz": {"get": operation("Readiness", None, Health, {503: "The store is failing"})},
        "/metrics": {"get": metrics | {"security": [{"operator": []}, {}]}},
        "/openapi.json": {"get": operation("This document", None, Json, {})},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Wardlight", "version": version("wardlight"), "summary": "CDS Hooks 2.0"},
        "servers": [{"url": base_url}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": _SECURITY_SCHEMES},
    }
