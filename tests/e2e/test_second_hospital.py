"""The tutorial, on the first patients of each hospital of the PhysioNet 2019 Challenge."""

import json
import tarfile
from itertools import islice

from tests.support.deployment import in_process
from tests.support.hospital import output


def first_patients(shared, letter, count, folder):
    with tarfile.open(shared / "data" / "physionet2019" / f"training_set{letter}.tar.gz") as packed:
        packed.extractall(folder, islice(packed, count), filter="data")
    return folder


def test_a_model_is_trained_at_one_hospital_then_validated_and_served_at_another(shared, tmp_path):
    first = first_patients(shared, "A", 900, tmp_path / "a")
    second = first_patients(shared, "B", 900, tmp_path / "b")
    model, exported, local = (tmp_path / name for name in ("model", "export", "local"))
    recipe = ("sepsis", "--set", "role=arrest", "--set", "sources=[]", "--set", "learner.trees=60")
    output("train", *recipe, "--data", first, "--out", model, "--jobs", 1)
    output("export", second, "--out", exported)

    options = ("--model", model, "--site", "B", "--jobs", 1)
    fitting = ("--alert-rate", 0.05, "--set", "min_events=15")
    output("calibrate", exported, *options, *fitting, "--out", local)
    output("calibrate", second, "--unseen", *options, *fitting, "--out", tmp_path / "native")
    through_fhir, native = (
        json.loads((folder / "validation.json").read_text())
        for folder in (local, tmp_path / "native")
    )
    assert through_fhir["performance"] == native["performance"]
    assert through_fhir["model"] == native["model"]
    ratio = through_fhir["performance"]["figures"]["observed_to_expected"]
    assert ratio["low"] < 1 < ratio["high"]

    card = in_process(tmp_path, models={"arrest": str(local)}).cards("icu")[0]
    assert card["summary"].startswith("Risk of sepsis")
    assert "Validated at B on" in card["detail"]
