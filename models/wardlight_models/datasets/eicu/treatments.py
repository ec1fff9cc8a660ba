"""What eICU stays were given. The database holds orders, not doses, so an order stands for one."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from math import nan
from pathlib import Path

import pandas as pd

from fhir_mapping.chart import Evidence, Treatment
from fhir_mapping.vocabulary.drugs import Dose, Use, classify
from fhir_mapping.vocabulary.site import standard_vocabulary
from fhir_mapping.vocabulary.terms import Coded
from wardlight_models.datasets.eicu.tables import STAY, at, by_stay, read_table

_Given = Iterator[tuple[int, Treatment]]

# Parts of the `treatment` table's paths that name a class rather than a drug.
_CLASSES = {
    "antimicrobial": r"antibacterials|antifungal therapy|antiviral therapy",
    "fluid_bolus": r"fluid bolus|aggressive volume resuscitation",
    "antiarrhythmic": r"antiarrhythmics",
    "diuretic": r"intravenous diuretic",
    "inhaled_bronchodilator": r"\|bronchodilator",
    "transfusion": r"blood product administration",
    "invasive_ventilation": r"\|mechanical ventilation(?!\|non-invasive)|reintubation",
    "vasoactive": r"vasopressors|inotropic agent(?!\|digoxin)",
    "anticoagulant": r"anticoagulant administration",
    "steroid": r"glucocorticoid(?!.*inhaled)",
}
_BLOOD = r"(?i)prbc|ffp|platelet|transfuse|cryoprecipitate|blood products?$"
_BOLUS = r"(?i)(?:sodium chloride|ringer|saline|\bNS\b|\bLR\b).*bolus"
_ROUTE_SPELLINGS = {"svn": "inhaled", "tp": "topical", "td": "topical"}
_FIRST_NUMBER = re.compile(r"\d[\d,]*\.?\d*")
_A_DAY_OF_MINUTES = 24 * 60
# An arrest noted in the first hours is nearly always the reason for admission.
_ARREST_IN_UNIT_AFTER_MINUTES = 180


def read_treatments(folder: Path) -> dict[int, list[Treatment]]:
    noted = list(chain(_noted(folder), _airways(folder)))
    readers = (_orders, _infusions, _intake, _arrests)
    return by_stay(
        chain(noted, _early_settings(folder, noted), *(read(folder) for read in readers))
    )


def _moments(kind: str, rows: pd.DataFrame) -> _Given:
    """From a frame that begins with the stay and an offset."""
    for stay, offset, *_ in rows.itertuples(index=False):
        yield stay, Treatment(kind, "", at(offset), at(offset), at(offset))


@cache
def _uses(name: str, route: str, dosage: str) -> list[Use]:
    vocabulary = standard_vocabulary()
    spelt = _ROUTE_SPELLINGS.get(route.lower(), route)
    amount = float(number[0].replace(",", "")) if (number := _FIRST_NUMBER.match(dosage)) else nan
    dose = Dose(vocabulary.terms["route"].first(Coded(texts=(spelt,))), amount)
    uses = classify(vocabulary.drugs.identify(Coded(texts=(name,))), dose)
    return [use for use in uses if use.evidence is Evidence.GIVEN]


def _orders(folder: Path) -> _Given:
    times = ("drugstartoffset", "drugstopoffset", "drugorderoffset")
    words = ("drugname", "routeadmin", "dosage")
    orders = read_table(
        folder, "medication", *times, *words, "drughiclseqno", "drugordercancelled", "prn"
    )
    named = orders.dropna(subset="drugname").groupby("drughiclseqno")["drugname"]
    usual_name = named.agg(lambda names: names.mode().iloc[0])
    orders["drugname"] = orders["drugname"].fillna(orders["drughiclseqno"].map(usual_name))
    orders = orders[(orders["drugordercancelled"] != "Yes") & (orders["prn"] != "Yes")]
    orders = orders[[STAY, *times, *words]].fillna(dict.fromkeys(words, ""))
    for stay, start, stop, ordered, name, route, dosage in orders.itertuples(index=False):
        for kind, drug, _ in _uses(name, route, str(dosage)):
            # A vasoactive order stays open long after the pump has stopped.
            end = start if kind == "vasoactive" else max(start, stop)
            yield stay, Treatment(kind, drug, at(start), at(end), at(max(start, ordered)))


def _infusions(folder: Path) -> _Given:
    rows = read_table(folder, "infusionDrug", "infusionoffset", "drugname", "drugrate")
    running = rows[pd.to_numeric(rows["drugrate"], errors="coerce") > 0].dropna()
    for stay, offset, name, _ in running.itertuples(index=False):
        for kind, drug, _ in _uses(name, "IV", ""):
            yield stay, Treatment(kind, drug, at(offset), at(offset), at(offset))


def _noted(folder: Path) -> _Given:
    rows = read_table(folder, "treatment", "treatmentoffset", "treatmentstring")
    for kind, pattern in _CLASSES.items():
        yield from _moments(kind, rows[rows["treatmentstring"].str.contains(pattern, na=False)])


def _intake(folder: Path) -> _Given:
    columns = ("intakeoutputoffset", "cellpath", "celllabel", "cellvaluenumeric")
    rows = read_table(folder, "intakeOutput", *columns)
    rows = rows[
        rows["cellpath"].str.contains("|Intake", regex=False) & (rows["cellvaluenumeric"] > 0)
    ]
    for kind, pattern in (("transfusion", _BLOOD), ("fluid_bolus", _BOLUS)):
        yield from _moments(kind, rows[rows["celllabel"].str.contains(pattern, na=False)])


def _airways(folder: Path) -> _Given:
    care = read_table(folder, "respiratoryCare", "respcarestatusoffset", "airwaytype")
    tubes = care[care["airwaytype"].astype(str).str.contains("ETT", na=False)]
    plan = read_table(folder, "carePlanGeneral", "cplitemoffset", "cplitemvalue")
    planned = plan[plan["cplitemvalue"].str.contains("^Ventilated|^Intubated.*ETT", na=False)]
    return chain(*(_moments("invasive_ventilation", rows) for rows in (tubes, planned)))


def _early_settings(folder: Path, noted: list[tuple[int, Treatment]]) -> _Given:
    """Ventilator settings, of patients whose ventilation was noted before or within a day.

    Settings alone may belong to a mask. But they come hours before a doctor's note, and without
    them a model would learn to "predict" ventilation from the ventilator's own oxygen.
    """
    first_noted: dict[int, float] = {}
    for stay, given in noted:
        if given.kind == "invasive_ventilation":
            first_noted[stay] = min(given.start, first_noted.get(stay, given.start))
    rows = read_table(folder, "respiratoryCharting", "respchartoffset", "respchartvaluelabel")
    rows = rows[rows["respchartvaluelabel"].isin(["Tidal Volume (set)", "Plateau Pressure"])]
    for stay, setting in _moments("invasive_ventilation", rows):
        if stay in first_noted and setting.start + 60 * _A_DAY_OF_MINUTES >= first_noted[stay]:
            yield stay, setting


def _arrests(folder: Path) -> _Given:
    rows = read_table(folder, "diagnosis", "diagnosisoffset", "diagnosisstring")
    rows = rows[rows["diagnosisstring"].str.contains(r"\|cardiac arrest\|cardiac arrest", na=False)]
    first = rows.groupby(STAY)["diagnosisoffset"].min()
    return _moments("cpr", first[first > _ARREST_IN_UNIT_AFTER_MINUTES].reset_index())
