"""Whose resource is this? Only as much of it is decoded as says so."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, get_args

from msgspec import Raw, ValidationError
from msgspec.json import Decoder

from fhir_mapping.bulk.parcels import Parcels
from fhir_mapping.reading.decoding import decode_part
from fhir_mapping.reading.record import Record
from fhir_mapping.reading.resources import (
    ABSENT,
    AnyResource,
    Clinical,
    Element,
    Ingredient,
    OperationOutcome,
    Reference,
    Whereabouts,
)

_CLINICAL = frozenset(k.__name__ for k in get_args(AnyResource) if issubclass(k, Clinical))
_SHARED = ("Location", "Medication")
_BUNDLES_WITHIN_BUNDLES = 3
_IN_A_BUNDLE = b'{"resourceType":"Bundle","entry":[%b]}'


class _Address(Element):
    resource_type: str
    id: str | int | None = None
    subject: Reference | None = None
    patient: Reference | None = None


class _Links(Element):
    medication_reference: Reference | None = None
    location: list[Whereabouts] | None = None
    part_of: Reference | list[Reference] | None = None
    ingredient: list[Ingredient] | None = None


class _Entry(Element):
    full_url: Any = None
    resource: Raw = ABSENT


class _Bundle(Element):
    entry: list[Raw] | None = None


_ADDRESS = Decoder(_Address)
_target = Record().target


@lru_cache(maxsize=1 << 16)
def _patient_at(url: str | None) -> str:
    kind, name = _target(Reference(url))
    return name if kind in ("", "Patient") and not name.startswith("#") else ""


class Sorter:
    """`unowned` counts resources that name no patient, and `complaints` a server's errors."""

    def __init__(self, parcels: Parcels) -> None:
        self.parcels = parcels
        self.unowned = self.complaints = 0

    def add(self, json: bytes) -> None:
        """Take a resource or a Bundle. Raises one of `NOT_JSON` if it is neither."""
        if not json.isascii():
            json.decode()
        address = _ADDRESS.decode(json)
        subject = address.subject
        if (
            address.resource_type == "Observation"
            and subject
            and (patient_id := _patient_at(subject.reference))
        ):
            self.parcels.add(patient_id, json)
        elif address.resource_type == "Bundle":
            self._add_bundle(json)
        else:
            self._place(address, json, json)

    def _place(
        self, address: _Address, resource: bytes, kept: bytes, ids: Mapping[str, str] = {}
    ) -> None:
        """`ids` gives the patient for each of a Bundle's `fullUrl`s, and under "" for all else."""
        kind, subject = address.resource_type, address.subject or address.patient
        if kind in _SHARED:
            self.parcels.share(str(address.id), kept, _needs(kind, resource))
        elif kind == "Patient" or kind in _CLINICAL:
            url = (subject and subject.reference) or ""
            named = str(address.id or "") if kind == "Patient" else ids.get(url) or _patient_at(url)
            if patient_id := ids.get("") or named:
                self.parcels.add(patient_id, kept, _needs(kind, resource))
            else:
                self.unowned += 1
        elif kind == "OperationOutcome" and (outcome := decode_part(resource, OperationOutcome)):
            self.complaints += any(i.severity in ("error", "fatal") for i in outcome.issue or ())

    def _add_bundle(self, json: bytes) -> None:
        entries = self._entries(json, 0)
        ids = {url: str(a.id) for a, url, *_ in entries if a.resource_type == "Patient" and url}
        patients = {str(a.id) for a, *_ in entries if a.resource_type == "Patient" and a.id}
        # One patient's Bundle is all theirs: reading then counts what is about someone else.
        if len(patients) == 1:
            ids[""] = patients.pop()
        for address, url, resource, entry in entries:
            is_urn = url.startswith("urn:")
            kept = _IN_A_BUNDLE % entry if is_urn else resource
            if is_urn and address.resource_type in _SHARED:
                alias = _Address(address.resource_type, url.rpartition(":")[2])
                if alias.id != address.id:
                    self._place(alias, resource, kept)
            self._place(address, resource, kept, ids)

    def _entries(self, json: bytes, depth: int) -> list[tuple[_Address, str, bytes, bytes]]:
        """Each entry's address, `fullUrl`, resource and own text, with inner Bundles unpacked."""
        if depth > _BUNDLES_WITHIN_BUNDLES or (bundle := decode_part(json, _Bundle)) is None:
            raise ValidationError("not a Bundle")
        found = []
        for raw in bundle.entry or ():
            entry = decode_part(raw, _Entry) or _Entry(resource=raw)
            if (resource := bytes(entry.resource)) == b"null":
                continue
            url = entry.full_url if isinstance(entry.full_url, str) else ""
            # An entry that is no resource goes to the patient too, whose Chart counts it.
            address = decode_part(resource, _Address) or _Address("Observation")
            if url.startswith("urn:"):
                address.id = address.id or url.rpartition(":")[2]
            if address.resource_type == "Bundle":
                found += self._entries(resource, depth + 1)
            else:
                found.append((address, url, resource, bytes(raw)))
        return found


def _needs(kind: str, json: bytes) -> list[str]:
    """The ids of the Locations and Medications that a resource refers to."""
    refers = kind in ("Encounter", "Location") or kind.startswith("Medication")
    if not refers or (links := decode_part(json, _Links)) is None:
        return []
    references = [
        links.medication_reference,
        links.part_of if isinstance(links.part_of, Reference) else None,
        *(place.location for place in links.location or ()),
        *(part.item_reference for part in links.ingredient or ()),
    ]
    return [_target(reference)[1] for reference in references if reference]
