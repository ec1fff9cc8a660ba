"""JSON to resources, so that one bad entry never costs the rest."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_args

from msgspec import Raw, ValidationError
from msgspec.json import Decoder

from fhir_mapping.reading.resources import (
    ABSENT,
    AnyResource,
    Bundle,
    Element,
    Entry,
    Link,
    Unreadable,
)

Part = TypeVar("Part")

# What bad JSON raises: a syntax error, bytes that are not UTF-8, or nesting without end.
NOT_JSON = (ValueError, RecursionError)

# A week of minute-by-minute monitoring is about 60,000 entries and 1.5 million values.
MOST_ENTRIES = 200_000
MOST_VALUES = 5_000_000
_BUNDLES_WITHIN_BUNDLES = 3


class TooLargeError(ValueError):
    pass


class _RawEntry(Element):
    full_url: Any = None
    resource: Raw = ABSENT


class _RawBundle(Element):
    link: list[Link] | None = None
    entry: list[Raw] | None = None


class _Header(Element):
    resource_type: str


_RESOURCE: Decoder[AnyResource | None] = Decoder(AnyResource | None)
_decoder: Callable[[Any], Decoder[Any]] = cache(Decoder)
_KINDS = frozenset(kind.__name__ for kind in get_args(AnyResource))


def check_size(json: bytes | bytearray) -> None:
    """Refuse JSON that is small as bytes but would fill the memory once decoded."""
    if len(json) > 2 * MOST_VALUES and json.count(b",") > MOST_VALUES:
        raise TooLargeError(f"The JSON holds more than {MOST_VALUES:,} values")


def check_entries(resource: object) -> None:
    if isinstance(resource, Bundle | _RawBundle) and len(resource.entry or ()) > MOST_ENTRIES:
        raise TooLargeError(f"A Bundle holds more than {MOST_ENTRIES:,} entries")


def decode_resource(json: bytes | bytearray | Raw, _depth: int = 0) -> AnyResource | None:
    """None for a type that Wardlight does not read. Raises one of `NOT_JSON` for bad JSON."""
    try:
        resource = _RESOURCE.decode(json)
    except ValidationError:
        return _salvaged(json, _depth)
    check_entries(resource)
    return resource


def decode_leniently(json: Raw) -> AnyResource | None:
    try:
        return decode_resource(json)
    except NOT_JSON:
        return Unreadable()


def _salvaged(json: bytes | bytearray | Raw, depth: int) -> AnyResource | None:
    try:
        header: _Header = _decoder(_Header).decode(json)
    except ValidationError:
        return Unreadable()
    if depth > _BUNDLES_WITHIN_BUNDLES:
        return Unreadable()
    if header.resource_type == "Bundle" and (bundle := decode_part(json, _RawBundle)):
        check_entries(bundle)
        entries = [_entry(raw, depth + 1) for raw in bundle.entry or ()]
        return Bundle(link=bundle.link, entry=entries)
    is_read = header.resource_type in _KINDS
    return Unreadable(resource_kind=header.resource_type) if is_read else None


def _entry(json: Raw, depth: int) -> Entry:
    if (entry := decode_part(json, _RawEntry)) is None:
        return Entry(resource=Unreadable())
    url = entry.full_url if isinstance(entry.full_url, str) else None
    return Entry(url, decode_resource(entry.resource, depth))


def decode_part(json: bytes | bytearray | Raw, kind: type[Part]) -> Part | None:
    """None if it is absent, has another shape, or holds text that is not UTF-8."""
    try:
        return None if json == ABSENT else _decoder(kind).decode(json)
    except NOT_JSON:
        return None
