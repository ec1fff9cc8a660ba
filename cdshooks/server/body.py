"""Reading a request's body within the limits of size and time."""

import time
import zlib
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from gunicorn.http.errors import ParseException

from cdshooks.protocol.errors import RefusedError
from cdshooks.settings import Limits

# Small enough that gunicorn's copies of each piece stay in the processor's cache.
_PIECE = 256 * 1024
_GZIP = 16 + zlib.MAX_WBITS


def read_body(environ: dict[str, Any], limits: Limits) -> bytes | bytearray:
    encoding = environ.get("HTTP_CONTENT_ENCODING", "identity").lower()
    if encoding not in ("identity", "gzip"):
        message = "The only Content-Encoding accepted is gzip"
        raise RefusedError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "not-supported", message)
    if int(environ.get("CONTENT_LENGTH") or 0) > limits.body_mb * 10**6:
        raise _too_large(limits)
    body = bytearray()
    for piece in _pieces(environ, limits.body_seconds):
        body += piece
        if len(body) > limits.body_mb * 10**6:
            raise _too_large(limits)
    return _inflate(body, limits) if encoding == "gzip" else body


def _pieces(environ: dict[str, Any], seconds: float) -> Iterator[bytes]:
    deadline = time.monotonic() + seconds
    if connection := environ.get("gunicorn.socket"):
        connection.settimeout(seconds)
    try:
        while piece := environ["wsgi.input"].read(_PIECE):
            if time.monotonic() > deadline:
                raise TimeoutError
            yield piece
    except TimeoutError:
        message = f"The body did not arrive within {seconds:g} s (limits.body_seconds)"
        raise RefusedError(HTTPStatus.REQUEST_TIMEOUT, "timeout", message) from None
    except (OSError, ParseException):
        raise RefusedError(HTTPStatus.BAD_REQUEST, "incomplete", "The body broke off") from None


def _inflate(body: bytearray, limits: Limits) -> bytes:
    inflater = zlib.decompressobj(_GZIP)
    try:
        inflated = inflater.decompress(body, limits.body_mb * 10**6 + 1)
    except zlib.error:
        inflated = b""
    if len(inflated) > limits.body_mb * 10**6:
        raise _too_large(limits)
    if not inflater.eof or inflater.unused_data:
        raise RefusedError(HTTPStatus.BAD_REQUEST, "invalid", "The body is not one gzip stream")
    return inflated


def _too_large(limits: Limits) -> RefusedError:
    message = f"The body is larger than {limits.body_mb} MB (limits.body_mb)"
    return RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too-long", message)
