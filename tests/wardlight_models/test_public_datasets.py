"""Readers of the open data sets, on invented rows and against the publishers' counts."""

import tarfile
from collections import Counter
from math import inf

import pandas as pd
import pytest

from fhir_mapping.chart import HOUR, Setting
from fhir_mapping.errors import InputError
from wardlight_models.cohorts.events import EVENTS
from wardlight_models.datasets.catalogue import find_datasets


def records(folder):
    (found,) = find_datasets([folder])
    return list(found.records())


def values(record, name):
    return record.chart.measurements.series(name).value.tolist()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


CHALLENGE_2012 = {
    "set-a/1.txt": "Time,Parameter,Value\n00:00,Age,70\n00:00,Gender,-1\n00:00,Height,-1\n"
    "01:30,FiO2,0.5\n02:00,,7\n02:00,pH,735\n03:00,SysABP,0\n30:00,NISysABP,90\n31:00,MechVent,1\n",
    "Outcomes-a.txt": "RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death\n"
    "1,9,3,5,4,1\n",
}


@pytest.mark.parametrize("packed", [False, True])
def test_challenge_2012(tmp_path, packed):
    write(tmp_path, CHALLENGE_2012)
    if packed:
        with tarfile.open(tmp_path / "set-a.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "set-a", "set-a")
        (tmp_path / "set-a").rename(tmp_path / "elsewhere")
    (record,) = records(tmp_path)
    (stay,) = record.chart.encounters
    assert [values(record, n) for n in ("fio2", "sbp", "ph_arterial")] == [[50], [90], []]
    assert (record.site, record.chart.patient.sex, record.chart.patient.death) == (
        "A",
        None,
        stay.end,
    )
    assert EVENTS["invasive_ventilation"](record.chart) == [stay.start + 31 * HOUR]


def test_challenge_2019_puts_onset_six_hours_after_the_label(tmp_path):
    from wardlight_models.datasets.challenges import _COLUMNS_2019

    hours = pd.DataFrame({"ICULOS": [3, 4, 5], "SepsisLabel": [0, 1, 1], "Age": 60, "Gender": 1})
    table = hours.assign(HR=[80, None, 100]).reindex(columns=[*_COLUMNS_2019, *hours])
    write(tmp_path, {"training_setB/x/p1.psv": table.to_csv(sep="|", na_rep="NaN", index=False)})
    (record,) = records(tmp_path)
    assert (record.site, values(record, "heart_rate")) == ("B", [80, 100])
    assert EVENTS["sepsis"](record.chart) == [record.chart.encounters[0].start + 7 * HOUR]


def test_nhamcs_codes(tmp_path):
    text = (
        "AGE,AGEDAYS,HOSPCODE,PULSE,TEMPF,IMMEDR,ADMITHOS,ADMIT,DOA,GPMED1,DRUGID1,RX1CAT1\n"
        "50,-7,1,998,998,7,1,1,0,1,d00070,154\n"
        "0,40,1,150,-9,2,0,-7,0,2,d00070,154\n"
        "60,-7,1,80,-9,2,0,-7,0,1,d00059,385\n"
        "70,-7,1,0,-9,1,0,-7,1,-9,,\n"
    )
    admitted, infant, numbed = records(write(tmp_path, {"ed2015.csv": text}))
    assert values(admitted, "heart_rate") + values(admitted, "triage_acuity") == []
    assert values(admitted, "temperature") == pytest.approx([37.67], abs=0.01)
    assert [visit.setting for visit in admitted.chart.encounters] == [
        Setting.EMERGENCY,
        Setting.ICU,
    ]
    (diuretic,) = admitted.chart.treatments
    assert (diuretic.kind, diuretic.known > admitted.chart.encounters[0].end) == ("diuretic", True)
    assert infant.chart.treatments == numbed.chart.treatments == ()
    assert (infant.chart.encounters[0].start - infant.chart.patient.birth) // 86400 == 40


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": ""}, "holds no data in a layout"),
        ({"ed2019_sas.zip": "not a zip"}, "cannot be read as NHAMCS"),
        ({"ed2015.csv": "a,b\n1,2\n"}, "cannot be read as NHAMCS"),
        ({"ED2010.zip": ""}, "needs ed2010_layout.csv"),
        ({**CHALLENGE_2012, "set-a/1.txt": "Time\n01:00,HR,secret\n"}, "cannot be read as Physio"),
        ({**CHALLENGE_2012, "set-b/2.txt": ""}, "lacks outcomes for set B"),
        ({"patient.csv": "a\n1\n", "treatment.csv": ""}, "eICU"),
    ],
)
def test_bad_files_get_one_line_without_their_content(tmp_path, files, message):
    with pytest.raises(InputError, match=message) as error:
        records(write(tmp_path, files))
    assert "secret" not in str(error.value)


def test_the_eicu_demo(shared):
    stays = records(shared / "data/eicu-demo")
    # 184 died in hospital, and 5 more by their unit's record alone.
    assert (len(stays), sum(stay.chart.patient.death < inf for stay in stays)) == (2267, 189)
    treated = Counter(kind for stay in stays for kind in {t.kind for t in stay.chart.treatments})
    assert (treated["transfusion"], treated["fluid_bolus"]) == (283, 268)
    hourly = pd.read_parquet(shared / "data/eicu-demo-yaib/los/eicu_demo/dyn.parquet").dropna(
        subset="hr"
    )
    row = hourly.iloc[0]
    chart = next(stay.chart for stay in stays if stay.chart.patient.id == str(row["stay_id"]))
    known = chart.measurements.series("heart_rate").known[0] - chart.encounters[0].start
    assert known == row["time"].total_seconds() + HOUR


def test_a_year_of_nhamcs(shared, tmp_path):
    (tmp_path / "ed2020_sas.zip").symlink_to(shared / "data/nhamcs_ed/ed2020_sas.zip")
    beds = Counter(visit.setting for r in records(tmp_path) for visit in r.chart.encounters[1:])
    assert (beds.total(), beds[Setting.ICU]) == (1952, 334)
