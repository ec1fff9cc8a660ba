"""MEDS and the publishers' layouts: on invented rows, and on the MIMIC-IV demo in all its forms."""

import json
from datetime import UTC, datetime

import pandas as pd
import pytest

from cdshooks.batch.sources import Sources
from fhir_mapping.chart import HOUR
from fhir_mapping.vocabulary.concepts import OxygenDevice
from tests.support.hospital import output, refusal, scores
from wardlight_models.cohorts.events import EVENTS
from wardlight_models.cohorts.stays import legs

DAY_ONE = datetime(2150, 1, 1, tzinfo=UTC).timestamp()

MIMIC = {
    "hosp/patients": "subject_id,gender,anchor_age,anchor_year,dod\n1,F,60,2150,2150-01-04",
    "hosp/admissions": """subject_id,hadm_id,admittime,dischtime,deathtime,edregtime,edouttime,race
        1,9,2150-01-01 02:00:00,2150-01-04 06:00:00,2150-01-04 06:00:00,2150-01-01,,ASIAN""",
    "hosp/transfers": """subject_id,eventtype,careunit,intime,outtime
        1,admit,Medicine,2150-01-01 02:00:00,2150-01-02 00:00:00
        1,transfer,Medical Intensive Care Unit (MICU),2150-01-02 00:00:00,2150-01-04 06:00:00""",
    "hosp/labevents": """subject_id,itemid,charttime,storetime,value,valuenum,valueuom
        1,50813,2150-01-02 01:00:00,2150-01-02 03:00:00,4.1,4.1,mmol/L
        1,52033,2150-01-02 01:00:00,,ART.,,
        1,50820,2150-01-02 01:00:00,,7.21,7.21,units
        1,52033,2150-01-02 05:00:00,,VEN.,,
        1,50820,2150-01-02 05:00:00,,7.1,7.1,units""",
    "hosp/emar": """subject_id,charttime,medication,event_txt
        1,2150-01-01 05:00:00,Vancomycin,Administered
        1,2150-01-01 06:00:00,Furosemide,Not Given""",
    "icu/d_items": "itemid,label\n221906,Norepinephrine",
    "icu/chartevents": """subject_id,itemid,charttime,storetime,value,valuenum,valueuom
        1,220045,2150-01-02 01:00:00,2150-01-02 01:30:00,118,118,bpm
        1,223761,2150-01-02 01:00:00,2150-01-02 01:30:00,102.2,102.2,°F
        1,226732,2150-01-02 01:00:00,2150-01-02 01:30:00,Nasal cannula,,
        1,220048,2150-01-02 01:00:00,2150-01-02 01:30:00,Sinus,,""",
    "icu/inputevents": """subject_id,itemid,starttime,endtime,amount,amountuom
        1,221906,2150-01-02 04:00:00,2150-01-02 09:00:00,4,mg""",
    "icu/procedureevents": """subject_id,itemid,starttime,endtime
        1,225792,2150-01-03 00:00:00,2150-01-04 00:00:00""",
    "ed/vitalsign": """subject_id,charttime,temperature,heartrate,resprate,o2sat,sbp,dbp
        1,2150-01-01 01:00:00,98.6,90,,97,120,70""",
}
EICU = {
    "patient": """patientunitstayid,uniquepid,hospitalid,age,gender,ethnicity,unitdischargeoffset,\
unitdischargestatus,hospitaldischargeoffset,hospitaldischargestatus
        1,p,7,70,Male,,3000,Alive,4000,Alive""",
    "treatment": "patientunitstayid,treatmentoffset,treatmentstring\n1,5,renal|dialysis",
    "vitalPeriodic": """patientunitstayid,observationoffset,temperature,sao2,heartrate,respiration,\
etco2,systemicsystolic,systemicdiastolic,systemicmean
        1,5,,97,80,,,,,
        1,10,,97,250,,,,,
        1,15,,97,90,,,,,""",
    "nurseCharting": """patientunitstayid,nursingchartoffset,nursingchartentryoffset,\
nursingchartcelltypevalname,nursingchartvalue
        1,30,90,Temperature (F),102.2
        1,30,90,GCS Total,Unable to score""",
    "lab": """patientunitstayid,labresultoffset,labresultrevisedoffset,labname,labresult,\
labmeasurenamesystem
        1,60,180,CRP,6.1,mg/dL
        1,60,180,lactate,30,furlongs""",
}


def written(folder, tables):
    for name, text in tables.items():
        (path := folder / f"{name}.csv").parent.mkdir(exist_ok=True)
        path.write_text("\n".join(line.strip() for line in text.splitlines()), encoding="utf-8")
    return folder


def as_meds(folder, events, codes=None):
    (folder / "data" / "train").mkdir(parents=True)
    for number, shard in events.groupby(events["subject_id"] % 2):
        shard.to_parquet(folder / "data" / "train" / f"{number}.parquet", index=False)
    if codes is not None:
        (folder / "metadata").mkdir()
        codes.to_parquet(folder / "metadata" / "codes.parquet")
    return folder


def charts(folder):
    return [r.chart for each in Sources([str(folder)]).datasets() for r in each.records()]


def series(chart, name, origin=DAY_ONE):
    """Hour measured, hour known and value."""
    rows = chart.measurements.series(name)
    columns = ((rows.time - origin) / HOUR, (rows.known - origin) / HOUR, rows.value)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def test_mimic_tables_give_a_chart_with_the_times_at_which_things_were_known(tmp_path):
    (chart,) = charts(written(tmp_path, MIMIC))
    assert (chart.patient.sex, chart.patient.race) == ("female", "ASIAN")
    assert series(chart, "heart_rate") == [(1, 1, 90), (25, 25.5, 118)]
    assert series(chart, "temperature") == [(1, 1, 37), (25, 25.5, 39)]
    assert series(chart, "lactate") == [(25, 27, 4.1)]
    assert series(chart, "ph_arterial") == [(25, 25, 7.21)]
    assert series(chart, "o2_device") == [(25, 25.5, OxygenDevice.NASAL_CANNULA)]
    assert [leg.setting for leg in legs(chart)][:3] == ["emergency", "ward", "icu"]
    hours = {name: [(t - DAY_ONE) / HOUR for t in find(chart)] for name, find in EVENTS.items()}
    assert hours["unplanned_icu_transfer"] == [24]
    assert (hours["antimicrobial"], hours["diuretic"], hours["vasoactive"]) == ([5], [], [28])
    assert (hours["invasive_ventilation"], hours["death"]) == ([48], [78])


def test_an_icu_bed_after_the_recovery_room_is_planned(tmp_path):
    tables = MIMIC | {"hosp/transfers": MIMIC["hosp/transfers"].replace("Medicine", "PACU")}
    (chart,) = charts(written(tmp_path, tables))
    assert EVENTS["icu_admission"](chart)
    assert not EVENTS["unplanned_icu_transfer"](chart)


def test_the_chart_tables_of_eicu_are_read_without_the_hourly_extract(tmp_path):
    (chart,) = charts(written(tmp_path, EICU))
    admitted = chart.encounters[0].start
    assert series(chart, "heart_rate", admitted) == [(1, 1, 90)]
    assert series(chart, "temperature", admitted) == [(0.5, 1.5, 39)]
    assert series(chart, "crp", admitted) == [(1, 3, 61)]
    assert series(chart, "lactate") == series(chart, "gcs_total") == []


def test_meds_is_read_by_standard_codes_parents_and_the_overlay(tmp_path):
    noon = pd.Timestamp("2150-01-01 12:00")
    rows = [
        (None, "GENDER//M", None),
        (pd.Timestamp("2100-01-01"), "MEDS_BIRTH", None),
        (pd.Timestamp("2150-01-01"), "HOSPITAL_ADMISSION//URGENT", None),
        (noon, "LOINC/8310-5//Cel", 38.1),
        (noon, "VITAL//PULSE//bpm", 101),
        (noon, "BREATHS", 24),
    ]
    events = pd.DataFrame(rows, columns=["time", "code", "numeric_value"]).assign(subject_id=5)
    codes = pd.DataFrame({"code": ["VITAL//PULSE//bpm"], "parent_codes": [["LOINC/8867-4"]]})
    folder = as_meds(tmp_path / "meds", events.astype({"numeric_value": "float32"}), codes)
    (overlay := tmp_path / "o.csv").write_text("kind,code,maps_to\nmeasurement,BREATHS,resp_rate")
    (scored,) = scores(folder, "--at", "latest", "--overlay", overlay)
    values = {name: each["value"] for name, each in scored["inputs"].items()}
    assert values == {"temperature": 38.1, "heart_rate": 101, "resp_rate": 24}
    assert (scored["patient"], scored["route"], scored["scores"]["news2"]) == ("5", "ward", 4)
    flattened = as_meds(tmp_path / "flat", events.rename(columns={"numeric_value": "value"}))
    assert "numeric_value" in refusal("score", flattened)
    (folder / "data" / "broken.parquet").write_text("not parquet")
    assert "damaged" in refusal("score", folder)


def report(source, folder, *options):
    output("validate", source, "--out", folder / "report.html", "--jobs", 1, *options)
    findings = json.loads((folder / "report.json").read_text())
    return findings, {each["label"]: each["charts"] for each in findings["inputs"]}


def test_the_mimic_demo_validates_from_meds(shared, tmp_path):
    flat = pd.read_parquet(next((shared / "data" / "mimic-iv-demo-meds").glob("*.parquet")))
    events = flat.rename(columns={"value": "numeric_value"}).drop(columns="table")
    items = pd.read_csv(shared / "data/mimic-iv-demo/icu/d_items.csv.gz", dtype=str)
    codes = pd.DataFrame({"code": events["code"].unique()})
    labels = items.set_index("itemid")["label"]
    codes["description"] = codes["code"].str.extract(r"//(\d{6})")[0].map(labels)
    findings, coverage = report(as_meds(tmp_path, events, codes), tmp_path, "--model", "arrest")
    figures = findings["performance"]["figures"]
    assert (figures["patients"], coverage["Pulse"], coverage["Creatinine"]) == (100, 1, 1)
    assert figures["auroc"]["low"] > 0.6


@pytest.mark.parametrize(
    ("source", "with_pulse", "with_creatinine"),
    [("mimic-iv-demo", 0, 1), ("mimic-iv-fhir-demo/fhir", 0.57, 0)],
)
def test_the_mimic_demo_without_chart_rows_shows_its_flow_and_coverage(
    source, with_pulse, with_creatinine, shared, tmp_path
):
    findings, coverage = report(shared / "data" / source, tmp_path, "--model", "arrest")
    assert (findings["charts"], findings["verdict"]["decision"]) == (100, "too few events")
    assert findings["flow"][-1]["why"] == "too few recent vital signs"
    assert (coverage["Pulse"], coverage["Creatinine"]) == (with_pulse, with_creatinine)
