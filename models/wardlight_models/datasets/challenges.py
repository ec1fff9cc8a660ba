"""The PhysioNet/Computing in Cardiology Challenges of 2012 and 2019, packed or unpacked.

A record's `site` is its set: A, B or C.
"""

import csv
import io
import tarfile
from collections.abc import Iterator
from math import inf
from pathlib import Path, PurePosixPath

import numpy as np

from fhir_mapping.chart import (
    DAY,
    HOUR,
    YEAR,
    Availability,
    Chart,
    Encounter,
    Note,
    Patient,
    Problem,
    Setting,
    Source,
    Treatment,
)
from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Floats, Measurements
from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.vocabulary.tables import SYSTEMS
from wardlight_models.datasets.record import Layout, Record, concept_columns, new_year

_NO_DRUGS = {Source.ADMINISTRATIONS: Availability.UNAVAILABLE}
_SEXES = {0.0: "female", 1.0: "male"}
_FIO2, _CALCIUM = CONCEPTS["fio2"].index, CONCEPTS["calcium"].index


_IN_BOTH = """HR=heart_rate Temp=temperature MAP=map FiO2=fio2 pH=ph_arterial PaCO2=paco2 SaO2=sao2
    HCO3=bicarbonate AST=ast BUN=bun Creatinine=creatinine Glucose=glucose Lactate=lactate
    TroponinI=troponin_i WBC=wbc Platelets=platelets """
_COLUMNS_2012 = concept_columns(
    _IN_BOTH
    + """RespRate=resp_rate SysABP=sbp NISysABP=sbp DiasABP=dbp NIDiasABP=dbp NIMAP=map PaO2=pao2
    HCT=hematocrit GCS=gcs_total Urine=urine_output Na=sodium K=potassium Mg=magnesium ALP=alp
    ALT=alt Bilirubin=bilirubin_total Cholesterol=cholesterol Albumin=albumin Height=height
    Weight=weight TroponinT=troponin_t"""
)
_COLUMNS_2019 = concept_columns(
    _IN_BOTH
    + """O2Sat=spo2 SBP=sbp DBP=dbp Resp=resp_rate EtCO2=etco2 BaseExcess=base_excess PTT=ptt
    Alkalinephos=alp Calcium=calcium Chloride=chloride Bilirubin_direct=bilirubin_direct
    Magnesium=magnesium Phosphate=phosphate Potassium=potassium Bilirubin_total=bilirubin_total
    Hct=hematocrit Hgb=hemoglobin Fibrinogen=fibrinogen"""
)
_PRESSURES = [CONCEPTS[name].index for name in ("sbp", "dbp", "map")]
# The kind of unit is all that the 2012 set says of why a patient came.
_ADMITTED_FOR = {1.0: "heart disease", 2.0: "cardiac surgery", 4.0: "after surgery"}
_SEPSIS_LABEL_LEADS = 6 * HOUR
_IONISED_CALCIUM_BELOW = 3


def _texts(folder: Path, prefix: str, suffix: str) -> Iterator[tuple[str, str, str]]:
    """The set, name and text of each record, from folders or else from their archives."""
    parts = {
        part.name[len(prefix)].upper(): part for part in sorted(folder.glob(f"{prefix}?*"))[::-1]
    }
    for letter, part in sorted(parts.items()):
        if part.is_dir():
            for path in sorted(part.rglob(f"*{suffix}")):
                yield letter, path.stem, path.read_text(encoding="utf-8-sig")
            continue
        with tarfile.open(part) as archive:
            for member in archive:
                if member.name.endswith(suffix) and (file := archive.extractfile(member)):
                    yield letter, PurePosixPath(member.name).stem, file.read().decode("utf-8-sig")


def _measurements(concept: Floats, time: Floats, value: Floats) -> Measurements:
    value = np.where(concept == _FIO2, value * 100, value)
    # A pressure of 0 is a line being flushed, and such a calcium is an ionised one misfiled.
    wrong = np.isin(concept, _PRESSURES) & (value == 0)
    wrong |= (concept == _CALCIUM) & (value < _IONISED_CALCIUM_BELOW)
    return Measurements.of(concept[~wrong], time[~wrong], time[~wrong], value[~wrong])


def read_2012(folder: Path) -> Iterator[Record]:
    start = new_year(2012)
    outcomes = {
        row["RecordID"]: row
        for path in sorted(folder.glob("Outcomes-?.txt"))
        for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    }
    for letter, name, text in _texts(folder, "set-", ".txt"):
        if name not in outcomes:
            raise InputError(f"{folder} lacks outcomes for set {letter}: add its Outcomes file")
        rows = [
            (parameter, start + int(clock[:-3]) * HOUR + int(clock[-2:]) * 60, float(value))
            for clock, parameter, value in filter(None, csv.reader(text.splitlines()[1:]))
            if parameter and float(value) >= 0
        ]
        yield Record(_chart_2012(name, start, rows, outcomes[name]), site=letter)


def _chart_2012(
    name: str, start: float, rows: list[tuple[str, float, float]], outcome: dict[str, str]
) -> Chart:
    facts = {parameter: value for parameter, _, value in rows}
    # Stays are given in whole days, and all outlasted the 48 hours on record.
    end = start + max(float(outcome["Length_of_stay"]), 2.5) * DAY
    survival = float(outcome["Survival"])
    death = max(start + survival * DAY, end + DAY) if survival >= 0 else inf
    measured = [(_COLUMNS_2012[p], time, value) for p, time, value in rows if p in _COLUMNS_2012]
    reason = _ADMITTED_FOR.get(facts.get("ICUType", 0))
    return Chart(
        Patient(
            name,
            start - facts["Age"] * YEAR if "Age" in facts else None,
            _SEXES.get(facts.get("Gender", -1)),
            end if outcome["In-hospital_death"] == "1" else death,
        ),
        _measurements(*np.array(measured).reshape(-1, 3).T),
        (Encounter(name, Setting.ICU, start, end),),
        tuple(
            Treatment("invasive_ventilation", "", time, time, time)
            for parameter, time, _ in rows
            if parameter == "MechVent"
        ),
        complaints=(Note(reason, start, start),) if reason else (),
        sources=_NO_DRUGS,
    )


def read_2019(folder: Path) -> Iterator[Record]:
    """Sepsis becomes a diagnosis made at its onset, six hours after the label turns to 1."""
    origin = new_year(2019)
    for letter, name, text in _texts(folder, "training_set", ".psv"):
        header, _, body = text.partition("\n")
        table = np.loadtxt(io.StringIO(body), delimiter="|", ndmin=2)
        columns = dict(zip(header.strip().split("|"), table.T, strict=True))
        times = origin + columns["ICULOS"] * HOUR
        values = np.array([columns[column] for column in _COLUMNS_2019])
        which, when = np.nonzero(~np.isnan(values))
        concepts = np.array(list(_COLUMNS_2019.values()), float)
        onsets = times[columns["SepsisLabel"] == 1][:1] + _SEPSIS_LABEL_LEADS
        sepsis = ((SYSTEMS["icd10"], "A41.9"),)
        birth = origin - round(float(columns["Age"][0])) * YEAR
        chart = Chart(
            Patient(name, birth, _SEXES.get(columns["Gender"][0])),
            _measurements(concepts[which], times[when], values[which, when]),
            (Encounter(name, Setting.ICU, float(times[0]), float(times[-1])),),
            problems=tuple(Problem(frozenset({"infection"}), sepsis, t) for t in onsets.tolist()),
            sources=_NO_DRUGS,
        )
        yield Record(chart, site=letter)


_PHYSIONET = "Goldberger et al., Circulation 2000;101(23):e215-e220."
LAYOUT_2012 = Layout(
    "physionet2012",
    "PhysioNet/CinC Challenge 2012",
    lambda folder: any(folder.glob("Outcomes-?.txt")) and any(folder.glob("set-?*")),
    read_2012,
    "Contains information from the PhysioNet/Computing in Cardiology Challenge 2012, 1.0.0 "
    "(PhysioNet), used under ODC-By 1.0 (https://opendatacommons.org/licenses/by/1-0/). "
    f"Silva et al., Computing in Cardiology 2012;39:245-248. {_PHYSIONET}",
)
LAYOUT_2019 = Layout(
    "physionet2019",
    "PhysioNet/CinC Challenge 2019",
    lambda folder: any(folder.glob("training_set?*")),
    read_2019,
    "Contains information from the PhysioNet/Computing in Cardiology Challenge 2019, 1.0.0 "
    "(PhysioNet), used under CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/). "
    f"Reyna et al., Critical Care Medicine 2020;48(2):210-217. {_PHYSIONET}",
)
