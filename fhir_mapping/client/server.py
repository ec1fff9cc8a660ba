"""One FHIR server, reached under one deadline and never left for another address."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from fhir_mapping.reading.decoding import NOT_JSON, TooLargeError, check_size, decode_resource
from fhir_mapping.reading.resources import AnyResource

MOST_BYTES = 128 * 1024 * 1024

_ATTEMPTS = 4
_REDIRECTS = (301, 302, 303, 307, 308)
_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_HEADERS = {
    "Accept": "application/fhir+json",
    "Accept-Encoding": "gzip",
    # HAPI otherwise answers a repeated search from a minute-old cache.
    "Cache-Control": "no-cache",
    "User-Agent": "Wardlight",
}
_NETWORK_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError, OSError, ValueError)


class FetchError(Exception):
    """The message follows "The FHIR server", and holds no URL, patient data or token."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def is_under(url: str, base: str) -> bool:
    """Whether `url` has the origin of `base` and lies within its path, however it is spelt."""
    try:
        inner, outer = urlsplit(url), urlsplit(base)
        origins = {
            (u.scheme, u.hostname, u.port or {"http": 80, "https": 443}[u.scheme])
            for u in (inner, outer)
        }
    except (ValueError, KeyError):
        return False
    path = unquote(unquote(inner.path))
    return (
        len(origins) == 1
        and "@" not in inner.netloc
        and "\\" not in inner.netloc + path
        and url.isprintable()
        and not any(step.partition(";")[0] == ".." for step in path.split("/"))
        and f"{inner.path}/".startswith(outer.path.rstrip("/") + "/")
    )


@cache
def _connections() -> HTTPAdapter:
    """Kept alive across calls. A bare adapter, unlike a session, keeps no caller's cookies."""
    return HTTPAdapter(pool_connections=32, pool_maxsize=64)


@lru_cache(maxsize=64)
def _proxies_and_certificates(base: str) -> dict[str, Any]:
    return dict(requests.Session().merge_environment_settings(base, {}, True, None, None))


@dataclass
class FhirServer:
    """`deadline` is on the `time.monotonic` clock."""

    base: str
    token: str | None = field(repr=False)
    deadline: float
    bytes_left: int = MOST_BYTES

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def get(self, target: str) -> AnyResource | None:
        """Read or search. `target` is relative to the base, or a link that the server gave."""
        reply = self.send("GET", target)
        if reply.status != HTTPStatus.OK:
            raise FetchError(f"answered HTTP {reply.status}", reply.status)
        try:
            check_size(reply.body)
            return decode_resource(reply.body)
        except TooLargeError:
            raise FetchError("sent a page that is too large") from None
        except NOT_JSON:
            raise FetchError("did not answer in FHIR JSON") from None

    def send(
        self, method: str, target: str, headers: Mapping[str, str] = {}, body: bytes | None = None
    ) -> Reply:
        """Follows redirects within the base, and waits out a `Retry-After` that fits."""
        url = target if "://" in target.partition("?")[0] else f"{self.base.rstrip('/')}/{target}"
        fault = FetchError("kept redirecting")
        for attempt in range(_ATTEMPTS):
            if not is_under(url, self.base):
                raise FetchError("pointed to another address, which is never followed")
            try:
                reply = self._exchange(method, url, headers, body)
            except _NETWORK_ERRORS:
                reason = "could not be reached" if self.seconds_left > 0 else "was too slow"
                fault = FetchError(reason)
                # The server may have closed a kept-alive connection just as it was reused.
                if attempt == 0 and method != "POST":
                    continue
                break
            wait = reply.headers.get("Retry-After", "")
            if reply.status in _REDIRECTS and "Location" in reply.headers:
                url = urljoin(url, reply.headers["Location"])
            elif reply.status in _BUSY and wait.isdecimal() and float(wait) < self.seconds_left:
                fault = FetchError(f"answered HTTP {reply.status}", reply.status)
                time.sleep(float(wait))
            else:
                return reply
        raise fault

    def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> Reply:
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        request = requests.Request(method, url, {**_HEADERS, **headers, **bearer}, data=body)
        options = _proxies_and_certificates(self.base)
        chunks = []
        with _connections().send(
            request.prepare(), timeout=self._patience(), **options
        ) as response:
            # Reading what has come, not a full buffer, lets the deadline stop a trickle.
            while chunk := response.raw.read1(1 << 18, decode_content=True):
                chunks.append(chunk)
                self.bytes_left -= len(chunk)
                if self.bytes_left < 0:
                    raise FetchError(f"sent more than {MOST_BYTES >> 20} MB")
                self._patience()
            return Reply(response.status_code, response.headers, b"".join(chunks))

    def _patience(self) -> float:
        if (seconds := self.seconds_left) <= 0:
            raise FetchError("was too slow")
        return seconds
