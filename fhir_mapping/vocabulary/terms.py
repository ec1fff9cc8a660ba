"""Small closed lists of meanings, each recognised by code or else by its words."""

from collections.abc import Iterable
from typing import NamedTuple

from fhir_mapping.chart import Code
from fhir_mapping.vocabulary.phrases import Phrases
from fhir_mapping.vocabulary.tables import SYSTEMS, read_table

_HIERARCHICAL = (SYSTEMS["icd10"], SYSTEMS["icd9"])


class Coded(NamedTuple):
    """All that a record says to name one thing."""

    codes: tuple[Code, ...] = ()
    texts: tuple[str, ...] = ()

    def plus(self, other: "Coded") -> "Coded":
        return Coded(self.codes + other.codes, self.texts + other.texts)


class Terms:
    def __init__(self) -> None:
        self.meanings: list[str] = []
        self.codes: dict[Code, list[str]] = {}
        self.phrases: Phrases[str] = Phrases()
        self._whole_texts: dict[str, str] = {}

    def add(self, meaning: str, codes: Iterable[Code], phrases: Iterable[str]) -> None:
        """A phrase that starts with `=` is too common to count unless it is the whole text."""
        self.meanings.append(meaning)
        for code in codes:
            self.codes.setdefault(undotted(code), []).append(meaning)
        for phrase in phrases:
            if phrase.startswith("="):
                self._whole_texts[phrase[1:].casefold()] = meaning
            else:
                self.phrases.add(phrase, meaning)

    def by_code(self, coded: Coded) -> list[str]:
        """An ICD code also matches each of its parents; a code without a system matches any."""
        found: list[str] = []
        for system, code in map(undotted, coded.codes):
            lengths = range(1, len(code)) if system in _HIERARCHICAL else ()
            for key in ((system, code), ("", code), *((system, code[:n]) for n in lengths)):
                found += self.codes.get(key, ())
        return found

    def by_words(self, coded: Coded) -> list[str]:
        found: list[str] = []
        for text in coded.texts:
            whole = self._whole_texts.get(text.casefold().strip())
            found += [whole] if whole else self.phrases.asserted(text)
        return found

    def all(self, coded: Coded) -> frozenset[str]:
        return frozenset(self.by_code(coded) + self.by_words(coded))

    def first(self, coded: Coded) -> str | None:
        return next(iter(self.by_code(coded) or self.by_words(coded)), None)


def undotted(code: Code) -> Code:
    system, value = code
    return (system, value.replace(".", "").upper()) if system in _HIERARCHICAL else code


def load_terms() -> dict[str, Terms]:
    topics: dict[str, Terms] = {"problem": Terms()}
    for row in read_table("terms"):
        pairs = (code.split(":") for code in row["codes"].split())
        codes = [(SYSTEMS[system], code) for system, code in pairs]
        topics.setdefault(row["topic"], Terms()).add(row["meaning"], codes, row["words"].split("|"))
    for row in read_table("problems"):
        systems = ("icd10", "icd9", "snomed")
        codes = [(SYSTEMS[system], code) for system in systems for code in row[system].split()]
        topics["problem"].add(row["group"], codes, row["words"].split("|"))
    for topic, system in (("procedure", "treatment"), ("problem", "problem")):
        for meaning in topics[topic].meanings:
            topics[topic].codes[SYSTEMS[system], meaning] = [meaning]
    return topics
