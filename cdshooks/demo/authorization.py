"""The EHR's half of a SMART launch. It asks nobody to log in, since its patients are synthetic."""

import time
from http import HTTPStatus
from urllib.parse import urlencode

from flask import Blueprint, redirect, request
from werkzeug import Response

from cdshooks.app.sealing import Sealed, seal, unseal
from cdshooks.app.smart import challenge_of, redirect_uri
from cdshooks.demo.patients import named
from cdshooks.protocol.errors import RefusedError
from cdshooks.server.replies import json_reply

CLIENT_ID = "wardlight-demo"

_CODE_SECONDS = 60
_TOKEN_SECONDS = 3600

blueprint = Blueprint("authorization", __name__, url_prefix="/demo/auth")


class _Code(Sealed, frozen=True):
    patient: str
    challenge: str
    scope: str


class AccessToken(Sealed, frozen=True):
    patient: str


@blueprint.get("/authorize")
def authorize() -> Response:
    asked = request.args
    fixed = {
        "response_type": "code",
        "client_id": CLIENT_ID,
        "redirect_uri": redirect_uri(),
        "code_challenge_method": "S256",
    }
    for name in (*fixed, "launch", "state", "aud", "scope", "code_challenge"):
        if not asked.get(name) or asked[name] != fixed.get(name, asked[name]):
            message = f"{name} must be {fixed.get(name, 'given')}"
            raise RefusedError(HTTPStatus.BAD_REQUEST, "invalid", message)
    patient, expires = named(asked["launch"]).patient_id, time.time() + _CODE_SECONDS
    code = seal(_Code(patient, asked["code_challenge"], asked["scope"], expires=expires))
    return redirect(f"{redirect_uri()}?{urlencode({'code': code, 'state': asked['state']})}")


@blueprint.post("/token")
def token() -> Response:
    code = unseal(_Code, request.form.get("code", ""))
    if not code or challenge_of(request.form.get("code_verifier", "")) != code.challenge:
        return json_reply({"error": "invalid_grant"}, HTTPStatus.BAD_REQUEST)
    access = seal(AccessToken(code.patient, expires=time.time() + _TOKEN_SECONDS))
    grant = {"access_token": access, "token_type": "Bearer", "expires_in": _TOKEN_SECONDS}
    return json_reply(grant | {"scope": code.scope, "patient": code.patient})
