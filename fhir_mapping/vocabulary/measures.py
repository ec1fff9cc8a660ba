"""What an Observation's code means, and how its values become canonical."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from fhir_mapping.chart import Code
from fhir_mapping.vocabulary.concepts import CONCEPTS, Concept
from fhir_mapping.vocabulary.phrases import folded
from fhir_mapping.vocabulary.tables import SYSTEMS, read_table

Conversion = tuple[float, float]  # canonical = value * factor + offset
Scales = dict[str | None, tuple[float, float, float]]  # a `Concept.index` before each Conversion

# FHIR's vital-sign profile puts this blood-gas code on pulse oximetry too.
ANY_OXYGEN_SATURATION = (SYSTEMS["loinc"], "2708-6")


@dataclass(frozen=True)
class Measure:
    """A thing that gets charted. Most are a concept; panels and directives have none.

    `units` is keyed by exact spelling, since `G/L` and `g/L` differ; None is an absent unit.
    """

    name: str
    concept: Concept | None = None
    units: dict[str | None, Conversion] = field(default_factory=dict)

    @cached_property
    def scales(self) -> Scales:
        index = float(self.concept.index if self.concept else -1)
        return {unit: (index, *conversion) for unit, conversion in self.units.items()}

    def assuming(self, unit: str) -> "Measure":
        return replace(self, units=self.units | {None: self.units[unit]})

    def convert(self, value: float, *spellings: str | None) -> float | None:
        """The canonical value by the first known spelling; None if the unit is in doubt."""
        stated = [spelling.strip() for spelling in spellings if spelling and spelling.strip()]
        for conversion in map(self.units.get, stated) if stated else [self.units.get(None)]:
            if conversion:
                return value * conversion[0] + conversion[1]
        if stated or self.concept is None or self.concept.kind != "vital":
            return None
        # A vital sign without a unit is safe to read when only one reading of it is possible.
        readings = {value * factor + offset for factor, offset in self.units.values()}
        possible = [r for r in readings if self.concept.lowest <= r <= self.concept.highest]
        return possible[0] if len(possible) == 1 else None


class Measures:
    def __init__(self) -> None:
        self.named: dict[str, Measure] = {}
        self.codes: dict[Code, Measure] = {}
        self.texts: dict[str, Measure] = {}
        self.displays: dict[Code, str] = {}
        self.lookalikes = {
            (row["measure"], SYSTEMS[row["system"]], row["code"])
            for row in read_table("lookalikes")
        }
        for row in read_table("units"):
            name = row["measure"]
            units = self.named.setdefault(name, Measure(name, CONCEPTS[row["concept"]])).units
            for spelling in row["spellings"].split("|"):
                conversion = float(row["factor"]), float(row["offset"])
                units[None if spelling == "(none)" else spelling] = conversion
        for row in read_table("codes"):
            code, name = (SYSTEMS[row["system"]], row["code"]), row["measure"]
            self.codes[code] = self.named.setdefault(name, Measure(name))
            self.displays[code] = row["display"]
        self.codes |= {(SYSTEMS["concept"], name): self.named[name] for name in CONCEPTS}

    def find(
        self, codes: tuple[Code, ...], texts: tuple[str, ...], *, in_lab: bool
    ) -> Measure | None:
        """The most specific measure among the codings, unless one of them is its look-alike."""
        found = {
            code: measure
            for code in codes
            if (measure := self.codes.get(code) or self.codes.get(("", code[1])))
        }
        if in_lab and ANY_OXYGEN_SATURATION in found:
            found[ANY_OXYGEN_SATURATION] = self.named["sao2"]
        ranked = sorted(found, key=lambda code: code == ANY_OXYGEN_SATURATION)
        candidates = [found[code] for code in ranked]
        candidates += filter(None, (self.texts.get(folded(text)) for text in texts))
        candidates.sort(key=lambda measure: (measure.name == "panel", measure.concept is None))
        for measure in candidates:
            if not any(
                (measure.name, *code) in self.lookalikes for code in codes if code not in found
            ):
                return measure
        return None
