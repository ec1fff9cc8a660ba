"""One JSON object a line, with no patient data.

An exception's message and another library's text can quote a URL, a header or a value. So
an exception is logged as its type and frames, and another library's record as where it arose.
"""

import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import msgspec

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_OWN = ("cdshooks", "fhir_mapping", "wardlight_models")
_GUNICORN_QUOTES_A_REQUEST = ("Invalid request", "Error handling request")


class JsonFormatter(logging.Formatter):
    """`extra={"fields": {...}}` adds keys to the line."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _message(record),
        }
        if (current := request_id.get()) is not None:
            line["request_id"] = current
        line |= getattr(record, "fields", {})
        if record.exc_info and record.exc_info[1]:
            line["exception"] = _without_text(record.exc_info[1])
        return msgspec.json.encode(line).decode()


def _message(record: logging.LogRecord) -> str:
    if record.name.startswith(_OWN):
        return record.getMessage()
    if record.name == "gunicorn.error":
        text = record.getMessage()
        return next((start for start in _GUNICORN_QUOTES_A_REQUEST if text.startswith(start)), text)
    return f"Text withheld, from {record.filename}:{record.lineno}"


def _without_text(error: BaseException) -> dict[str, Any]:
    frames = traceback.walk_tb(error.__traceback__)
    return {
        "type": type(error).__qualname__,
        "frames": [
            f"{f.f_globals.get('__name__')}:{line} {f.f_code.co_name}" for f, line in frames
        ],
    }


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("alembic").setLevel(logging.WARNING)
    logging.raiseExceptions = False  # or a full disk would print each record's arguments
