"""From FHIR's CodeableConcept to the codes and words that the vocabulary matches."""

from typing import Any

from msgspec import Raw

from fhir_mapping.chart import Code
from fhir_mapping.reading.decoding import decode_part
from fhir_mapping.reading.resources import Coding, Concept, Concepts
from fhir_mapping.vocabulary.tables import SYSTEM_ALIASES, SYSTEMS
from fhir_mapping.vocabulary.terms import Coded

_CONCEPTS: Any = Concepts
_STANDARD_SYSTEMS = frozenset(SYSTEMS.values())


def coded(concepts: Concepts) -> Coded:
    """A local code counts as words too, since it is often a name such as `IV` or `Lasix`."""
    codes: list[Code] = []
    texts: list[str | None] = []
    names: list[str] = []
    for concept in concepts if isinstance(concepts, list) else [concepts]:
        if not isinstance(concept, Concept):
            texts.append(concept)
            continue
        texts.append(concept.text)
        codings: list[Coding | Concept] = [concept]
        if concept.coding:
            codings += concept.coding if isinstance(concept.coding, list) else [concept.coding]
        for coding in codings:
            texts.append(coding.display)
            if coding.code is not None:
                system, code = coding.system or "", str(coding.code).strip()
                codes.append((system := SYSTEM_ALIASES.get(system, system), code))
                if system not in _STANDARD_SYSTEMS and not code.isdigit():
                    names.append(code)
    return Coded(tuple(codes), tuple(dict.fromkeys(filter(None, texts + names))))


def coded_json(json: bytes | Raw) -> Coded:
    return coded(decode_part(json, _CONCEPTS))


def has_code(concepts: Concepts, *codes: str) -> bool:
    """Whether a status-like element holds one of these codes, in any system or as a bare word."""
    return concepts is not None and any(text.casefold() in codes for text in coded(concepts).texts)
