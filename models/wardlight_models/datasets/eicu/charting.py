"""The full database's own vital signs and results, read a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fhir_mapping.vocabulary.concepts import CONCEPTS
from fhir_mapping.vocabulary.site import standard_vocabulary
from wardlight_models.datasets.eicu.tables import STAY, find_table
from wardlight_models.datasets.record import concept_columns

_CHUNK_ROWS = 1_000_000
_MONITORS = {
    "vitalPeriodic": concept_columns(
        """heartrate=heart_rate respiration=resp_rate sao2=spo2 temperature=temperature etco2=etco2
        systemicsystolic=sbp systemicdiastolic=dbp systemicmean=map"""
    ),
    "vitalAperiodic": concept_columns(
        "noninvasivesystolic=sbp noninvasivediastolic=dbp noninvasivemean=map"
    ),
}
# Each name's concept, and the unit that the name implies.
_NURSES = {
    "Heart Rate": ("heart_rate", "/min"),
    "Respiratory Rate": ("resp_rate", "/min"),
    "O2 Saturation": ("spo2", "%"),
    "Temperature (C)": ("temperature", "Cel"),
    "Temperature (F)": ("temperature", "[degF]"),
    "GCS Total": ("gcs_total", "{score}"),
    **{
        f"{how} BP {part}": (concept, "mm[Hg]")
        for how in ("Non-Invasive", "Invasive")
        for part, concept in (("Systolic", "sbp"), ("Diastolic", "dbp"), ("Mean", "map"))
    },
}
_LABS = {
    name: name.replace(" ", "_")
    for name in (
        *("albumin", "anion gap", "bicarbonate", "calcium", "chloride", "creatinine", "glucose"),
        *("fibrinogen", "lactate", "lipase", "magnesium", "phosphate", "potassium", "sodium"),
        "total protein",
    )
} | {
    "-bands": "bands_pct", "-lymphs": "lymphocytes_pct", "-polys": "neutrophils_pct",
    "ALT (SGPT)": "alt", "AST (SGOT)": "ast", "alkaline phos.": "alp", "BNP": "bnp", "BUN": "bun",
    "Base Excess": "base_excess", "CRP": "crp", "FiO2": "fio2", "HCO3": "bicarbonate",
    "Hct": "hematocrit", "Hgb": "hemoglobin", "MCV": "mcv", "O2 Sat (%)": "sao2", "PT": "pt",
    "PT - INR": "inr", "PTT": "ptt", "RDW": "rdw", "WBC x 1000": "wbc", "pH": "ph_arterial",
    "bedside glucose": "glucose", "direct bilirubin": "bilirubin_direct", "paCO2": "paco2",
    "ionized calcium": "calcium_ionized", "paO2": "pao2", "platelets x 1000": "platelets",
    "total bilirubin": "bilirubin_total", "troponin - I": "troponin_i",
    "troponin - T": "troponin_t",
}  # fmt: skip
_COLUMNS = [STAY, "concept", "offset", "entered", "value"]


def charted(folder: Path) -> pd.DataFrame:
    """Rows of stay, concept, offset, the offset at which it was entered, and value."""
    return pd.concat([*_monitored(folder), *_by_nurses(folder), *_results(folder)])


def _chunks(folder: Path, name: str, *columns: str) -> Iterator[pd.DataFrame]:
    if path := find_table(folder, name):
        wanted = [STAY, *columns]
        with pd.read_csv(path, usecols=wanted, chunksize=_CHUNK_ROWS, low_memory=False) as reader:
            yield from (rows[wanted] for rows in reader)


def _monitored(folder: Path) -> Iterator[pd.DataFrame]:
    """A monitor's unchecked values become hourly medians, known when their hour ends."""
    for table, concepts in _MONITORS.items():
        for rows in _chunks(folder, table, "observationoffset", *concepts):
            rows["offset"] = rows.pop("observationoffset") // 60 * 60 + 60
            medians = rows.groupby([STAY, "offset"], as_index=False).median()
            long = medians.melt([STAY, "offset"], var_name="concept").dropna()
            yield long.assign(concept=long["concept"].map(concepts), entered=long["offset"])[
                _COLUMNS
            ]


def _by_nurses(folder: Path) -> Iterator[pd.DataFrame]:
    columns = ("offset", "entryoffset", "value", "celltypevalname")
    for rows in _chunks(folder, "nurseCharting", *(f"nursingchart{each}" for each in columns)):
        for name, part in rows.groupby("nursingchartcelltypevalname"):
            if name in _NURSES:
                yield from _converted(part, *_NURSES[str(name)])


def _results(folder: Path) -> Iterator[pd.DataFrame]:
    names = ["labname", "labmeasurenamesystem"]
    for rows in _chunks(
        folder, "lab", "labresultoffset", "labresultrevisedoffset", "labresult", *names
    ):
        for (name, unit), part in rows.fillna({names[1]: ""}).groupby(names):
            if name in _LABS:
                yield from _converted(part, _LABS[str(name)], str(unit) or None)


def _converted(rows: pd.DataFrame, concept: str, unit: str | None) -> Iterator[pd.DataFrame]:
    """The first columns are the stay, the two offsets and the value. An unknown unit gives none."""
    if conversion := standard_vocabulary().measures.named[concept].units.get(unit):
        stay, offset, entered, value = (rows.iloc[:, column] for column in range(4))
        value = pd.to_numeric(value, errors="coerce") * conversion[0] + conversion[1]
        cells = (stay, CONCEPTS[concept].index, offset, entered.fillna(offset), value)
        yield pd.DataFrame(dict(zip(_COLUMNS, cells, strict=True))).dropna()
