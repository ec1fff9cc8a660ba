"""A Survey as plain data, and as tables for a terminal."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cdshooks.checking.survey import Survey
from fhir_mapping.chart import Reason
from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.vocabulary.tables import SYSTEMS

Rows = list[dict[str, Any]]

_TITLES = {
    "models": "Which models can score",
    "inputs": "Measurements read (hours_old: of the newest value, the median over patients)",
    "never_seen": "Model inputs never seen",
    "treatments": "Treatments read",
    "unread": "Sources that could not be read in full",
    "unmapped_codes": "Unmapped codes",
    "unknown_units": "Unknown units",
    "unidentified_drugs": "Unidentified drugs (most are rightly none of the ten treatments)",
    "dropped": "Dropped, with the reason",
}
_SECTION_OF = {
    Reason.UNMAPPED_CODE: "unmapped_codes",
    Reason.UNKNOWN_UNIT: "unknown_units",
    Reason.UNIDENTIFIED_DRUG: "unidentified_drugs",
}
_SHORT_NAMES = {url: name for name, url in SYSTEMS.items()}


def sections(survey: Survey) -> dict[str, Rows]:
    def users(concept: str) -> list[str]:
        models = survey.advisor.models
        return [role for role, model in models.items() if concept in model.manifest.needs.concepts]

    found: dict[str, Rows] = {name: [] for name in _TITLES}
    for role, outcomes in survey.outcomes.items():
        rows = outcomes.most_common()
        found["models"] += [{"model": role, "outcome": why, "patients": n} for why, n in rows]
    for origin in sorted(survey.inputs, key=lambda o: (CONCEPTS[o.concept].index, o)):
        usage = survey.inputs[origin]
        hours_old = round(median(usage.hours_old), 1) if usage.hours_old else None
        counts = {"values": usage.values, "patients": usage.patients, "hours_old": hours_old}
        found["inputs"].append(origin._asdict() | counts | {"models": users(origin.concept)})
    seen = {origin.concept for origin in survey.inputs}
    found["never_seen"] = [
        {"concept": name, "models": roles}
        for name in CONCEPTS
        if name not in seen and (roles := users(name))
    ]
    found["treatments"] = [
        {"kind": kind, "name": name, "evidence": evidence, "count": n}
        for (kind, name, evidence), n in survey.treatments.most_common()
        if kind != "other_drug"
    ]
    found["unread"] = [{"source": source, "patients": n} for source, n in survey.unread.items()]
    for omission, count in survey.omissions.most_common():
        row = omission._asdict() | {"count": count}
        if section := _SECTION_OF.get(omission.reason):
            del row["reason"]
        found[section or "dropped"].append(row)
    return found


def show(found: Mapping[str, Rows], patients: int, most_rows: int) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    console.print(f"Patients: {patients:,}")
    for name, rows in found.items():
        if rows:
            is_long = name in (*_SECTION_OF.values(), "treatments", "dropped")
            shown = rows[:most_rows] if is_long else rows
            console.print(Text(f"\n{_TITLES[name]}", "bold"))
            console.print(_table(shown))
            if len(rows) > len(shown):
                console.print(f"... and {len(rows) - len(shown):,} more; --json lists them all")


def _table(rows: Sequence[Mapping[str, Any]]) -> Table:
    columns = [key for key in rows[0] if any(row[key] not in ("", None, []) for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for key in columns:
        is_number = isinstance(rows[0][key], int | float)
        table.add_column(key, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(key, row[key])) for key in columns))
    return table


def _cell(key: str, value: Any) -> str:
    if key == "system":
        value = _SHORT_NAMES.get(value) or value.rpartition("/")[2]
    if isinstance(value, list):
        value = ", ".join(value)
    text = "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
    return "".join(filter(str.isprintable, text))[:100]
