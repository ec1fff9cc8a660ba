"""Emergency visits from the US National Hospital Ambulatory Medical Care Survey.

The survey gives no times. A visit becomes two hours in the emergency department, with its vital
signs on arrival, and then a day in the unit that admitted the patient. Its treatments fall in
the first hour but are known only afterwards, so they are outcomes and never inputs.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from math import inf, nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fhir_mapping.chart import (
    DAY,
    HOUR,
    YEAR,
    Chart,
    Encounter,
    Note,
    Patient,
    Problem,
    Setting,
    Treatment,
)
from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Measurements
from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.datasets.record import Layout, Record, new_year
from wardlight_models.features.complaints import REASON_FOR_VISIT

_FILE = re.compile(r"ed(\d{4})(_sas\.zip|_sas\.sas7bdat|\.csv\.gz|\.csv|\.zip)", re.IGNORECASE)
_VISIT = 2 * HOUR
_DOPPLER = 998

_MEASURED = {
    "PULSE": "heart_rate",
    "RESPR": "resp_rate",
    "BPSYS": "sbp",
    "BPDIAS": "dbp",
    "POPCT": "spo2",
    "TEMPF": "temperature",
    "PAINSCALE": "pain",
    "IMMEDR": "triage_acuity",
}
_PROBLEMS = {
    "CHF": "heart_failure",
    "CAD": "coronary_disease",
    "HTN": "hypertension",
    "CEBVD": "cerebrovascular_disease",
    "COPD": "copd",
    "ASTHMA": "asthma",
    "CKD": "chronic_kidney_disease",
    "ESRD": "end_stage_kidney_disease",
    "EDDIAL": "end_stage_kidney_disease",
    **dict.fromkeys(("DIABETES", "DIABTYP0", "DIABTYP1", "DIABTYP2"), "diabetes"),
    "CANCER": "cancer",
    "HPE": "thromboembolism",
    "EDHIV": "hiv",
    "ALZHD": "dementia",
    "DEPRN": "depression",
    "ETOHAB": "alcohol_use",
    "SUBSTAB": "substance_use",
    "OBESITY": "obesity",
    "OSA": "sleep_apnoea",
    "HYPLIPID": "hyperlipidaemia",
    "OSTPRSIS": "osteoporosis",
}
_REASONS = [f"RFV{n}" for n in range(1, 6)]
_FACTS = [
    "AGE", "AGEDAYS", "SEX", "ARREMS", "RACERETH", "HOSPCODE", "DOA", "DIEDED", "HDSTAT",
    "ADMITHOS", "OBSHOS", "ADMIT", "IVFLUIDS", "ENDOINT",
]  # fmt: skip
_RACES = {1.0: "White", 2.0: "Black", 3.0: "Hispanic", 4.0: "Other"}
_UNITS = {1.0: Setting.ICU} | dict.fromkeys((2.0, 3.0, 4.0, 5.0, 6.0), Setting.WARD)

# Multum classes and drugs that count, and those that do not. Without a route, epinephrine and
# phenylephrine are mostly not given for shock, so only four drugs count as vasoactive.
_DRUGS = {
    "antimicrobial": ("001", "d01115 a11325 n08069"),
    "antiarrhythmic": ("385 386 387 388 389", "d00059 d00143"),
    "diuretic": ("049 154 155 156 157 158 475", "a55520"),
    "inhaled_bronchodilator": ("180 181 299", "d00699 d00992 d00752"),
    "vasoactive": ("d00323 d00216 d00215 d00398", ""),
    "anticoagulant": ("082 261 262 283 285", "d07385"),
    "steroid": ("301 d00626", "d04276"),
}


def _years(folder: Path) -> dict[int, Path]:
    matches = (_FILE.fullmatch(path.name) for path in sorted(folder.glob("[eE][dD]*")))
    return {int(match[1]): folder / match[0] for match in matches if match}


def _table(path: Path, year: int) -> pd.DataFrame:
    name = path.name.lower()
    if ".csv" in name:
        return pd.read_csv(path, dtype=str, keep_default_na=False)
    if "_sas" in name:
        source: Any = path
        if name.endswith(".zip"):
            with zipfile.ZipFile(path) as archive:
                source = io.BytesIO(archive.read(archive.namelist()[0]))
        return pd.read_sas(source, format="sas7bdat", encoding="latin-1")
    if not (positions := path.with_name(f"ed{year}_layout.csv")).exists():
        raise InputError(f"{path} is fixed-width, and needs {positions.name} (variable,start,end)")
    layout = pd.read_csv(positions)
    spans = list(zip(layout["start"] - 1, layout["end"], strict=True))
    return pd.read_fwf(
        path, colspecs=spans, names=list(layout["variable"]), dtype=str, compression="zip"
    )


def _given(table: pd.DataFrame, numbers: pd.DataFrame) -> pd.DataFrame:
    given = pd.DataFrame(False, table.index, list(_DRUGS))
    for slot in (name[5:] for name in table.columns if re.fullmatch(r"GPMED\d+", name)):
        names = [
            f"DRUGID{slot}",
            *(f"RX{slot}{part}{n}" for part in ("CAT", "V1C") for n in "1234"),
        ]
        in_emergency = pd.to_numeric(table[f"GPMED{slot}"], errors="coerce").isin([1, 3])
        codes = table.loc[in_emergency, table.columns.intersection(names)]
        for kind, (counts, except_for) in _DRUGS.items():
            hit = codes.isin(counts.split()).any(axis=1) & ~codes.isin(except_for.split()).any(
                axis=1
            )
            given.loc[hit.index[hit], kind] = True
    return given.assign(
        fluid_bolus=numbers["IVFLUIDS"] == 1, invasive_ventilation=numbers["ENDOINT"] == 1
    )


def read(folder: Path) -> Iterator[Record]:
    concepts = np.array([CONCEPTS[name].index for name in _MEASURED.values()])
    for year, path in sorted(_years(folder).items()):
        table = _table(path, year).rename(columns={"PAIN": "PAINSCALE"})
        table = table.astype({"AGE": float})
        numbers = table.reindex(columns=[*_MEASURED, *_PROBLEMS, *_REASONS, *_FACTS])
        numbers = numbers.apply(pd.to_numeric, errors="coerce")
        measured = numbers[list(_MEASURED)].where(lambda values: values >= 0)
        measured[["PULSE", "BPDIAS"]] = measured[["PULSE", "BPDIAS"]].replace(_DOPPLER, nan)
        measured["TEMPF"] = (measured["TEMPF"] / 10 - 32) / 1.8
        start = new_year(year)
        times, given = np.full(len(concepts), start), _given(table, numbers)
        for number, (visit, values, kinds) in enumerate(
            zip(numbers.to_dict("records"), measured.to_numpy(), given.to_numpy(), strict=True)
        ):
            if visit["DOA"] != 1:
                rows = Measurements.of(concepts, times, times, values)
                chart = _chart(
                    f"{year}-{number}", start, visit, rows, given.columns[kinds].tolist()
                )
                site = f"{year}-{visit['HOSPCODE']:.0f}"
                yield Record(chart, site, labels={"transfusion": nan})


def _chart(
    name: str, start: float, visit: dict[Any, float], measured: Measurements, given: list[str]
) -> Chart:
    end, treated = start + _VISIT, start + HOUR
    ambulance = {1.0: True, 2.0: False}.get(visit["ARREMS"])
    encounters = [Encounter(name, Setting.EMERGENCY, start, end, by_ambulance=ambulance)]
    if 1 in (visit["ADMITHOS"], visit["OBSHOS"]):
        unit = _UNITS.get(visit["ADMIT"], Setting.UNKNOWN)
        encounters.append(Encounter(f"{name}-stay", unit, end + 1, end + DAY))
    died = end if visit["DIEDED"] == 1 else end + DAY if visit["HDSTAT"] == 2 else inf
    age = (visit["AGEDAYS"] + 0.5) * DAY if visit["AGEDAYS"] >= 0 else (visit["AGE"] + 0.5) * YEAR
    reasons = tuple((REASON_FOR_VISIT, f"{visit[n]:.0f}") for n in _REASONS if visit[n] > 0)
    groups = sorted({group for column, group in _PROBLEMS.items() if visit[column] == 1})
    sex = {1.0: "female", 2.0: "male"}.get(visit["SEX"])
    return Chart(
        Patient(name, start - age, sex, died, _RACES.get(visit["RACERETH"])),
        measured,
        tuple(encounters),
        tuple(Treatment(kind, "", treated, treated, end + 1) for kind in given),
        tuple(Problem(frozenset({group})) for group in groups),
        complaints=(Note("", start, start, reasons),),
    )


LAYOUT = Layout(
    "nhamcs",
    "NHAMCS emergency department files",
    lambda folder: bool(_years(folder)),
    read,
    "National Center for Health Statistics, National Hospital Ambulatory Medical Care Survey, "
    "emergency department public-use data files (public domain; for statistical reporting and "
    "analysis only). Drug coding is based on the Multum Lexicon of Cerner Multum, Inc.",
)
