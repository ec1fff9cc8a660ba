"""Liveness, readiness, metrics and the description of the interface."""

from hmac import compare_digest
from http import HTTPStatus

from flask import Blueprint, Response, request
from prometheus_client import CONTENT_TYPE_LATEST

from cdshooks.addresses import is_loopback
from cdshooks.protocol.errors import RefusedError
from cdshooks.server.replies import json_reply, unavailable
from cdshooks.server.routes.openapi import Health, openapi_document
from cdshooks.server.runtime import runtime
from cdshooks.store import StoreError

_SET_BY_PROXIES = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-Ip", "Via")

blueprint = Blueprint("operations", __name__)


@blueprint.get("/healthz")
def liveness() -> Response:
    return json_reply(Health("alive"))


@blueprint.get("/readyz")
def readiness() -> Response:
    """One EHR's key server is left out: its outage must not take the server from the others."""
    try:
        runtime().store.check_writable()
    except StoreError as error:
        raise unavailable(f"The store cannot be written: {error}") from None
    return json_reply(Health("ready"))


@blueprint.get("/metrics")
def metrics() -> Response:
    if token := runtime().settings.server.metrics_token:
        given = request.headers.get("Authorization", "")
        allowed = compare_digest(given.encode(), f"Bearer {token.get_secret_value()}".encode())
    else:
        proxied = any(name in request.headers for name in _SET_BY_PROXIES)
        allowed = is_loopback(request.remote_addr or "") and not proxied
    if not allowed:
        message = "Send server.metrics_token as a bearer token"
        raise RefusedError(HTTPStatus.UNAUTHORIZED, "login", message)
    return Response(runtime().metrics.exposition(), content_type=CONTENT_TYPE_LATEST)


@blueprint.get("/openapi.json")
def openapi() -> Response:
    parts = runtime()
    return json_reply(openapi_document(parts.settings.server.base_url, parts.advisor.discovery))
