"""The public keys that one EHR signs its calls with."""

import logging
import threading
import time
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, Protocol

import jwt
import msgspec
import requests
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from prometheus_client import Counter
from urllib3.exceptions import HTTPError

from cdshooks.store import Store, StoreError
from fhir_mapping.chart import DAY
from fhir_mapping.errors import InputError
from fhir_mapping.sheets import read_text

REFRESH_SECONDS = 300.0
RETRY_SECONDS = 5.0
# How long the last keys stay good while their server is down.
GRACE_SECONDS = DAY

_FETCH_SECONDS = 2.0
_DOCUMENT_LIMIT = 1_000_000
_RSA_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
_CURVE_ALGORITHMS = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}

log = logging.getLogger(__name__)


# One public key, under each algorithm that it may be used with.
Key = dict[str, jwt.Key]


class KeysUnavailableError(Exception):
    """The key server has not answered, so a token can be neither accepted nor refused."""


class Keys(Protocol):
    def find(self, kid: str) -> Key | None: ...


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


def _signing_key(public: object) -> Key:
    if isinstance(public, rsa.RSAPublicKey) and public.key_size >= 2048:
        return {algorithm: jwt.Key.load(public, algorithm) for algorithm in _RSA_ALGORITHMS}
    if isinstance(public, ec.EllipticCurvePublicKey) and public.curve.name in _CURVE_ALGORITHMS:
        algorithm = _CURVE_ALGORITHMS[public.curve.name]
        return {algorithm: jwt.Key.load(public, algorithm)}
    raise ValueError("not a public key of a kind that is accepted")


def _read_key_set(document: str) -> dict[str, Key]:
    """A set may hold keys for other uses too, which are passed over."""
    keys = {}
    for entry in msgspec.json.decode(document, type=_KeySet).keys:
        with suppress(jwt.PyJWTError, KeyError, TypeError, ValueError):
            if entry.get("use", "sig") == "sig":
                key = _signing_key(jwt.PyJWK(entry).key)
                keys[entry["kid"]] = {entry["alg"]: key[entry["alg"]]} if "alg" in entry else key
    return keys


class FileKeys:
    """A JWK Set; or one PEM key or certificate, which then answers to any `kid`."""

    def __init__(self, path: Path) -> None:
        text = read_text(path)
        self._keys: dict[str, Key] = {}
        self._only: Key | None = None
        with suppress(ValueError, RecursionError, UnsupportedAlgorithm):
            if "BEGIN CERTIFICATE" in text:
                self._only = _signing_key(
                    x509.load_pem_x509_certificate(text.encode()).public_key()
                )
            elif "BEGIN" in text:
                self._only = _signing_key(load_pem_public_key(text.encode()))
            else:
                self._keys = _read_key_set(text)
        if not (self._keys or self._only):
            raise InputError(
                f"{path} holds no public signing key. It must be a JWK Set, a PEM public key or a "
                "PEM certificate, for RSA of 2048 bits or more or a P-256, P-384 or P-521 curve."
            )

    def find(self, kid: str) -> Key | None:
        return self._keys.get(kid, self._only)


class PublishedKeys:
    """A JWK Set at a URL. Its last copy is in the store, for workers that start in an outage."""

    def __init__(self, url: str, store: Store, failures: Counter) -> None:
        self._url = url
        self._store = store
        self._failures = failures
        self._fetching = threading.Lock()
        self._keys: dict[str, Key] = {}
        self._fetched = self._tried = self._missed = -inf
        self._failing = False

    def find(self, kid: str) -> Key | None:
        if self._held(kid) is None:
            self._look_for(kid)
        if (key := self._held(kid)) is None and self._failing:
            raise KeysUnavailableError
        return key

    def refresh_if_due(self) -> None:
        """Keeps fetches out of calls, and drops a key that the EHR has withdrawn."""
        with self._fetching:
            if _since(self._tried) > (RETRY_SECONDS if self._failing else REFRESH_SECONDS):
                self._fetch()

    def _look_for(self, kid: str) -> None:
        """One caller fetches, and seldom, so that made-up kids cannot flood the key server."""
        if not self._fetching.acquire(timeout=_FETCH_SECONDS):
            raise KeysUnavailableError
        try:
            last = self._tried if self._failing else self._missed
            if self._held(kid) is None and _since(last) > RETRY_SECONDS:
                self._fetch()
                self._missed = time.time()
        finally:
            self._fetching.release()

    def _held(self, kid: str) -> Key | None:
        return self._keys.get(kid) if _since(self._fetched) < GRACE_SECONDS else None

    def _fetch(self) -> None:
        try:
            document = self._download()
            self._keys = _read_key_set(document)
        except (OSError, HTTPError, ValueError, RecursionError) as error:
            self._failing = True
            self._failures.inc()
            cause = error if isinstance(error, _BadReplyError) else type(error).__name__
            log.error("The key set at %s cannot be fetched: %s", self._url, cause)
            with suppress(StoreError):
                if (saved := self._store.find_key_set(self._url)) and saved[1] > self._fetched:
                    self._keys, self._fetched = _read_key_set(saved[0]), saved[1]
        else:
            self._failing, self._fetched = False, time.time()
            with suppress(StoreError):
                self._store.save_key_set(self._url, document, self._fetched)
        self._tried = time.time()

    def _download(self) -> str:
        deadline = time.monotonic() + _FETCH_SECONDS
        body = bytearray()
        with requests.get(
            self._url, allow_redirects=False, stream=True, timeout=_FETCH_SECONDS
        ) as reply:
            if reply.status_code != 200:
                raise _BadReplyError(f"HTTP {reply.status_code}")
            # read1 returns what has come, so a trickle cannot outlast the deadline.
            while piece := reply.raw.read1(65536, decode_content=True):
                body += piece
                if len(body) > _DOCUMENT_LIMIT or time.monotonic() > deadline:
                    raise _BadReplyError("too large or too slow")
        return body.decode("utf-8-sig")


class _BadReplyError(OSError):
    pass


def _since(moment: float) -> float:
    return time.time() - moment
