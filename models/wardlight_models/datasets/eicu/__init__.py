"""The eICU Collaborative Research Database: one Chart for each unit stay."""

from collections.abc import Iterator
from functools import cache
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any

import pandas as pd

from fhir_mapping.chart import (
    YEAR,
    Availability,
    Chart,
    Directive,
    Encounter,
    Limit,
    Note,
    Patient,
    Problem,
    Setting,
    Source,
)
from fhir_mapping.vocabulary.site import standard_vocabulary
from fhir_mapping.vocabulary.tables import SYSTEMS
from fhir_mapping.vocabulary.terms import Coded
from wardlight_models.datasets.eicu.measurements import read_measurements
from wardlight_models.datasets.eicu.notes import read_notes
from wardlight_models.datasets.eicu.tables import (
    ADMISSION,
    STAY,
    at,
    by_stay,
    find_table,
    read_table,
)
from wardlight_models.datasets.eicu.treatments import read_treatments
from wardlight_models.datasets.record import Layout, Record

_LIMITS = {
    "Full therapy": Limit.FULL_CODE,
    "Do not resuscitate": Limit.DNR,
    "No CPR": Limit.DNR,
    "No intubation": Limit.DNI,
    "Comfort measures only": Limit.COMFORT_CARE,
}
_STAY_COLUMNS = [
    "uniquepid", "hospitalid", "age", "gender", "ethnicity", "unitdischargeoffset",
    "unitdischargestatus", "hospitaldischargeoffset", "hospitaldischargestatus",
]  # fmt: skip


def read(folder: Path) -> Iterator[Record]:
    stays = read_table(folder, "patient", *_STAY_COLUMNS).sort_values(STAY)
    measurements, treatments = read_measurements(folder), read_treatments(folder)
    problems = by_stay(chain(_diagnoses(folder), _past_history(folder)))
    directives, complaints = by_stay(_directives(folder)), by_stay(_complaints(folder))
    notes = by_stay(read_notes(folder))
    with_orders = set(stays["hospitalid"][stays[STAY].isin(read_table(folder, "medication")[STAY])])
    for row in stays.to_dict("records"):
        if (stay := row[STAY]) not in measurements:
            continue
        has_orders = row["hospitalid"] in with_orders
        chart = Chart(
            _patient(row),
            measurements[stay],
            (Encounter(str(stay), Setting.ICU, ADMISSION, at(row["unitdischargeoffset"])),),
            tuple(sorted(treatments.get(stay, ()), key=lambda given: given.start)),
            _first_mentions(problems.get(stay, [])),
            directives=tuple(directives.get(stay, ())),
            complaints=tuple(complaints.get(stay, ())),
            notes=tuple(notes.get(stay, ())),
            sources={} if has_orders else {Source.ADMINISTRATIONS: Availability.UNAVAILABLE},
        )
        yield Record(chart, site=str(row["hospitalid"]), person=row["uniquepid"])


def _patient(row: dict[Any, Any]) -> Patient:
    age = None if pd.isna(row["age"]) else float(str(row["age"]).replace("> 89", "90"))
    places = (
        place for place in ("unit", "hospital") if row[f"{place}dischargestatus"] == "Expired"
    )
    return Patient(
        str(row[STAY]),
        None if age is None else ADMISSION - (age + 0.5) * YEAR,
        {"Female": "female", "Male": "male"}.get(row["gender"]),
        next((at(row[f"{place}dischargeoffset"]) for place in places), inf),
        None if pd.isna(row["ethnicity"]) else row["ethnicity"],
    )


@cache
def _meaning(text: str, icd: str) -> tuple[frozenset[str], tuple[tuple[str, str], ...]]:
    codes = tuple(
        (SYSTEMS["icd9" if code[0].isdigit() or code[0] == "V" else "icd10"], code)
        for code in icd.replace(",", " ").split()
    )
    return standard_vocabulary().terms["problem"].all(Coded(codes, (text,))), codes


def _diagnoses(folder: Path) -> Iterator[tuple[int, Problem]]:
    rows = read_table(folder, "diagnosis", "diagnosisoffset", "diagnosisstring", "icd9code")
    for stay, offset, path, icd in rows.fillna("").itertuples(index=False):
        # The first two steps of a path are headings, such as "cardiovascular|shock / hypotension".
        yield stay, Problem(*_meaning(path.split("|", 2)[-1], str(icd)), known=at(offset))


def _past_history(folder: Path) -> Iterator[tuple[int, Problem]]:
    rows = read_table(folder, "pastHistory", "pasthistoryenteredoffset", "pasthistoryvalue")
    for stay, offset, text in rows.fillna("").itertuples(index=False):
        yield stay, Problem(*_meaning(text, ""), known=at(offset))


def _first_mentions(problems: list[Problem]) -> tuple[Problem, ...]:
    latest_first = sorted(problems, key=lambda problem: -problem.known)
    first = {(each.groups, each.codes): each for each in latest_first if each.groups or each.codes}
    return tuple(first.values())


def _directives(folder: Path) -> Iterator[tuple[int, Directive]]:
    rows = read_table(folder, "carePlanGeneral", "cplitemoffset", "cplitemvalue")
    for stay, offset, value in rows[rows["cplitemvalue"].isin(_LIMITS)].itertuples(index=False):
        yield stay, Directive(_LIMITS[value], at(offset))


def _complaints(folder: Path) -> Iterator[tuple[int, Note]]:
    rows = read_table(folder, "admissionDx", "admitdxenteredoffset", "admitdxpath", "admitdxname")
    for stay, offset, path, name in rows.dropna().itertuples(index=False):
        if "|All Diagnosis|" in path:
            text = f"{name}; after surgery" if "|Operative|" in path else name
            yield stay, Note(text, at(offset), at(offset))


LAYOUT = Layout(
    "eicu",
    "eICU Collaborative Research Database",
    lambda folder: all(find_table(folder, name) for name in ("patient", "treatment")),
    read,
    "Contains information from the eICU Collaborative Research Database Demo 2.0 (PhysioNet), "
    "used under ODbL 1.0 (https://opendatacommons.org/licenses/odbl/1-0/), with hourly values "
    "from Yet Another ICU Benchmark (van de Water et al., ICLR 2024). Johnson et al., "
    "doi:10.13026/4mxk-na84. Pollard et al., Scientific Data 2018;5:180178. Goldberger et al., "
    "Circulation 2000;101(23):e215-e220.",
)
