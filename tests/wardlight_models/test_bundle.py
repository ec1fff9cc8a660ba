import gzip
import json
import shutil
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from fhir_mapping.chart import Note, Setting
from fhir_mapping.errors import InputError
from tests.support.charts import START, at, chart, rounds, visit
from wardlight_models.bundle import Bundle, load_bundle, load_models, save_bundle, shipped_folders
from wardlight_models.bundle.trees import Trees
from wardlight_models.history import History

HISTORY = History(chart(rounds([0]) + rounds([5], sbp=82, heart_rate=128)), at([1, 5]))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(shipped_folders()["deterioration"], tmp_path / "model")


def edit_manifest(folder, edit):
    manifest = json.loads((folder / "manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_saved_bundle_predicts_as_before(folder, tmp_path):
    bundle = load_bundle(folder)
    save_bundle(bundle, tmp_path / "copy")
    again = load_bundle(tmp_path / "copy")
    assert again.manifest.outputs == bundle.manifest.outputs
    np.testing.assert_array_equal(again.predict(HISTORY), bundle.predict(HISTORY))


@pytest.mark.parametrize("role", shipped_folders())
def test_contributions_add_up_to_the_change_in_log_odds(role):
    bundle = load_bundle(shipped_folders()[role])
    output = len(bundle.manifest.outputs) - 1
    risk = bundle.predict(HISTORY)[:, output]
    explained = np.diff(bundle.explain(HISTORY, output).sum(axis=1))
    assert explained == pytest.approx(np.diff(np.log(risk / (1 - risk))), abs=1e-4)


def test_a_bundle_calibrates_by_place_as_its_manifest_says():
    bundle = load_bundle(shipped_folders()["treatments"])
    visits = (visit(Setting.EMERGENCY, 0, 3), visit(Setting.WARD, 3, 9))
    history = History(chart(rounds([0]), encounters=visits), at([1, 5]))
    margins = bundle.predictor.margins(bundle.matrix(history))[:, 0]
    calibration = bundle.manifest.outputs[0].calibration
    expected = [calibration.emergency.apply(margins[0]), calibration.apply(margins[1])]
    assert bundle.predict(history)[:, 0] == pytest.approx(np.array(expected))


def test_an_absent_complaint_is_not_present():
    bundle = load_bundle(shipped_folders()["triage"])
    history = History(chart(rounds([0]), complaints=(Note("fever", START, START),)), at(0))
    present = bundle.present(bundle.matrix(history))[0]
    keys = {each.key for each, has in zip(bundle.inputs, present, strict=True) if has}
    assert {key for key in keys if ":" in key} == {"complaint:fever"}


def test_the_abnormal_inputs_are_the_drivers(folder):
    bundle = load_bundle(folder)
    top = np.argsort(bundle.explain(HISTORY)[1])[-2:]
    assert {bundle.inputs[column].key for column in top} == {"sbp", "heart_rate"}


@pytest.mark.parametrize("name", ["manifest.json", "trees.ubj.gz", "line.json", "reference.json"])
@pytest.mark.parametrize("harm", ["truncate", "remove"])
def test_a_damaged_file_is_refused(folder, name, harm):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if harm == "truncate":
        (folder / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="cannot be used"):
        load_bundle(folder)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m["outputs"][0]["thresholds"].update(warning=0.9), "manifest.json has changed"),
        (lambda m: m.update(format_version=99, outputs=None), "format 99"),
        (lambda m: m["files"].pop("line.json"), "reference predictions"),
        (lambda m: m["files"].update({"../elsewhere": "0"}), "outside"),
    ],
)
def test_an_edited_manifest_is_refused(folder, edit, message):
    edit_manifest(folder, edit)
    with pytest.raises(InputError, match=message):
        load_bundle(folder)


def test_a_library_that_shifts_predictions_is_noticed(folder, monkeypatch):
    margins = Trees.margins
    monkeypatch.setattr(Trees, "margins", lambda self, rows: margins(self, rows) + 0.05)
    with pytest.raises(InputError, match=r"reference predictions.*xgboost"):
        load_bundle(folder)


def test_a_bundle_that_would_not_load_never_replaces_one_that_does(folder):
    good = load_bundle(folder)
    renamed = msgspec.structs.replace(good.manifest, feature_names=("other",))
    with pytest.raises(InputError, match="features"):
        save_bundle(Bundle(renamed, good.predictor, good.documents), folder)
    assert load_bundle(folder).manifest == good.manifest
    assert list(folder.parent.iterdir()) == [folder]


def test_saving_loses_nobodys_files(folder):
    bundle = load_bundle(folder)
    (folder / "notes.txt").write_text("mine")
    save_bundle(bundle, folder)
    assert (folder / "notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="not a model bundle"):
        save_bundle(bundle, folder.parent)


def test_a_model_runs_only_in_its_own_role(folder):
    assert "deterioration" in load_models({"deterioration": folder})
    with pytest.raises(InputError, match="is for deterioration, not triage"):
        load_models({"triage": folder})


def test_shipped_bundles_are_small_and_hold_no_pickle():
    files = [path for folder in shipped_folders().values() for path in folder.iterdir()]
    assert sum(path.stat().st_size for path in files) < 15e6
    for path in files:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert content[:1] in b"{#", path


def test_serving_imports_no_training_library():
    script = (
        "import sys; from wardlight_models.bundle import load_models; load_models();"
        "print(sorted({'pandas', 'sklearn', 'pydantic', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
