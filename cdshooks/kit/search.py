"""FHIR reads and searches over a few resources in memory, for prefetch and the demo's endpoint.

As on most servers, a parameter that is not supported is ignored.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from math import inf
from typing import Any

from fhir_mapping.errors import InputError
from fhir_mapping.writing import Resource
from fhir_mapping.writing.bundles import reference

Parameters = Sequence[tuple[str, str]]

_TOKENS = {
    "_id": ("id",),
    "patient": ("subject", "patient"),
    "subject": ("subject",),
    "encounter": ("encounter",),
    "category": ("category",),
    "code": ("code",),
    "status": ("status",),
    "intent": ("intent",),
    "clinical-status": ("clinicalStatus",),
}
_DATES = ("date", "effective-time", "authoredon", "authored")
_TIMES = ("effectiveDateTime", "performedDateTime", "authoredOn", "date", "recordedDate")
_PERIODS = ("effectivePeriod", "performedPeriod", "period")
# Which end of a resource's time each prefix looks at, and how.
_PREFIXES: dict[str, tuple[int, Callable[[float, float], bool]]] = {
    "ge": (1, operator.ge),
    "gt": (1, operator.gt),
    "le": (0, operator.le),
    "lt": (0, operator.lt),
}


def read(resources: Sequence[Resource], wanted: str) -> Resource | None:
    return next((resource for resource in resources if reference(resource) == wanted), None)


def search(resources: Sequence[Resource], kind: str, parameters: Parameters) -> list[Resource]:
    found = [resource for resource in resources if resource["resourceType"] == kind]
    for name, value in parameters:
        if name in _TOKENS:
            wanted = set(value.split(","))
            found = [r for r in found if wanted & {*_tokens([r.get(e) for e in _TOKENS[name]])}]
        elif name in _DATES:
            if value[:2] not in _PREFIXES:
                raise InputError(f"{name} needs one of the prefixes {', '.join(_PREFIXES)}.")
            (side, compare), limit = _PREFIXES[value[:2]], _seconds(value[2:])
            found = [resource for resource in found if compare(_span(resource)[side], limit)]
        elif name == "_sort" and value.removeprefix("-") in _DATES:
            found.sort(key=_span, reverse=value.startswith("-"))
    return found


def included(
    resources: Sequence[Resource], matches: Sequence[Resource], parameters: Parameters
) -> list[Resource]:
    """What `_include=Encounter:location` or `_include=...:medication` adds to these matches."""
    asked = {
        value.split(":")[1] for name, value in parameters if name == "_include" and ":" in value
    }
    links = [match.get("medicationReference") for match in matches if "medication" in asked]
    if "location" in asked:
        links += [place["location"] for match in matches for place in match.get("location", ())]
    targets = (read(resources, wanted) for wanted in sorted({*_tokens(links)}))
    return [target for target in targets if target]


def _tokens(element: Any) -> Iterator[str]:
    """Every spelling by which a search can ask for a code, a reference or a plain value."""
    match element:
        case str():
            yield element
        case list():
            for item in element:
                yield from _tokens(item)
        case {"reference": target}:
            yield from (target, target.partition("/")[2])
        case {"coding": codings}:
            for each in codings:
                yield from (each["code"], f"{each['system']}|{each['code']}")


def _span(resource: Resource) -> tuple[float, float]:
    if moment := next(filter(None, map(resource.get, _TIMES)), None):
        return _seconds(moment), _seconds(moment)
    period: Resource = next(filter(None, map(resource.get, _PERIODS)), {})
    start, end = period.get("start"), period.get("end")
    return _seconds(start) if start else -inf, _seconds(end) if end else inf


def _seconds(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError("A date in the search is not like 2027-01-04T12:00:00Z.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
