"""Resources packed for a server, for a search's answer, or for a folder of NDJSON."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import msgspec

from fhir_mapping.writing.elements import Resource, present

_SHARED_BY_PATIENTS = ("Location", "Medication")


def reference(resource: Resource) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def transaction(resources: Iterable[Resource]) -> Resource:
    """Each entry is a PUT, so loading the Bundle again replaces what it loaded before."""
    entries = [
        {"resource": resource, "request": {"method": "PUT", "url": reference(resource)}}
        for resource in _once_each(resources)
    ]
    return present(resourceType="Bundle", type="transaction", entry=entries)


def searchset(matches: Sequence[Resource], included: Sequence[Resource] = ()) -> Resource:
    entries = [
        {"resource": resource, "search": {"mode": mode}}
        for mode, resources in (("match", matches), ("include", included))
        for resource in resources
    ]
    return present(resourceType="Bundle", type="searchset", total=len(matches), entry=entries)


def write_ndjson(resources: Iterable[Resource], folder: Path) -> None:
    """One file per resource type, as a Bulk Data export has. It streams, so any number fits."""
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, BinaryIO] = {}
    with ExitStack() as opened:
        for resource in _once_each(resources):
            kind = resource["resourceType"]
            if kind not in files:
                files[kind] = opened.enter_context((folder / f"{kind}.ndjson").open("wb"))
            files[kind].write(msgspec.json.encode(resource) + b"\n")


def _once_each(resources: Iterable[Resource]) -> Iterator[Resource]:
    seen = set()
    for resource in resources:
        if resource["resourceType"] in _SHARED_BY_PATIENTS:
            if reference(resource) in seen:
                continue
            seen.add(reference(resource))
        yield resource
