import json
import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from tests.support.deployment import in_process
from tests.support.hospital import export, output, refusal
from tests.support.ward import synthetic_chart, synthetic_hospital
from wardlight_models.bundle import load_bundle, save_bundle
from wardlight_models.cohorts.events import EVENTS
from wardlight_models.datasets.record import DataSet, Record
from wardlight_models.parallel import Workers
from wardlight_models.recipes import load_recipe
from wardlight_models.training.pipeline import train
from wardlight_models.training.study import prepare
from wardlight_models.validation.cuts import Patients
from wardlight_models.validation.groups import attributes
from wardlight_models.validation.trial import Trial, is_judged

PATIENTS, EVENT = 320, "unplanned_icu_transfer"
OUTCOME = f'outcomes=[{{name="deterioration", label="ICU transfer", events={{{EVENT}=8}}}}]'
QUICK = (
    *("sources=[]", 'views=["as charted"]', "ablate=false", "cross_validate=false"),
    'features=[{kind="latest", concepts=["heart_rate", "resp_rate", "spo2", "sbp", "lactate"]}]',
    "learner={trees=60, related_trees=0, learning_rate=0.1, column_share=1}",
)
SITE = "St <b>Elsewhere</b>"


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return export(tmp_path_factory.mktemp("export"), PATIENTS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Learned at another hospital, for a horizon of 16 hours, so its risks run high for 8."""
    recipe = load_recipe("deterioration", settings=[*QUICK, OUTCOME.replace("=8", "=16")])
    folder = tmp_path_factory.mktemp("model")
    save_bundle(train(prepare(recipe, [synthetic_hospital(250, seed=1)])), folder)
    return folder


def validate(source, page, *options):
    said = output("validate", source, "--out", page, "--jobs", 1, "--site", SITE, *options)
    return said, page.read_text(), json.loads(page.with_suffix(".json").read_text())


@pytest.fixture(scope="module")
def report(records, model, tmp_path_factory):
    page = tmp_path_factory.mktemp("report") / "report.html"
    return validate(records, page, "--model", model, "--set", OUTCOME, "--against", "arrest")


@pytest.fixture(scope="module")
def rows(model):
    """The labels and risks of the same patients, read without FHIR."""
    charts = [Record(synthetic_chart(number)) for number in range(PATIENTS)]
    trial = Trial(load_bundle(model), settings=[OUTCOME], workers=Workers(1))
    found = trial.sample([DataSet("", "", lambda: charts)]).rows
    risk = trial.bundle.manifest.outputs[0].calibration.apply(found.margins[:, 0])
    return found.table, found.table.labels[:, 0], risk


@pytest.fixture(scope="module")
def calibrated(records, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated") / "bundle"
    options = ("--set", OUTCOME, "--sensitivity", 0.6, "--set", "min_events=15", "--jobs", 1)
    output(
        "calibrate", records, "--model", model, "--site", "St Elsewhere", "--out", folder, *options
    )
    return folder


def test_the_figures_agree_with_scikit_learn(report, rows):
    found, (_, labels, risk) = report[2]["performance"], rows
    alarm = next(each for each in found["alarms"] if each["name"] == "Flags 5%")
    percent = round(100 * np.quantile(risk, 0.9))
    cut = found["every_percent"][percent]
    flagged, over = risk >= alarm["threshold"], risk >= percent / 100
    pairs = [
        (found["figures"]["auroc"]["value"], metrics.roc_auc_score(labels, risk)),
        (found["figures"]["auprc"]["value"], metrics.average_precision_score(labels, risk)),
        (found["figures"]["brier"]["value"], metrics.brier_score_loss(labels, risk)),
        (alarm["sensitivity"]["value"], metrics.recall_score(labels, flagged)),
        (alarm["ppv"]["value"], metrics.precision_score(labels, flagged)),
        (cut["accuracy"], metrics.accuracy_score(labels, over)),
        (cut["npv"], metrics.precision_score(labels, over, pos_label=0)),
        (cut["f_half"], metrics.fbeta_score(labels, over, beta=0.5)),
        (cut["f2"], metrics.fbeta_score(labels, over, beta=2)),
        (cut["likelihood_ratio"], metrics.class_likelihood_ratios(labels, over)[0]),
    ]
    np.testing.assert_allclose(*zip(*pairs, strict=True), atol=2e-5)
    (_, false), (_, true) = metrics.confusion_matrix(labels, over)
    odds = percent / (100 - percent)
    assert cut["net_benefit"] == pytest.approx((true - false * odds) / len(risk), abs=1e-6)


def test_the_page_stands_alone_gives_its_verdict_first_and_names_no_patient(report):
    said, page, findings = report
    assert findings["verdict"]["headline"] in said
    assert re.search("<h2>(.*?)</h2>", page)[1] == findings["verdict"]["headline"]
    assert set(re.findall(r'(?:src|href)="(#|data:|.)', page)) == {"#", "data:"}
    assert page.count("<figure>") == page.count("<figcaption") >= 10
    assert "<b>" not in page
    assert "synthetic-" not in page + json.dumps(findings)
    scores = [score["name"].split()[0] for score in findings["performance"]["scores"]]
    assert (scores[:2], scores[-1]) == (["Model", "NEWS2"], "cardiac-arrest")


def test_a_small_group_is_hidden_and_cannot_be_worked_out(rows):
    table, labels, risk = rows
    rare = sorted(set(table.person[labels == 1]))[:10]
    race = np.where(np.isin(table.person, rare), "rare", np.where(table.age < 45, "some", "most"))
    table = replace(table, race=race.astype(object))
    *_, found = attributes(table, Patients(table, labels), risk, risk > 0.02, np.array([0.1]))
    assert (found.name, found.hidden) == ("Race", 1)
    assert [(g.name, g.events is None) for g in found.groups] == [("most", False), ("some", True)]


def test_a_labels_sheet_replaces_the_outcomes_of_the_record(records, model, report, tmp_path):
    charts = map(synthetic_chart, range(PATIENTS))
    lines = [
        f"{chart.patient.id},{np.datetime64(int(time), 's')}Z"
        for chart in charts
        for time in EVENTS[EVENT](chart)
    ]
    (sheet := tmp_path / "labels.csv").write_text("\n".join(["patient,time", *lines]))
    options = ("--model", model, "--set", OUTCOME.replace(EVENT, "cpr"), "--labels", sheet)
    *_, labelled = validate(records, tmp_path / "a.html", *options)
    assert labelled["performance"]["figures"] == report[2]["performance"]["figures"]


def test_with_too_few_events_the_flow_and_coverage_still_show(tmp_path):
    records = export(tmp_path / "few", 12)
    said, page, findings = validate(records, tmp_path / "a.html", "--set", "cohort.from_age=50")
    assert (findings["verdict"]["decision"], findings["performance"]) == ("too few events", None)
    (step,) = findings["flow"]
    assert step["left_out"] + step["remaining"] == 12
    assert f"-{step['left_out']} age unknown or out of range" in said
    coverage = {each["label"]: each["charts"] for each in findings["inputs"]}
    assert (coverage["Pulse"], coverage["Creatinine"]) == (1, 0)
    assert "never charted" in page
    *_, findings = validate(records, tmp_path / "a.html", "--event", "cpr", "--event", EVENT)
    assert findings["events_not_recorded"] == ["cpr"]
    options = ("--site", "A", "--out", tmp_path / "bundle")
    assert "needs 25 with the outcome" in refusal("calibrate", records, *options)
    assert not (tmp_path / "bundle").exists()


def test_calibration_is_fitted_to_one_half_and_judged_on_the_other(model, calibrated, rows, report):
    table, labels, before = rows
    old = load_bundle(model).manifest.outputs[0].calibration
    manifest = load_bundle(calibrated).manifest
    margins = (np.log(before / (1 - before)) - old.intercept) / old.slope
    risk, judged = manifest.outputs[0].calibration.apply(margins), is_judged(table)
    assert risk[~judged].mean() == pytest.approx(labels[~judged].mean(), rel=1e-3)
    caught = risk[~judged & (labels == 1)] >= manifest.outputs[0].thresholds.warning - 1e-9
    assert caught.mean() == pytest.approx(0.6, abs=0.02)
    assert manifest.validation.patients == len(set(table.person[judged]))
    after = json.loads((calibrated / "validation.json").read_text())["performance"]["figures"]
    assert after["rows"] == judged.sum()
    assert after["observed_to_expected"]["low"] < 1 < after["observed_to_expected"]["high"]
    assert report[2]["verdict"]["decision"] == "recalibrate"
    assert after["brier"]["value"] < metrics.brier_score_loss(labels[judged], before[judged])


def test_the_calibrated_bundle_is_served_and_says_who_validated_it(calibrated, tmp_path):
    server = in_process(tmp_path, models={"deterioration": str(calibrated)})
    check = load_bundle(calibrated).manifest.validation
    detail = server.cards("septic-shock")[0]["detail"]
    assert f"Validated at St Elsewhere on {check.date}, on {check.patients} patients" in detail
    assert "ICU transfer within 8 h" in detail
    assert "St Elsewhere" in output("models", "--settings", tmp_path / "wardlight.toml")
    assert "calibration only" in output("models", "deterioration", calibrated)


def test_a_model_is_not_judged_on_patients_that_it_met(records, calibrated, tmp_path):
    options = ["--jobs=1", *(f"--set={setting}" for setting in (*QUICK, OUTCOME))]
    output("train", "deterioration", "--data", records, "--out", tmp_path / "own", *options)
    *_, findings = validate(records, tmp_path / "a.html", "--model", tmp_path / "own")
    assert findings["flow"][-1]["why"] == "may have been learned from"
    assert findings["performance"]["figures"]["auroc"]["value"] == pytest.approx(
        findings["development"]["auroc"]["value"], abs=1e-4
    )
    few = export(tmp_path / "few", 12)
    for flags, steps in (((), ["used to calibrate"]), (("--unseen",), [])):
        *_, findings = validate(few, tmp_path / "a.html", "--model", calibrated, *flags)
        assert [step["why"] for step in findings["flow"]] == steps


def test_a_model_that_cannot_rank_is_never_marked_validated(records, tmp_path):
    lines = [f"synthetic-{number},{number // 2 % 2}" for number in range(PATIENTS)]
    (sheet := tmp_path / "labels.csv").write_text("\n".join(["patient,label", *lines]))
    options = ("--labels", sheet, "--site", "A", "--out", tmp_path / "bundle", "--jobs", 1)
    assert "not surely above 0.6" in refusal("calibrate", records, *options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "nothing"], "No model nothing"),
        (["--event", "sneeze"], "no event is called"),
        (["--outcome", "sneeze"], "has no outcome"),
        (["--set", "learner.depth=3"], "--set can change only"),
        (["--out", "notes.html"], "is not a report"),
    ],
)
def test_a_mistake_gets_one_line(records, options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.json").write_text("mine")
    assert cause in refusal("validate", records, *options)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.json"]
