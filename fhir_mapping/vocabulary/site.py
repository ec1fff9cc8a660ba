"""The whole vocabulary: the shipped tables, with a site's own overlay on top."""

from difflib import get_close_matches
from functools import cache
from pathlib import Path

from fhir_mapping.errors import InputError
from fhir_mapping.sheets import read_sheet
from fhir_mapping.vocabulary.drugs import Drugs, Product
from fhir_mapping.vocabulary.measures import Measures
from fhir_mapping.vocabulary.phrases import folded
from fhir_mapping.vocabulary.tables import SYSTEM_ALIASES, SYSTEMS
from fhir_mapping.vocabulary.terms import load_terms, undotted

OVERLAY_COLUMNS = ("kind", "system", "code", "text", "maps_to", "unit")


class Vocabulary:
    def __init__(self) -> None:
        self.measures = Measures()
        self.terms = load_terms()
        self.drugs = Drugs(self.terms["route"])

    def learn(self, kind: str, system: str, code: str, text: str, maps_to: str, unit: str) -> None:
        """Take one row of an overlay, in which a site's word outranks the shipped tables."""
        if not code and not text:
            raise InputError("give a code or a text")
        key = (SYSTEMS.get(system.casefold()) or SYSTEM_ALIASES.get(system, system), code)
        if kind == "measurement":
            measure = self.measures.named[_one_of(maps_to, list(self.measures.named))]
            if unit:
                measure = measure.assuming(_unit_of(unit, [u for u in measure.units if u]))
            if code:
                self.measures.codes[key] = measure
            else:
                self.measures.texts[folded(text)] = measure
        elif kind == "unit":
            units = self.measures.named[_one_of(maps_to, list(self.measures.named))].units
            units[text] = units[_unit_of(unit, [u for u in units if u])]
        elif kind == "drug":
            drug = self.drugs.ingredients[_one_of(maps_to, list(self.drugs.ingredients))]
            if code:
                self.drugs.codes[key] = Product((drug,))
            else:
                self.drugs.names.add(text, drug, replace=True)
        else:
            terms = self.terms[_one_of(kind, ["measurement", "unit", "drug", *self.terms])]
            meaning = _one_of(maps_to, terms.meanings)
            if code:
                terms.codes[undotted(key)] = [meaning]
            else:
                terms.phrases.add(text, meaning, replace=True)


def _one_of(word: str, choices: list[str]) -> str:
    def plain(text: str) -> str:
        return text.casefold().replace(" ", "_")

    by_plain = {plain(choice): choice for choice in choices}
    if plain(word) in by_plain:
        return by_plain[plain(word)]
    near = get_close_matches(plain(word), by_plain, n=3, cutoff=0.3)
    raise InputError(f"{word!r} is not known; the nearest are {', '.join(near or choices[:3])}")


def _unit_of(unit: str, spellings: list[str]) -> str:
    if unit not in spellings:
        raise InputError(f"the unit must be one of {', '.join(spellings) or '(none)'}")
    return unit


@cache
def standard_vocabulary() -> Vocabulary:
    return Vocabulary()


def load_vocabulary(overlay: Path | None = None) -> Vocabulary:
    """An overlay row with nothing under `maps_to` is not yet confirmed, and is passed over."""
    if overlay is None:
        return standard_vocabulary()
    vocabulary = Vocabulary()
    rows = [row for row in read_sheet(overlay, ("kind", "maps_to")) if row.cells["maps_to"]]
    said: dict[tuple[str, ...], tuple[int, str]] = {}
    # Units come first, so that a measurement's assumed unit may be one of the site's own.
    for row in sorted(rows, key=lambda row: row.cells["kind"].casefold() != "unit"):
        kind, system, code, text, maps_to, unit = (row.cells.get(c, "") for c in OVERLAY_COLUMNS)
        kind, meaning = kind.casefold(), maps_to.casefold()
        key = (kind, system, code or folded(text), meaning if kind == "unit" else "")
        try:
            if (earlier := said.setdefault(key, (row.line, meaning)))[1] != meaning:
                raise InputError(f"line {earlier[0]} maps the same thing to {earlier[1]}")
            vocabulary.learn(kind, system, code, text, maps_to, unit)
        except InputError as error:
            raise InputError(f"{overlay}, line {row.line}: {error}") from None
    return vocabulary
