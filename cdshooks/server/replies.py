"""JSON replies, and every error as an OperationOutcome."""

import logging
from http import HTTPStatus
from typing import Literal

import msgspec
from flask import Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from cdshooks.protocol.errors import RefusedError

_ISSUE_TYPES = {404: "not-found", 405: "not-supported"}
_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "5"},
}

log = logging.getLogger(__name__)


class Issue(msgspec.Struct):
    severity: Literal["error"]
    code: str
    diagnostics: str


class OperationOutcome(msgspec.Struct, tag=True, tag_field="resourceType"):
    issue: list[Issue]


def json_reply(body: object, status: int = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(body), status, content_type="application/json")


def unavailable(message: str) -> RefusedError:
    return RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, "transient", message)


def error_reply(error: Exception) -> Response:
    refusal = error if isinstance(error, RefusedError) else _as_refusal(error)
    outcome = OperationOutcome([Issue("error", refusal.code, str(refusal))])
    reply = json_reply(outcome, refusal.status)
    reply.headers.update(_HEADERS.get(refusal.status, {}))
    if isinstance(error, MethodNotAllowed):
        reply.allow.update(error.valid_methods or ())
    return reply


def _as_refusal(error: Exception) -> RefusedError:
    if isinstance(error, HTTPException) and error.code:
        code = _ISSUE_TYPES.get(error.code, "invalid")
        return RefusedError(HTTPStatus(error.code), code, error.description or error.name)
    log.error("Unexpected error", exc_info=error)
    message = "Wardlight failed. Its log holds the cause under this reply's X-Request-Id."
    return RefusedError(HTTPStatus.INTERNAL_SERVER_ERROR, "exception", message)
