"""Every recipe and every learner, trained on a synthetic hospital and served without PyTorch."""

import json
import time
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

from cdshooks.cli import main
from cdshooks.kit.calls import hook_request
from cdshooks.kit.records import chart_of
from cdshooks.kit.scenario import builtin
from fhir_mapping.chart import HOUR
from fhir_mapping.writing import write_chart
from fhir_mapping.writing.bundles import write_ndjson
from tests.support.deployment import eventually, under_gunicorn
from tests.support.extras import or_skip
from tests.support.ward import synthetic_chart, synthetic_hospital
from wardlight_models.bundle import load_bundle, save_bundle
from wardlight_models.bundle.folder import CARD
from wardlight_models.cohorts.events import EVENTS
from wardlight_models.evaluation.record import evaluation_of
from wardlight_models.history import History
from wardlight_models.learners.catalogue import AnyLearner
from wardlight_models.recipes import built_in, load_recipe
from wardlight_models.training.pipeline import train
from wardlight_models.training.study import prepare

# A server runs one model in each role, so it takes several to run them all.
SERVERS = [
    {
        "deterioration": "deterioration",
        "arrest": "cardiac-arrest",
        "triage": "triage",
        "treatments": "treatments",
        "pediatric-triage": "pediatric-triage",
        "pediatric": "pediatric",
    },
    {
        "deterioration": "multimodal",
        "triage": "triage elastic-net",
        "treatments": "treatments paper stack",
        "pediatric": "pediatric random-forest critical",
    },
    {"deterioration": "sepsis", "triage": "triage feed-forward", "treatments": "treatments lstm"},
    {"deterioration": "hospital-death", "triage": "triage stack"},
]
PATIENTS = {
    "deterioration": "septic-shock",
    "treatments": "septic-shock",
    "arrest": "icu",
    "triage": "emergency",
    "pediatric": "child",
    "pediatric-triage": "child",
}
SMALL = {"trees": 20, "related_trees": 0, "epochs": 1, "least_batches": 15, "units": 8}

hospital = cache(synthetic_hospital)


def smaller(learner):
    if hasattr(learner, "parts"):
        return {"parts": {name: smaller(part) for name, part in learner.parts.items()}}
    return msgspec.to_builtins(learner) | {k: v for k, v in SMALL.items() if hasattr(learner, k)}


def recipe_for(role, command):
    name, *variants = command.split()
    recipe = load_recipe(name, variants)
    changes = {
        "role": role,
        "learner": smaller(recipe.learner),
        "cohort": {"every_hours": 4},
        "split": {"folds": 3, "test_share": 0.3},
        "views": recipe.views[:1],
        "min_events": 2,
        "ablate": False,
        "cross_validate": False,
    }
    return recipe.changed(changes)


def scenario_for(role):
    settings = {"pediatric": "ward", "pediatric-triage": "emergency"}
    scenario = builtin()[PATIENTS[role]]
    return scenario.model_copy(update={"setting": settings.get(role, scenario.setting)})


@pytest.fixture
def no_training_libraries(tmp_path_factory, monkeypatch):
    """In any process started from now on, importing one of them fails."""
    blocked = tmp_path_factory.mktemp("blocked")
    for library in ("torch", "onnx", "captum", "optuna", "sklearn"):
        (blocked / f"{library}.py").write_text("raise ImportError('not on this server')")
    monkeypatch.setenv("PYTHONPATH", str(blocked))


def test_the_servers_cover_every_recipe_and_learner():
    recipes = [recipe_for(*each) for models in SERVERS for each in models.items()]
    assert {c.split()[0] for models in SERVERS for c in models.values()} == set(built_in())
    assert {type(recipe.learner) for recipe in recipes} == set(AnyLearner.__args__)


@pytest.mark.parametrize("models", SERVERS, ids=lambda models: models["deterioration"])
def test_what_is_trained_is_what_is_served(models, tmp_path, no_training_libraries):
    bundles = {}
    for role, command in models.items():
        data = hospital(160, children=role.startswith("pediatric"))
        bundles[role] = train(prepare(or_skip(recipe_for(role, command)), [data]))
        save_bundle(bundles[role], tmp_path / role)
    with under_gunicorn(tmp_path, models={role: role for role in models}) as server:
        prefetch = server.send("/cds-services").json()["services"][0]["prefetch"]
        for calls, (role, bundle) in enumerate(bundles.items(), 1):
            scenario, now = scenario_for(role), time.time()
            reply = server.call(hook_request(scenario, prefetch, now))
            assert reply.status_code == 200, reply.text
            assert reply.json()["cards"]
            eventually(lambda calls=calls: len(server.rows("calls")) == calls)
            audit = json.loads(max(server.rows("calls"), key=lambda row: row["time"])["assessment"])
            assert audit["models"][role] == bundle.manifest.version
            outputs = bundle.manifest.outputs
            served = (
                [audit["treatments"][output.name] for output in outputs]
                if role == "treatments"
                else [audit["risks"][role]]
            )
            expected = bundle.predict(History(chart_of(scenario, now), now + 1))[0, : len(served)]
            np.testing.assert_allclose([s["probability"] for s in served], expected, atol=2e-3)


def wardlight(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--jobs", "1"])
    assert result.exit_code == 0, result.output
    return result.stdout


def exported(charts, folder):
    write_ndjson((resource for chart in charts for resource in write_chart(chart)), folder)
    return folder


def test_a_childrens_hospital_trains_its_own_model_from_fhir(tmp_path):
    or_skip(load_recipe("pediatric"))
    children = (synthetic_chart(number, children=True) for number in range(200))
    data, out = exported(children, tmp_path / "export"), tmp_path / "model"
    settings = (
        "learner.trees=60",
        "split.folds=3",
        "tuning.trials=2",
        "tuning.space.leaves=[3, 6]",
    )
    options = [word for setting in settings for word in ("--set", setting)]
    said = wardlight("train", "pediatric", "--data", data, "--out", out, "--tune", 60, *options)
    assert "later visits" in said
    evaluation = evaluation_of(bundle := load_bundle(out))
    (result,) = evaluation.select(protocol="test", kind="view")
    assert result.figures.auroc.value > result.figures.comparators["pews"].auroc.value > 0.5
    assert evaluation.learning.search.trials == 2
    strict, *_, lenient = (each for each in evaluation.learning.alerting if each.name == "Model")
    assert strict.events > result.figures.events  # some children are transferred twice
    assert strict.ppv > lenient.ppv
    assert 1 <= strict.lead_hours[1] < lenient.lead_hours[1]
    assert "Number needed to evaluate" in bundle.documents[CARD].decode()


def test_notes_codes_and_old_stays_reach_the_network_by_rest(tmp_path, fhir_server, monkeypatch):
    settings = ["learner.least_batches=50", "learner.learning_rate=0.02", "calibration=sigmoid"]
    recipe = or_skip(load_recipe("multimodal", settings=[*settings, "ablate=false"]))
    bundle = save_bundle(train(prepare(recipe, [hospital(300)])), tmp_path / "model")
    (result,) = evaluation_of(bundle).select(protocol="test", kind="view", outcome="within_1_day")
    assert result.figures.auroc.low > 0.6
    charts = (synthetic_chart(number, seed=1) for number in range(100))
    chart = next(c for c in charts if len(c.encounters) > 1 and EVENTS["unplanned_icu_transfer"](c))
    fhir_server.load(write_chart(chart))
    moment = EVENTS["unplanned_icu_transfer"](chart)[0] - HOUR
    (tmp_path / "wardlight.toml").write_text('[models]\ndeterioration = "model"')
    monkeypatch.setenv("WARDLIGHT_FHIR_TOKEN", fhir_server.token)
    line = wardlight(
        *("score", fhir_server.url, "--patient", chart.patient.id, "--json"),
        *("--at", f"{np.datetime64(int(moment), 's')}Z", "--settings", tmp_path / "wardlight.toml"),
    )
    risk, history = json.loads(line)["risks"]["deterioration"], History(chart, moment)
    assert risk["probability"] == pytest.approx(bundle.predict(history)[0, 0], abs=1e-4)
    shares = dict(
        zip([each.key for each in bundle.inputs], bundle.explain(history)[0], strict=True)
    )
    assert risk["drivers"] == pytest.approx({key: shares[key] for key in risk["drivers"]}, abs=1e-3)
    assert {"lactate", "diagnosis_codes"} <= set(risk["drivers"])
    # Each of these would have moved the probability, had the searches missed it.
    for lacking in (replace(chart, notes=()), replace(chart, encounters=chart.encounters[1:])):
        assert abs(bundle.predict(History(lacking, moment))[0, 0] - risk["probability"]) > 2e-4
