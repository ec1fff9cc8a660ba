import csv
import gzip
import json
from collections import Counter

import pytest
from click.testing import CliRunner

from cdshooks.cli import main
from tests.support.fhir import (
    WELL,
    bundle,
    charted,
    concept,
    encounter,
    given,
    observation,
    patient,
)


def local(code, text, value, unit):
    return observation("x", value, unit=unit, code=concept("urn:site", code, text))


def check(*arguments):
    result = CliRunner().invoke(main, ["check", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.fixture
def export(tmp_path):
    resources = [
        patient(),
        encounter(location=[{"location": {"display": "Tower 7"}}]),
        *charted(WELL),
        observation("temperature", 99.1, 4.5, unit="[degF]"),
        observation("heart_rate", 900),
        observation("potassium", 4.1, unit="Mmol/L"),
        local("77", "Lactate POC", 3.1, "mmol/L"),
        local("78", '=HYPERLINK("x") \x1b[2J[red]', 1, "1"),
        given("vancomicin"),
        given("Lasix"),
    ]
    (tmp_path / "export.json").write_text(json.dumps(bundle(resources)))
    return tmp_path / "export.json"


def test_it_tells_what_was_read_and_what_was_not(export):
    found = check(export, "--json")
    temperatures = [row for row in found["inputs"] if row["concept"] == "temperature"]
    assert [(row["code"], row["unit"], row["hours_old"]) for row in temperatures] == [
        ("8310-5", "Cel", 0),
        ("8310-5", "[degF]", 4),
    ]
    assert {row["code"] or row["text"] for row in found["unmapped_codes"]} == {
        "77",
        "78",
        "Tower 7",
    }
    assert [row["text"] for row in found["unknown_units"]] == ["Mmol/L"]
    assert [row["text"] for row in found["unidentified_drugs"]] == ["vancomicin"]
    assert [(row["reason"], row["subject"]) for row in found["dropped"]] == [
        ("impossible value", "heart_rate")
    ]
    assert {"model": "deterioration", "outcome": "scored", "patients": 1} in found["models"]
    assert "lactate" in [row["concept"] for row in found["never_seen"]]
    text = check(export)
    assert "[2J[red]" in text
    assert "\x1b" not in text


def test_the_starter_overlay_takes_effect_only_once_confirmed(export, tmp_path):
    overlay = tmp_path / "overlay.csv"
    before = check(export, "--json", "--write-overlay", overlay)
    assert check(export, "--json", "--overlay", overlay) == before
    rows = list(csv.DictReader(overlay.read_text("utf-8-sig").splitlines()))
    assert {row["likely"] for row in rows} == {"lactate", "potassium", "vancomycin", ""}
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
    with overlay.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"maps_to": row["likely"]} for row in rows)
    after = check(export, "--json", "--overlay", overlay)
    assert {"lactate", "potassium"} <= {row["concept"] for row in after["inputs"]}
    assert {row["name"] for row in after["treatments"]} == {"vancomycin", "furosemide"}


def test_an_existing_overlay_is_never_overwritten(export):
    result = CliRunner().invoke(main, ["check", str(export), "--write-overlay", str(export)])
    assert (result.exit_code, "exists" in result.output) == (1, True)
    assert json.loads(export.read_text())["entry"]


def test_its_counts_agree_with_the_mimic_files(shared):
    folder = shared / "data/mimic-iv-fhir-demo/fhir"
    names = ("Patient", "ObservationVitalSignsED", "ObservationED")
    files = [folder / f"Mimic{name}.ndjson.gz" for name in names]
    found = check(*files, "--json")
    lines = b"".join(gzip.decompress(file.read_bytes()) for file in files[1:]).splitlines()
    observations = [json.loads(line) for line in lines]
    codes = Counter(o["code"]["coding"][0]["code"] for o in observations)
    pulses = [o for o in observations if o["code"]["coding"][0]["code"] == "8867-4"]
    distinct = {
        (o["subject"]["reference"], o["effectiveDateTime"], o["valueQuantity"]["value"])
        for o in pulses
        if "valueQuantity" in o
    }
    assert [row["values"] for row in found["inputs"] if row["code"] == "8867-4"] == [len(distinct)]
    assert [(r["code"], r["count"]) for r in found["unmapped_codes"]] == [
        ("8884-9", codes["8884-9"])
    ]
    dropped = [(r["reason"], r["count"]) for r in found["dropped"] if r["subject"] == "heart_rate"]
    assert dropped == [("no value", sum("dataAbsentReason" in o for o in pulses))]


def test_us_cores_undated_vital_signs_are_reported_as_such(shared):
    found = check(shared / "thirdparty/us-core", "--json")
    undated = {row["subject"] for row in found["dropped"] if row["reason"] == "no usable time"}
    assert undated == {"heart_rate", "resp_rate", "sbp", "dbp", "spo2", "temperature"}
    assert {"sodium", "platelets", "o2_flow"} <= {row["concept"] for row in found["inputs"]}
