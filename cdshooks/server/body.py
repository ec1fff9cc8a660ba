"""Reading a request's body within the limits of size and time."""

import socket
import time
import zlib
from http import HTTPStatus
from typing import Any, BinaryIO

from gunicorn.http.body import LengthReader
from gunicorn.http.errors import ParseException

from cdshooks.protocol.errors import RefusedError
from cdshooks.settings import Limits

_PIECE = 65536
_GZIP = 16 + zlib.MAX_WBITS


def read_body(environ: dict[str, Any], limits: Limits) -> bytes | bytearray:
    encoding = environ.get("HTTP_CONTENT_ENCODING", "identity").lower()
    if encoding not in ("identity", "gzip"):
        message = "The only Content-Encoding accepted is gzip"
        raise RefusedError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "not-supported", message)
    _check_size(int(environ.get("CONTENT_LENGTH") or 0), limits)
    stream, connection = environ["wsgi.input"], environ.get("gunicorn.socket")
    deadline = time.monotonic() + limits.body_seconds
    try:
        if connection and isinstance(stream.reader, LengthReader):
            body = _receive(stream.reader, connection, deadline)
        else:
            body = _collect(stream, connection, deadline, limits)
    except TimeoutError:
        message = f"The body did not arrive within {limits.body_seconds:g} s (limits.body_seconds)"
        raise RefusedError(HTTPStatus.REQUEST_TIMEOUT, "timeout", message) from None
    except (OSError, ParseException):
        raise RefusedError(HTTPStatus.BAD_REQUEST, "incomplete", "The body broke off") from None
    return _inflate(body, limits) if encoding == "gzip" else body


def _receive(reader: LengthReader, connection: socket.socket, deadline: float) -> bytearray:
    """Straight from the socket into place. Gunicorn's own copies take seven times as long."""
    body = bytearray(reader.length)
    early = reader.unreader.take_buffered()
    reader.unreader.unread(early[len(body) :])
    early = early[: len(body)]
    body[: len(early)] = early
    reader.length -= len(early)
    while reader.length:
        _bound_next_read(connection, deadline)
        if not (count := connection.recv_into(memoryview(body)[-reader.length :])):
            raise ConnectionResetError
        reader.length -= count
    return body


def _collect(
    stream: BinaryIO, connection: socket.socket | None, deadline: float, limits: Limits
) -> bytearray:
    body = bytearray()
    while True:
        _bound_next_read(connection, deadline)
        if not (piece := stream.read(_PIECE)):
            return body
        body += piece
        _check_size(len(body), limits)


def _bound_next_read(connection: socket.socket | None, deadline: float) -> None:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    if connection:
        connection.settimeout(left)


def _inflate(body: bytearray, limits: Limits) -> bytes:
    inflater = zlib.decompressobj(_GZIP)
    try:
        inflated = inflater.decompress(body, limits.body_bytes + 1)
    except zlib.error:
        inflated = b""
    _check_size(len(inflated), limits)
    if not inflater.eof or inflater.unused_data:
        raise RefusedError(HTTPStatus.BAD_REQUEST, "invalid", "The body is not one gzip stream")
    return inflated


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.body_bytes:
        message = f"The body is larger than {limits.body_mb} MB (limits.body_mb)"
        raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too-long", message)
