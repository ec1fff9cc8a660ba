"""Reaching a FHIR server as a system: with a given token, or by SMART Backend Services."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import urlencode
from uuid import uuid4

import msgspec

from fhir_mapping.client.server import FetchError, FhirServer, Reply, is_under
from fhir_mapping.errors import InputError
from fhir_mapping.reading.decoding import NOT_JSON

Answer = TypeVar("Answer")

PATIENCE_SECONDS = 120.0

_ASSERTION_SECONDS = 240  # the standard allows 300, and clocks differ
_ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_OAUTH_ERRORS = ("invalid_client", "invalid_grant", "invalid_request", "invalid_scope")
_PLAIN_JSON = {"Accept": "application/json"}


class _Configuration(msgspec.Struct):
    token_endpoint: str
    capabilities: list[str] = msgspec.field(default_factory=list)


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300.0


@dataclass(frozen=True)
class Credentials:
    """A `token`, or else a registered `client_id` with its private key, or neither.

    `is_safe` says which addresses may be sent a token or asked for patient data.
    """

    token: str | None = field(default=None, repr=False)
    client_id: str | None = None
    key_file: Path | None = None
    key_id: str | None = None
    token_url: str | None = None
    scope: str | None = None
    is_safe: Callable[[str], bool] = lambda url: url.startswith("https://")


def answer_in(reply: Reply, shape: type[Answer], what: str) -> Answer:
    if reply.status != HTTPStatus.OK:
        raise FetchError(f"answered HTTP {reply.status} when asked for {what}", reply.status)
    try:
        return msgspec.json.decode(reply.body, type=shape, strict=False)
    except NOT_JSON:
        raise FetchError(f"did not answer with {what}") from None


class Access:
    """Hands out connections with a current token, for the types that it `reads` and `writes`."""

    def __init__(
        self, base: str, credentials: Credentials, reads: Sequence[str], writes: Sequence[str] = ()
    ) -> None:
        self.base = base.rstrip("/")
        self._credentials = credentials
        self._reads, self._writes = dict.fromkeys(reads), writes
        self._token, self._renew_at = credentials.token, 0.0
        self._lock = Lock()
        if "?" in base or "#" in base or not is_under(base, base):
            raise InputError("Give a FHIR server's base URL, with no query, user name or password")
        self.check_private(base, "The FHIR server's address")
        if (credentials.client_id is None) != (credentials.key_file is None):
            raise InputError("--client-id and --key go together")
        if self._token and not (self._token.isascii() and self._token.isprintable()):
            raise InputError("The token holds a character that no token can")

    def check_private(self, url: str, what: str) -> None:
        if not self._credentials.is_safe(url):
            raise InputError(f"{what} must start with https://, unless --allow-http is given")

    def server(self, seconds: float = PATIENCE_SECONDS) -> FhirServer:
        with self._lock:
            if self._credentials.key_file and time.monotonic() >= self._renew_at:
                grant = self._ask_for_token(self._credentials.key_file)
                self._token = grant.access_token
                self._renew_at = time.monotonic() + grant.expires_in / 2
            return FhirServer(self.base, self._token, time.monotonic() + seconds)

    def forget_token(self) -> None:
        """For when the server has withdrawn a token before its time."""
        self._renew_at = 0.0

    def ask_for_all_types(self) -> bool:
        """Some servers guard an export's own URLs by `system/*`. Returns whether that is new."""
        if self._credentials.scope or not self._credentials.key_file or "*" in self._reads:
            return False
        self._reads = {"*": None}
        self.forget_token()
        return True

    def _ask_for_token(self, key_file: Path) -> _Grant:
        from fhir_mapping.bulk.signing import SigningKey  # cryptography is slow to import

        credentials, key = self._credentials, SigningKey(key_file)
        deadline = time.monotonic() + PATIENCE_SECONDS
        if credentials.token_url:
            configuration = _Configuration(credentials.token_url)
        else:
            server = FhirServer(self.base, None, deadline)
            reply = server.send("GET", ".well-known/smart-configuration", _PLAIN_JSON)
            configuration = answer_in(reply, _Configuration, "its SMART configuration")
        url = configuration.token_endpoint
        if not is_under(url, url):
            raise InputError("The token endpoint is not a URL; give it with --token-url")
        self.check_private(url, "The token endpoint")
        claims: dict[str, Any] = {"iss": credentials.client_id, "sub": credentials.client_id}
        claims |= {"aud": url, "exp": int(time.time()) + _ASSERTION_SECONDS, "jti": str(uuid4())}
        form = {
            "grant_type": "client_credentials",
            "scope": credentials.scope or self._scope(configuration.capabilities),
            "client_assertion_type": _ASSERTION_TYPE,
            "client_assertion": key.sign(claims, credentials.key_id),
        }
        headers = _PLAIN_JSON | {"Content-Type": "application/x-www-form-urlencoded"}
        reply = FhirServer(url, None, deadline).send("POST", url, headers, urlencode(form).encode())
        if reply.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED):
            why = next((code for code in _OAUTH_ERRORS if code.encode() in reply.body), "no reason")
            raise InputError(
                f"The server gave no token ({why}). Check --client-id, --key, --key-id and "
                "--scope against the registration, and this machine's clock."
            )
        return answer_in(reply, _Grant, "a token")

    def _scope(self, capabilities: list[str]) -> str:
        only_v2 = "permission-v2" in capabilities and "permission-v1" not in capabilities
        read, write = ("rs", "cu") if only_v2 else ("read", "write")
        scopes = [f"system/{kind}.{read}" for kind in self._reads]
        return " ".join(scopes + [f"system/{kind}.{write}" for kind in self._writes])
