"""MIMIC-IV in its publisher's layout (`hosp/`, `icu/` and `ed/`), as events with MEDS's codes."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from wardlight_models.datasets.eicu.tables import find_table
from wardlight_models.sources.frames import CHUNK_ROWS, SUBJECT

_FIELDS = {
    "time": ("charttime", "starttime", "intime"),
    "end": ("endtime", "outtime"),
    "known": ("storetime",),
    "number": ("valuenum", "amount"),
    "unit": ("valueuom", "amountuom"),
    "text": ("value",),
}
_RENAMED = {column: field for field, columns in _FIELDS.items() for column in columns}
_RESULT = "itemid charttime storetime value valuenum valueuom"
_ITEM_TABLES = {
    "hosp/labevents": ("LAB", _RESULT),
    "icu/chartevents": ("LAB", _RESULT),
    "icu/outputevents": ("SUBJECT_FLUID_OUTPUT", "itemid charttime storetime value valueuom"),
    "icu/inputevents": ("INFUSION_START", "itemid starttime endtime amount amountuom"),
    "icu/procedureevents": ("PROCEDURE//START", "itemid starttime endtime"),
}
_EMERGENCY_VITALS = {
    "temperature": "LOINC/8310-5//[degF]",
    "heartrate": "LOINC/8867-4///min",
    "resprate": "LOINC/9279-1///min",
    "o2sat": "LOINC/59408-5//%",
    "sbp": "LOINC/8480-6//mm[Hg]",
    "dbp": "LOINC/8462-4//mm[Hg]",
}


def recognises(folder: Path) -> bool:
    return all(find_table(folder / "hosp", name) for name in ("patients", "admissions"))


def frames(folder: Path) -> Iterator[pd.DataFrame]:
    yield from _people(folder)
    yield from _stays(folder)
    labels = pd.concat(
        [pd.Series(dtype=object)]
        + [
            rows.set_index("itemid")["label"]
            for table in ("hosp/d_labitems", "icu/d_items")
            for rows in _chunks(folder, table, "itemid label", subject=False)
        ]
    )
    for table, (kind, columns) in _ITEM_TABLES.items():
        for rows in _chunks(folder, table, columns):
            items = rows["itemid"]
            yield rows.assign(code=f"{kind}//" + items, description=items.map(labels))
    for rows in _chunks(folder, "hosp/emar", "charttime medication event_txt"):
        yield rows.assign(code="MEDICATION//" + rows["medication"] + "//" + rows["event_txt"])
    for rows in _chunks(folder, "ed/vitalsign", " ".join(["charttime", *_EMERGENCY_VITALS])):
        long = rows.rename(columns=_EMERGENCY_VITALS).melt([SUBJECT, "time"], var_name="code")
        yield long.assign(number=pd.to_numeric(long.pop("value"), errors="coerce"))


def _chunks(
    folder: Path, table: str, columns: str, *, subject: bool = True
) -> Iterator[pd.DataFrame]:
    """Nothing if the table is absent. Columns are text but for `number`, and named as `Event`'s."""
    module, name = table.split("/")
    if path := find_table(folder / module, name):
        wanted = [SUBJECT] * subject + columns.split()
        with pd.read_csv(path, usecols=wanted, dtype=str, chunksize=CHUNK_ROWS) as reader:
            for rows in (each.rename(columns=_RENAMED) for each in reader):
                if "number" in rows:
                    rows["number"] = pd.to_numeric(rows["number"], errors="coerce")
                elif "text" in rows:
                    rows["number"] = pd.to_numeric(rows.pop("text"), errors="coerce")
                yield rows


def _people(folder: Path) -> Iterator[pd.DataFrame]:
    for rows in _chunks(folder, "hosp/patients", "gender anchor_age anchor_year dod"):
        born = rows["anchor_year"].astype(int) - rows["anchor_age"].astype(int)
        yield rows.assign(code="MEDS_BIRTH", time=born.astype(str) + "-01-01")
        yield rows.assign(code="GENDER//" + rows["gender"])
        # A death in hospital has its own, earlier time in `admissions`.
        yield rows.assign(code="MEDS_DEATH", time=rows["dod"] + " 23:59:59").dropna(subset="time")


def _stays(folder: Path) -> Iterator[pd.DataFrame]:
    columns = "hadm_id admittime dischtime deathtime edregtime edouttime race"
    admissions = pd.concat(_chunks(folder, "hosp/admissions", columns))
    yield admissions.assign(code="RACE//" + admissions["race"])
    for code, renamed in (
        ("HOSPITAL_ADMISSION", {"admittime": "time", "dischtime": "end"}),
        ("ED_REGISTRATION", {"edregtime": "time", "edouttime": "end"}),
        ("MEDS_DEATH", {"deathtime": "time"}),
    ):
        yield admissions.rename(columns=renamed).assign(code=code).dropna(subset="time")
    for rows in _chunks(folder, "icu/icustays", "intime outtime"):
        yield rows.assign(code="ICU_ADMISSION")
    for rows in _chunks(folder, "hosp/transfers", "eventtype careunit intime outtime"):
        unit = rows["careunit"].fillna("UNK")
        yield rows.assign(code="TRANSFER_TO//" + rows["eventtype"] + "//" + unit)
    # Diagnoses are coded at discharge.
    discharged = admissions.set_index("hadm_id")["dischtime"]
    for rows in _chunks(folder, "hosp/diagnoses_icd", "hadm_id icd_code icd_version"):
        codes = "DIAGNOSIS//ICD//" + rows["icd_version"] + "//" + rows["icd_code"].str.strip()
        yield rows.assign(code=codes, time=rows["hadm_id"].map(discharged))
