"""Vital signs, results, oxygen and consciousness of eICU stays."""

from pathlib import Path

import numpy as np
import pandas as pd

from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Measurements
from fhir_mapping.vocabulary.concepts import CONCEPTS, OxygenDevice
from wardlight_models.datasets.eicu.charting import charted
from wardlight_models.datasets.eicu.tables import ADMISSION, STAY, find_table, read_table
from wardlight_models.datasets.record import concept_columns

_HOURLY = concept_columns(
    """hr=heart_rate resp=resp_rate sbp=sbp dbp=dbp map=map temp=temperature o2sat=spo2 fio2=fio2
    po2=pao2 pco2=paco2 ph=ph_arterial be=base_excess lact=lactate na=sodium k=potassium
    cl=chloride bicar=bicarbonate bun=bun crea=creatinine glu=glucose ca=calcium mg=magnesium
    cai=calcium_ionized phos=phosphate alb=albumin bili=bilirubin_total bili_dir=bilirubin_direct
    alp=alp alt=alt ast=ast tnt=troponin_t crp=crp wbc=wbc plt=platelets hgb=hemoglobin mcv=mcv
    neut=neutrophils_pct lymph=lymphocytes_pct bnd=bands_pct ptt=ptt inr_pt=inr fgn=fibrinogen
    urine=urine_output"""
)
_OXYGEN_WORDS = {
    r"oxygen therapy \(< 40%": OxygenDevice.NASAL_CANNULA,
    r"oxygen therapy \((?:40|> 60)": OxygenDevice.MASK,
    "on-invasive ventilation": OxygenDevice.NON_INVASIVE_VENTILATION,
}


def read_measurements(folder: Path) -> dict[int, Measurements]:
    """For each stay that has vital signs."""
    vitals = _hourly(folder)
    rows = pd.concat([vitals, _glasgow(folder), *_oxygen(folder)])
    rows = rows[rows[STAY].isin(vitals[STAY].unique())]
    stays = {}
    for stay, part in rows.groupby(STAY):
        concept, offset, entered, value = part.iloc[:, 1:].to_numpy(np.float64).T
        times = ADMISSION + 60 * offset, ADMISSION + 60 * entered
        stays[int(str(stay))] = Measurements.of(concept, *times, value)
    return stays


def _rows(
    stay: object, concept: object, offset: object, entered: object, value: object
) -> pd.DataFrame:
    return pd.DataFrame(
        {STAY: stay, "concept": concept, "offset": offset, "entered": entered, "value": value}
    )


def _hourly(folder: Path) -> pd.DataFrame:
    """The hourly extract of Yet Another ICU Benchmark, in the folder or beside it.

    Without one, the publisher's chart tables are read.
    """
    places = (folder, folder.resolve().with_name(f"{folder.resolve().name}-yaib"))
    path = next((path for place in places for path in place.glob("los/*/dyn.parquet")), None)
    if path is None:
        if find_table(folder, "vitalPeriodic") or find_table(folder, "nurseCharting"):
            return charted(folder)
        raise InputError(
            f"{folder} has no vital signs: add vitalPeriodic or nurseCharting, or put YAIB's los "
            f"extract in {places[1]}"
        )
    table = pd.read_parquet(path)
    # A row sums up the hour that starts at its time, so it is known an hour later.
    table["offset"] = table["time"].dt.total_seconds() / 60 + 60
    long = table.melt(["stay_id", "offset"], list(_HOURLY)).dropna()
    concept = long["variable"].map(_HOURLY)
    return _rows(long["stay_id"], concept, long["offset"], long["offset"], long["value"])


def _glasgow(folder: Path) -> pd.DataFrame:
    exam = read_table(folder, "physicalExam", "physicalexamoffset", "physicalexampath")
    found = exam["physicalexampath"].str.extract(r"/GCS/(?:(Motor|Eyes|Verbal) Score/)?(\d+)$")
    exam = exam.assign(part=found[0].fillna("total"), points=pd.to_numeric(found[1])).dropna()
    parts = exam.groupby([STAY, "physicalexamoffset", "part"])["points"].min().unstack()
    parts = parts.reindex(columns=["Motor", "Eyes", "Verbal", "total"])
    total = parts["total"].fillna(parts["Motor"] + parts["Eyes"] + parts["Verbal"]).reset_index()
    offset = total["physicalexamoffset"]
    return _rows(total[STAY], CONCEPTS["gcs_total"].index, offset, offset, total["total"])


def _oxygen(folder: Path) -> list[pd.DataFrame]:
    columns = ("respchartoffset", "respchartentryoffset", "respchartvaluelabel", "respchartvalue")
    charted = read_table(folder, "respiratoryCharting", *columns)
    flows = charted[charted["respchartvaluelabel"].isin(["LPM O2", "Oxygen Flow Rate"])]
    litres = pd.to_numeric(flows["respchartvalue"], errors="coerce")
    offset, entered = flows["respchartoffset"], flows["respchartentryoffset"]
    frames = [_rows(flows[STAY], CONCEPTS["o2_flow"].index, offset, entered, litres)]
    for table, time, text in (
        ("treatment", "treatmentoffset", "treatmentstring"),
        ("carePlanGeneral", "cplitemoffset", "cplitemvalue"),
    ):
        noted = read_table(folder, table, time, text)
        for words, device in _OXYGEN_WORDS.items():
            rows = noted[noted[text].str.contains(words, na=False)]
            index = CONCEPTS["o2_device"].index
            frames.append(_rows(rows[STAY], index, rows[time], rows[time], int(device)))
    return frames
