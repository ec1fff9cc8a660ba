"""FHIR resources gathered for reading, and the references between them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from msgspec import Raw

from fhir_mapping.chart import Availability, Source
from fhir_mapping.reading.decoding import decode_leniently, decode_part
from fhir_mapping.reading.resources import Bundle, Reference, Resource, Version

Kind = TypeVar("Kind", bound=Resource)

_STATUS_RANK = {"entered-in-error": 3, "corrected": 2, "amended": 2, "preliminary": -1}


class Record:
    """A source that `sources` does not name was read in full. `faults` says why one was not."""

    def __init__(self, resources: Iterable[Resource | None] = ()) -> None:
        self.sources: dict[Source, Availability] = {}
        self.faults: dict[Source, str] = {}
        self._resources: defaultdict[type, list[Any]] = defaultdict(list)
        self._by_id: dict[type, dict[str, Any]] = {}
        self.urns: dict[str, tuple[str, str]] = {}
        for resource in resources:
            self.add(resource)

    def add(self, resource: Resource | None) -> None:
        """Add a resource, or all that a Bundle holds."""
        self._by_id.clear()
        resources = self._resources
        if not isinstance(resource, Bundle):
            resources[type(resource)].append(resource)
            return
        for entry in resource.entry or ():
            held = entry.resource
            if type(held) is Bundle:
                self.add(held)
            elif held is not None:
                resources[type(held)].append(held)
                if entry.full_url and entry.full_url.startswith("urn:"):
                    held.id = held.id or entry.full_url.rpartition(":")[2]
                    self.urns[entry.full_url] = type(held).__name__, str(held.id)

    def kinds(self) -> list[type[Resource]]:
        return [kind for kind in self._resources if issubclass(kind, Resource)]

    def all(self, kind: type[Kind]) -> list[Kind]:
        """Each resource of a type. Where one came in several versions, the newest."""
        resources: list[Kind] = self._resources.get(kind, [])
        if len({resource.id for resource in resources}) == len(resources):
            return resources
        # Searches overlap, so most repeats are plain copies, which need no ranking.
        firsts: dict[object, Kind] = {}
        versions: dict[object, list[Kind]] = {}
        for resource in resources:
            first = firsts.setdefault(key := resource.id or id(resource), resource)
            if first is not resource and first != resource:
                same_id = versions.setdefault(key, [first])
                if resource not in same_id[:3]:
                    same_id.append(resource)
        unrivalled = [resource for key, resource in firsts.items() if key not in versions]
        return unrivalled + [r for same_id in versions.values() for r in _newest(same_id)]

    def by_id(self, kind: type[Kind]) -> dict[str, Kind]:
        if kind not in self._by_id:
            self._by_id[kind] = {str(resource.id): resource for resource in self.all(kind)}
        return self._by_id[kind]

    def target(self, reference: Reference | None) -> tuple[str, str]:
        """The type and id that a reference names; either may be empty."""
        url = (reference and reference.reference) or ""
        if url.startswith("urn:"):
            return self.urns.get(url) or ("", url.rpartition(":")[2])
        *_, kind, name = "", *url.partition("/_history/")[0].split("/")
        return kind, name

    def follow(
        self, reference: Reference | None, kind: type[Kind], contained: list[Raw] | None = None
    ) -> Kind | None:
        named_kind, name = self.target(reference)
        if name.startswith("#"):
            inner = (decode_leniently(raw) for raw in contained or ())
            return next((r for r in inner if isinstance(r, kind) and str(r.id) == name[1:]), None)
        return self.by_id(kind).get(name) if named_kind in ("", kind.__name__) else None


def _newest(versions: list[Kind]) -> list[Kind]:
    """All that tie, since a careless source may give different resources the same id."""
    ranks = [_rank(resource) for resource in versions]
    best = max(ranks)
    return [resource for resource, rank in zip(versions, ranks, strict=True) if rank == best]


def _rank(resource: Resource) -> tuple[str, str, int]:
    version = decode_part(resource.meta, Version) or Version()
    status = _STATUS_RANK.get(getattr(resource, "status", ""), 0)
    return (version.version_id or "").zfill(20), version.last_updated or "", status
