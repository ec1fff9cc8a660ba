"""Verifying the JWT that an EHR signs each call with."""

import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import jwt

from cdshooks.server.auth.keys import FileKeys, Keys, PublishedKeys
from cdshooks.server.metrics import Metrics
from cdshooks.settings import EhrSettings
from cdshooks.store import Store
from cdshooks.store.records import digest

CLOCK_SKEW_SECONDS = 60
LONGEST_LIFE_SECONDS = 3600

_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "expired",
    jwt.ImmatureSignatureError: "not_yet_valid",
    jwt.InvalidAudienceError: "audience",
    jwt.InvalidSignatureError: "signature",
    jwt.MissingRequiredClaimError: "missing_claim",
}


class BadTokenError(Exception):
    """`reason` is one fixed word, for the operator. The caller is told nothing."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Token(NamedTuple):
    ehr: str
    id: str
    expires: float


class Verifier:
    def __init__(self, ehrs: Mapping[str, EhrSettings], store: Store, metrics: Metrics) -> None:
        self._ehrs = ehrs
        self._store = store
        self.published = {
            name: PublishedKeys(ehr.jwks_url, store, metrics.key_errors.labels(name))
            for name, ehr in ehrs.items()
            if ehr.jwks_url
        }
        self._keys: dict[str, Keys] = {
            name: FileKeys(ehr.keys_file) if ehr.keys_file else self.published[name]
            for name, ehr in ehrs.items()
        }

    def verify(self, authorization: str, audiences: Collection[str]) -> Token:
        """Check all but replay."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise BadTokenError("missing")
        try:
            return self._verify(token.strip(), audiences)
        except (jwt.PyJWTError, ArithmeticError, RecursionError, TypeError, ValueError) as error:
            raise BadTokenError(_REASONS.get(type(error), "malformed")) from None

    def spend(self, token: Token) -> None:
        # Kept for a second allowance, for a host whose clock lags the one that purges.
        if not self._store.claim_token(token.id, token.expires + 2 * CLOCK_SKEW_SECONDS):
            raise BadTokenError("replay")

    def _verify(self, token: str, audiences: Collection[str]) -> Token:
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
        header = unverified["header"]
        name, ehr = self._claimed_sender(unverified["payload"])
        if str(header.get("typ")).upper() != "JWT" or "kid" not in header:
            raise BadTokenError("header")
        # A jku is never fetched. One that disagrees with the settings is a sign of a mistake.
        if ehr.jwks_url and header.get("jku", ehr.jwks_url) != ehr.jwks_url:
            raise BadTokenError("jku")
        if (key := self._keys[name].find(header["kid"])) is None:
            raise BadTokenError("unknown_key")
        if (algorithm := header.get("alg")) not in key:
            raise BadTokenError("algorithm")
        claims = jwt.decode(
            token,
            key[algorithm],
            algorithms=[algorithm],
            audience=audiences,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["aud", "exp", "iat", "jti"], "verify_sub": False},
        )
        if not claims["jti"]:
            raise BadTokenError("missing_claim")
        if claims["exp"] > time.time() + LONGEST_LIFE_SECONDS + CLOCK_SKEW_SECONDS:
            raise BadTokenError("too_long_lived")
        return Token(name, digest(ehr.issuer, ehr.tenant, claims["jti"]), claims["exp"])

    def _claimed_sender(self, claims: dict[str, Any]) -> tuple[str, EhrSettings]:
        reason = "issuer"
        for name, ehr in self._ehrs.items():
            if ehr.issuer == claims.get("iss"):
                if ehr.tenant in (None, claims.get("tenant")):
                    return name, ehr
                reason = "tenant"
        raise BadTokenError(reason)
