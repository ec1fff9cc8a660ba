"""Admitting a call as one EHR's, or refusing it."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Protocol

from flask import Request

from cdshooks.protocol.errors import RefusedError
from cdshooks.server.auth.keys import KeysUnavailableError
from cdshooks.server.auth.tokens import BadTokenError, Verifier
from cdshooks.server.ehrs import Ehr
from cdshooks.server.metrics import Metrics
from cdshooks.server.rate import RateLimit
from cdshooks.server.replies import unavailable
from cdshooks.settings import Settings
from cdshooks.store import StoreError

log = logging.getLogger(__name__)


class Gate(Protocol):
    def admit(self, request: Request) -> Ehr: ...


class SignedGate:
    def __init__(
        self, settings: Settings, ehrs: Mapping[str, Ehr], verifier: Verifier, metrics: Metrics
    ) -> None:
        self._base_url = settings.server.base_url
        self._ehrs = ehrs
        self._verifier = verifier
        self._metrics = metrics
        self._rates = {name: RateLimit(settings.limits.calls_per_second) for name in ehrs}

    def admit(self, request: Request) -> Ehr:
        # An Epic site types in one audience for a service, which its feedback may carry too.
        url = self._base_url + request.path
        audiences = {url, url.removesuffix("/feedback")}
        try:
            token = self._verifier.verify(request.headers.get("Authorization", ""), audiences)
            self._rates[token.ehr].admit()
            self._verifier.spend(token)
        except BadTokenError as error:
            self._metrics.refused_tokens.labels(error.reason).inc()
            log.warning("Token refused: %s", error.reason)
            message = "The call needs a valid JWT from a configured EHR"
            raise RefusedError(HTTPStatus.UNAUTHORIZED, "login", message) from None
        except KeysUnavailableError:
            raise unavailable("The keys that sign this EHR's calls cannot be fetched") from None
        except StoreError as error:
            self._metrics.store_errors.labels("replay").inc()
            log.error("A token cannot be checked for replay: %s", error)
            raise unavailable("The token cannot be checked for replay") from None
        return self._ehrs[token.ehr]


class OpenGate:
    """Takes unsigned calls on loopback, except those that another site's page sends."""

    def __init__(self, settings: Settings, ehr: Ehr) -> None:
        self._ehr = ehr
        self._rate = RateLimit(settings.limits.calls_per_second)

    def admit(self, request: Request) -> Ehr:
        origin = request.headers.get("Origin")
        if origin and origin not in (*self._ehr.origins, f"{request.scheme}://{request.host}"):
            raise RefusedError(HTTPStatus.FORBIDDEN, "forbidden", "This origin is not allowed")
        self._rate.admit()
        return self._ehr
