"""The rows of the store, and what their JSON columns hold."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, TypeVar
from uuid import uuid4

import msgspec
from msgspec import Struct

from cdshooks.protocol.response import Indicator

Record = TypeVar("Record", bound=Struct)


class Severity(Struct, frozen=True):
    """How ill a patient was. `extremes` names the parts of the bedside score in their top band."""

    urgency: int
    scale: str
    total: int
    extremes: frozenset[str] = frozenset()


class CardRecord(Struct, omit_defaults=True):
    """A card as it was raised. `withheld` says why it was not shown.

    `particulars` tells apart cards on one subject that are dismissed one by one.
    """

    uuid: str
    subject: str
    indicator: Indicator
    summary: str
    particulars: str = ""
    detail: str | None = None
    suggestions: dict[str, str] = {}  # uuid: label
    withheld: str | None = None


class CallRecord(Struct, kw_only=True):
    id: str
    time: float
    ehr: str
    hook: str
    hook_instance: str
    user_id: str
    patient_id: str
    encounter_id: str | None = None
    status: int = 200
    shadow: bool = False
    version: str
    cards: list[CardRecord] = []
    severity: Severity | None = None
    assessment: dict[str, Any] | None = None


class FeedbackRecord(Struct, kw_only=True):
    id: str
    received: float
    time: float
    ehr: str
    card: str
    outcome: str
    suggestions: list[str]
    reason_system: str | None
    reason_code: str | None
    reason_display: str | None
    comment: str | None


class Dismissal(Struct, kw_only=True):
    card: str
    viewer: str
    subject: str
    indicator: Indicator
    severity: Severity | None
    expires: float


def digest(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def new_call_id() -> str:
    """A UUID that ends in 00. Its cards' differ from it there alone, so feedback finds the call."""
    return f"{str(uuid4())[:-2]}00"


def card_uuid(call_id: str, position: int) -> str:
    return f"{call_id[:-2]}{position + 1:02x}"


def call_id_of(card: str) -> str:
    return f"{card[:-2]}00"


_JSON_COLUMNS = frozenset({"cards", "severity", "assessment", "suggestions"})


def to_row(record: Struct) -> dict[str, Any]:
    row = msgspec.structs.asdict(record)
    for name, value in row.items():
        if name in _JSON_COLUMNS and value is not None:
            row[name] = msgspec.json.encode(value).decode()
        elif isinstance(value, str):
            row[name] = value.replace("\0", "")  # which PostgreSQL cannot hold
    return row


def from_row(row: Mapping[Any, Any], kind: type[Record]) -> Record:
    values = {
        str(name): msgspec.json.decode(value) if name in _JSON_COLUMNS and value else value
        for name, value in row.items()
    }
    return msgspec.convert(values, kind)
