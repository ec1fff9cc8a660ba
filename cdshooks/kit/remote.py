"""Talking to a running deployment as its EHR would, and loading a FHIR server."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
import requests

from cdshooks.protocol.response import Card, Cards, Discovery, Service
from fhir_mapping.bulk.signing import SigningKey
from fhir_mapping.errors import InputError
from fhir_mapping.writing import Resource
from fhir_mapping.writing.bundles import transaction

_TIMEOUT_SECONDS = 60
_TOKEN_SECONDS = 300


class Signer:
    """Signs each call with the private key of an EHR that the deployment trusts."""

    def __init__(self, key_file: Path, issuer: str, kid: str, tenant: str | None) -> None:
        self._key = SigningKey(key_file)
        self._kid = kid
        self._claims = {"iss": issuer} | ({"tenant": tenant} if tenant else {})

    def token(self, url: str) -> str:
        now = int(time.time())
        claims = {"aud": url, "iat": now, "exp": now + _TOKEN_SECONDS, "jti": str(uuid4())}
        return self._key.sign(self._claims | claims, self._kid)


class Deployment:
    def __init__(self, url: str, signer: Signer | None = None) -> None:
        self._url = url.rstrip("/").removesuffix("/cds-services") + "/cds-services"
        self._signer = signer
        self._session = requests.Session()
        discovery = self._exchange(self._url, None, Discovery)
        self.services: dict[str, Service] = {each.hook: each for each in discovery.services}

    def call(self, request: Resource) -> list[Card]:
        url = f"{self._url}/{self.services[request['hook']].id}"
        cards: list[Card] = self._exchange(url, request, Cards).cards
        return cards

    def _exchange(self, url: str, body: Resource | None, shape: type) -> Any:
        token = self._signer.token(url) if self._signer else None
        try:
            return msgspec.json.decode(_send(self._session, url, body, token), type=shape)
        except msgspec.DecodeError as error:
            raise InputError(f"{url} did not answer as a CDS Hooks service: {error}") from None


def load(url: str, records: Iterable[list[Resource]], token: str | None) -> int:
    """Store each patient in a transaction of their own, and return how many were stored."""
    stored = 0
    with requests.Session() as session:
        for resources in records:
            try:
                reply = _send(session, url, transaction(resources), token, "application/fhir+json")
                if b"transaction-response" not in reply:
                    raise InputError(f"{url} did not answer as a FHIR server.")
            except InputError as error:
                raise InputError(f"{error} Patients stored before that: {stored}.") from None
            stored += 1
    return stored


def _send(
    session: requests.Session,
    url: str,
    body: Resource | None,
    token: str | None,
    media_type: str = "application/json",
) -> bytes:
    headers = {"Accept": media_type, "Content-Type": media_type}
    try:
        reply = session.request(
            "POST" if body else "GET",
            url,
            data=body and msgspec.json.encode(body),
            headers=headers | ({"Authorization": f"Bearer {token}"} if token else {}),
            allow_redirects=False,
            timeout=_TIMEOUT_SECONDS,
        )
    except (requests.RequestException, ValueError) as error:
        raise InputError(f"Cannot reach {url} ({type(error).__name__}).") from None
    if reply.status_code != requests.codes.ok:
        raise InputError(f"{url} answered HTTP {reply.status_code}{_why(reply, token)}.")
    return reply.content


def _why(reply: requests.Response, token: str | None) -> str:
    if reply.status_code == requests.codes.unauthorized and not token:
        return ": it wants credentials (see --help)"
    try:
        return f": {' '.join(reply.json()['issue'][0]['diagnostics'].split())[:300].rstrip('.')}"
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""
