"""The small elements that every resource is made of."""

from collections import Counter
from enum import StrEnum
from functools import cache, lru_cache
from math import isfinite
from typing import Any

from fhir_mapping.chart import Chart, Code
from fhir_mapping.reading.times import in_utc
from fhir_mapping.state import innermost_last
from fhir_mapping.vocabulary.tables import SYSTEMS, read_table

Resource = dict[str, Any]

HL7 = "http://terminology.hl7.org/CodeSystem"


class Style(StrEnum):
    """Whose habits to write in. The vendor styles imitate what their documents describe."""

    US_CORE = "us-core"
    EPIC = "epic"
    ORACLE = "oracle"


# Both vendors put a coding of their own ahead of the standard ones.
LOCAL_SYSTEMS = {
    Style.EPIC: "urn:oid:2.999.1.7.2.707679",
    Style.ORACLE: "https://fhir.example.org/tenant/codeSet/72",
}


def coding(system: str, code: str, display: str = "") -> Resource:
    """`system` is a URI or a short name from `SYSTEMS`."""
    return present(system=SYSTEMS.get(system, system), code=code, display=display)


def coded(system: str, code: str, display: str = "") -> Resource:
    return {"coding": [coding(system, code, display)]}


def worded(codes: tuple[Code, ...], text: str) -> Resource:
    return present(coding=[coding(*code) for code in codes], text=text)


@cache
def term(topic: str, meaning: str) -> Resource:
    """A meaning from `terms.csv`, by the first code listed for it, if any, and in words."""
    rows = (
        row for row in read_table("terms") if (row["topic"], row["meaning"]) == (topic, meaning)
    )
    row = next(rows, {"codes": "", "words": meaning})
    codes = [code.split(":") for code in row["codes"].split()[:1]]
    text = next((w for w in row["words"].split("|") if len(w) > 1), "")
    return present(coding=[coding(*code) for code in codes], text=text)


def quantity(value: float, unit: str) -> Resource:
    return {"value": value, "unit": unit, "system": SYSTEMS["ucum"], "code": unit}


def present(**elements: Any) -> Resource:
    """FHIR allows no empty element."""
    return {key: value for key, value in elements.items() if value not in (None, "", [], {})}


@lru_cache(maxsize=4096)
def instant(time: float) -> str | None:
    """None for "since always" and "not yet over"."""
    return in_utc(time) if isfinite(time) else None


def period(start: float, end: float) -> Resource:
    return present(start=instant(start), end=instant(end))


class Record:
    """One patient's record while it is written: it hands out ids and references."""

    def __init__(self, chart: Chart, style: Style) -> None:
        self.chart = chart
        self.style = style
        self.subject = {"reference": f"Patient/{chart.patient.id}"}
        self._stays = [
            (stay.start, stay.end, {"reference": f"Encounter/{stay.id}"})
            for stay in reversed(innermost_last(chart))
        ]
        self._written: Counter[str] = Counter()

    def new(self, resource_type: str) -> Resource:
        """An empty resource whose id is the patient's and a running number."""
        self._written[resource_type] += 1
        number = self._written[resource_type]
        return {"resourceType": resource_type, "id": f"{self.chart.patient.id}-{number}"}

    def encounter_at(self, time: float) -> Resource | None:
        for start, end, reference in self._stays:
            if start <= time <= end:
                return reference
        return None
