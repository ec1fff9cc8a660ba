"""The app's half of a SMART EHR launch: https://hl7.org/fhir/smart-app-launch/app-launch.html."""

import hashlib
import secrets
import time
from base64 import urlsafe_b64encode
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote_plus, urlencode

import jwt
import msgspec
import requests
from urllib3.exceptions import HTTPError

from cdshooks.app.sealing import Sealed
from cdshooks.protocol.errors import RefusedError
from cdshooks.server.runtime import runtime
from cdshooks.settings import SmartApp
from cdshooks.settings.values import is_private_in_transit
from fhir_mapping.client.server import is_under

_LOGIN_SECONDS = 600
_LONGEST_SESSION_SECONDS = 3600
_TIMEOUT_SECONDS = 10
_REPLY_LIMIT = 1_000_000

_Reply = TypeVar("_Reply")


class Launch(Sealed, frozen=True):
    """What must be remembered while the browser is away at the EHR's login."""

    issuer: str
    state: str
    verifier: str
    token_endpoint: str


class Session(Sealed, frozen=True):
    issuer: str
    state: str
    access_token: str
    patient: str
    encounter: str | None


class _Configuration(msgspec.Struct):
    authorization_endpoint: str
    token_endpoint: str
    capabilities: list[str] = []


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None
    patient: str | None = None
    encounter: str | None = None
    id_token: str | None = None


def redirect_uri() -> str:
    return f"{runtime().settings.server.base_url}/app/callback"


def challenge_of(verifier: str) -> str:
    return urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


def begin(client: SmartApp, issuer: str, launch_id: str, scopes: str) -> tuple[Launch, str]:
    """A new launch, and the EHR's page to send the browser to."""
    url = f"{issuer}/.well-known/smart-configuration"
    server = _ask(url, _Configuration, "The EHR did not say how to sign in")
    if not all(
        _is_fit(url, issuer) for url in (server.authorization_endpoint, server.token_endpoint)
    ):
        raise _failed("The EHR's sign-in address is not a secure one.")
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
    query = {
        "response_type": "code",
        "client_id": client.client_id,
        "redirect_uri": redirect_uri(),
        "launch": launch_id,
        "scope": scopes if "permission-v2" in server.capabilities else _as_version_1(scopes),
        "state": state,
        "aud": issuer,
        "code_challenge": challenge_of(verifier),
        "code_challenge_method": "S256",
    }
    joint = "&" if "?" in server.authorization_endpoint else "?"
    expires = time.time() + _LOGIN_SECONDS
    launch = Launch(issuer, state, verifier, server.token_endpoint, expires=expires)
    return launch, server.authorization_endpoint + joint + urlencode(query)


def finish(client: SmartApp, launch: Launch, code: str) -> Session:
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": redirect_uri(),
        "code_verifier": launch.verifier,
    }
    sending: dict[str, Any] = {"data": form | {"client_id": client.client_id}}
    if client.client_secret:
        credentials = (client.client_id, client.client_secret.get_secret_value())
        sending = {"data": form, "auth": tuple(map(quote_plus, credentials))}
    grant = _ask(launch.token_endpoint, _Grant, "The EHR did not complete the sign-in", **sending)
    if not grant.patient:
        raise _failed("The EHR named no patient. Open the app from a patient's chart.")
    if _is_portal_user(grant):
        raise RefusedError(HTTPStatus.FORBIDDEN, "forbidden", "This app is for clinicians.")
    lasts = min(grant.expires_in or _LONGEST_SESSION_SECONDS, _LONGEST_SESSION_SECONDS)
    return Session(
        launch.issuer,
        launch.state,
        grant.access_token,
        grant.patient,
        grant.encounter,
        expires=time.time() + lasts,
    )


def _is_fit(endpoint: str, issuer: str) -> bool:
    """A well-formed web address, no less private than the FHIR server's own."""
    return is_under(endpoint, endpoint) and (
        is_private_in_transit(endpoint) or not is_private_in_transit(issuer)
    )


def _as_version_1(scopes: str) -> str:
    return scopes.replace(".rs", ".read")


def _is_portal_user(grant: _Grant) -> bool:
    if not grant.id_token:
        return False
    try:
        # It came straight from the token endpoint, so OpenID Connect asks for no signature check.
        claims = jwt.decode(grant.id_token, options={"verify_signature": False})
    except jwt.PyJWTError:
        raise _failed("The EHR did not say who is signed in.") from None
    user = str(claims.get("fhirUser") or claims.get("profile"))
    return not {"Patient", "RelatedPerson"}.isdisjoint(user.split("/")[-2:-1])


def _ask(url: str, shape: type[_Reply], failure: str, **sending: Any) -> _Reply:
    try:
        with requests.request(
            "POST" if sending else "GET",
            url,
            headers={"Accept": "application/json"},
            allow_redirects=False,
            stream=True,
            timeout=_TIMEOUT_SECONDS,
            **sending,
        ) as reply:
            if reply.status_code != HTTPStatus.OK:
                raise _failed(f"{failure} (HTTP {reply.status_code}).")
            body = reply.raw.read(_REPLY_LIMIT, decode_content=True)
        # Some servers send `expires_in` as a string.
        return msgspec.json.decode(body, type=shape, strict=False)
    except (OSError, HTTPError):
        raise _failed(f"{failure} (no answer).") from None
    except (ValueError, RecursionError):
        raise _failed(f"{failure} (its answer could not be read).") from None


def _failed(message: str) -> RefusedError:
    return RefusedError(HTTPStatus.BAD_GATEWAY, "transient", message)
