"""Discovery, the hooks and their feedback."""

import time
from http import HTTPStatus

from flask import Blueprint, Response, g, request

from cdshooks.protocol.errors import RefusedError
from cdshooks.protocol.feedback import decode_feedback
from cdshooks.protocol.request import decode_call
from cdshooks.protocol.response import Cards, Service
from cdshooks.server.alerts.answer import answer
from cdshooks.server.alerts.feedback import take_feedback
from cdshooks.server.body import read_body
from cdshooks.server.ehrs import discovery_for
from cdshooks.server.replies import json_reply
from cdshooks.server.routes.openapi import Received
from cdshooks.server.runtime import Runtime, runtime
from cdshooks.turns import turn

_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, OPTIONS",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Content-Encoding",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "600",
}

blueprint = Blueprint("services", __name__, url_prefix="/cds-services")


@blueprint.get("")
def discover() -> Response:
    parts = runtime()
    g.ehr = parts.gate.admit(request)
    return json_reply(discovery_for(parts.advisor, g.ehr.site))


@blueprint.post("/<service_id>")
def call(service_id: str) -> Response:
    parts = runtime()
    service = _admit(parts, service_id)
    body = read_body(request.environ, parts.settings.limits)
    with turn():
        decoded = decode_call(body, service.hook)
        cards = answer(parts, g.ehr, decoded, g.request_id, time.time())
    reply = json_reply(Cards(cards=cards))
    # Freeing a large chart takes a tenth of the call, so it waits until the cards have left.
    reply.call_on_close(decoded.prefetch.clear)
    return reply


@blueprint.post("/<service_id>/feedback")
def feedback(service_id: str) -> Response:
    parts = runtime()
    _admit(parts, service_id)
    items = decode_feedback(read_body(request.environ, parts.settings.limits))
    take_feedback(parts, g.ehr, items, time.time())
    return json_reply(Received())


def _admit(parts: Runtime, service_id: str) -> Service:
    g.ehr = parts.gate.admit(request)
    services = parts.advisor.discovery.services
    for service in services:
        if service.id == service_id:
            g.route = request.path
            return service
    message = f"No such service. There are: {', '.join(service.id for service in services)}"
    raise RefusedError(HTTPStatus.NOT_FOUND, "not-found", message)


@blueprint.after_request
def allow_listed_origins(reply: Response) -> Response:
    reply.headers.add("Vary", "Origin")
    if origin := request.environ.get("HTTP_ORIGIN"):
        # Until the caller is known, as in a preflight or a 401, any EHR's origin will do.
        ehrs = [g.ehr] if "ehr" in g else runtime().ehrs.values()
        if any(origin in ehr.origins for ehr in ehrs):
            reply.headers["Access-Control-Allow-Origin"] = origin
            reply.headers["Access-Control-Expose-Headers"] = "X-Request-Id"
            if request.method == "OPTIONS":
                reply.headers.update(_PREFLIGHT)
    return reply
