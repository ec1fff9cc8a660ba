from codecs import BOM_UTF8
from dataclasses import replace
from datetime import UTC, datetime
from math import isnan
from zoneinfo import ZoneInfo

import pytest

from fhir_mapping.chart import Chart, Patient
from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Measurements
from wardlight_models.cohorts.outcomes import Outcome
from wardlight_models.datasets.record import Pending, Record, opened
from wardlight_models.sources.labels import Labels

OUTCOME = Outcome("decline", "decline", {"cpr": 24, "death": 24})
WHEN = datetime(2026, 3, 25, 19, 30, tzinfo=UTC).timestamp()
BLANK = Chart(Patient(""), Measurements.from_rows([]))


def labelled(folder, text, ids=("a", "b", "c")):
    (path := folder / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    labels = Labels(path, [OUTCOME], ZoneInfo("America/Chicago"))
    records = [Record(replace(BLANK, patient=Patient(name))) for name in ids]
    entries = [Pending(ids[0], lambda: records[0], 0), *records[1:]]
    found = {r.chart.patient.id: r for r in map(opened, labels.applied(entries))}
    return found, labels.unmatched()


@pytest.mark.parametrize(
    "sheet",
    [
        "patient,time\na,2026-03-25T19:30:00Z\n",
        "patient,time\na,2026-03-25 14:30\nb,\n",
        BOM_UTF8 + b"Review;\r\n\r\nPatient ID;Event Time\r\n;\r\nPatient/a;25.03.2026 14:30\r\n",
        "PATIENT\tTIME\n a \t3/25/26 2:30 PM\n",
        "time,patient\n25/03/2026 14:30:00,a\n",
        'patient,time,event\na,"March 25, 2026 14:30",Decline\n',
        "patient,time\na,25-Mar-2026 14:30\n",
    ],
)
def test_a_sheet_however_saved_replaces_the_outcomes_events(sheet, tmp_path):
    found, absent = labelled(tmp_path, sheet)
    assert found["a"].events == {"cpr": [WHEN], "death": []}
    assert found["c"].events == {"cpr": [], "death": []}
    assert (found["c"].labels, absent) == ({}, 0)


def test_a_named_event_leaves_the_others_to_the_record(tmp_path):
    found, absent = labelled(tmp_path, "patient,event,time\na,CPR,2026-03-25 14:30\nz,,\n")
    assert (found["a"].events, found["b"].events, absent) == ({"cpr": [WHEN]}, {"cpr": []}, 1)


def test_with_labels_only_the_reviewed_patients_count(tmp_path):
    found, _ = labelled(tmp_path, "patient,label\na,Yes\nb,FALSE\n")
    assert [found[name].labels["decline"] for name in "ab"] == [1, 0]
    assert isnan(found["c"].labels["decline"])
    found, _ = labelled(tmp_path, "patient,label,time\na,1,2026-03-25 14:30\nb,0,\n")
    assert (found["a"].events["cpr"], found["b"].events["cpr"]) == ([WHEN], [])
    assert found["a"].labels == found["b"].labels == {}
    assert isnan(found["c"].labels["decline"])


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ("patient,time\na,03/04/2026 14:30\n", "day first or month first"),
        ("patient,time\na,25/03/2026 14:30\nb,03/25/2026 14:30\n", "not a time like the others"),
        ("patient,time\na,2026-03-25\n", "line 2: the time of day is missing"),
        ("patient,time\na,46106.6\n", "line 2: the time of day is missing"),
        ("patient,label\na,perhaps\n", "line 2: the label must be"),
        ("patient,label\na,1\na,0\n", "line 3: .* opposite label"),
        ("patient,label,time\na,1,2026-03-25 14:30\nb,1,\n", "line 3: a label of yes needs a time"),
        ("patient,event,time\na,fall,2026-03-25 14:30\n", "one of decline, cpr, death"),
        ("patient,label\n1.23E+11,1\n", "rounded this id"),
        ("patient,label\na,1\n7,1\n", "line 3: .* leading zeros"),
        ("patient,label\nz,1\n", "No patient of"),
        ("patient,label\n", "no rows"),
        ("mrn,label\na,1\n", "needs the columns"),
        ("patient,note\na,1\n", "needs a column `time`"),
    ],
)
def test_what_is_in_doubt_gets_a_message(sheet, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        labelled(tmp_path, sheet, ids=("a", "b", "007"))
