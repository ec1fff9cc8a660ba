"""Every learner, on a synthetic hospital whose signal is known."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fhir_mapping.errors import InputError
from tests.support.extras import or_skip
from tests.support.ward import IDLE_WORD, RISKY_CODE, WARNING_WORD, synthetic_hospital
from wardlight_models.bundle import load_bundle, save_bundle
from wardlight_models.bundle.folder import CARD
from wardlight_models.bundle.runtimes import load_predictor
from wardlight_models.evaluation.record import evaluation_of
from wardlight_models.features.catalogue import features_of
from wardlight_models.learners.elastic_net import fit_elastic
from wardlight_models.recipes import load_recipe, recipe_of
from wardlight_models.training.pipeline import train
from wardlight_models.training.study import prepare

SIGNS = ["heart_rate", "resp_rate", "spo2", "lactate"]
FEATURES = [
    {"kind": "age"},
    {"kind": "abnormal", "high": ["heart_rate", "resp_rate", "lactate"], "low": ["spo2"]},
    {"kind": "latest", "concepts": [*SIGNS, "sodium", "crp"]},
    {"kind": "steps", "concepts": SIGNS, "steps": 4},
]
TOKENS = [
    {"kind": "diagnosis_tokens", "length": 2},
    {"kind": "lab_tokens", "concepts": ["lactate", "sodium", "crp"], "length": 4},
    {"kind": "note_tokens", "length": 8, "buckets": 64},
]
QUICK = {"epochs": 6, "least_batches": 10, "learning_rate": 0.02, "units": 8}
QUICK |= {"batch": 128, "dropout": 0.2, "weight_decay": 0.1}
LEARNERS = {
    "elastic net": {"kind": "elastic_net"},
    "random forest": {"kind": "random_forest", "trees": 30, "column_share": 0.3},
    "LightGBM": {"kind": "lightgbm", "trees": 40, "learning_rate": 0.1, "leaves": 4},
    "feed-forward": {"kind": "feed_forward", "layers": 2, **QUICK},
    "LSTM": {"kind": "lstm", "step_hours": 2, **QUICK},
    "channel-wise LSTM": {"kind": "lstm", "channel_units": 2, "target_replication": 0.3, **QUICK},
    "single-label LSTM": {"kind": "lstm", "single_label": True, "missing_flags": False, **QUICK},
    "multimodal GRU": {"kind": "multimodal", **QUICK},
    "multimodal LSTM": {"kind": "multimodal", "cell": "lstm", **QUICK},
    "stack": {
        "kind": "stack",
        "parts": {"line": {"kind": "elastic_net"}, "trees": {"kind": "xgboost", "trees": 20}},
        "without": {"line": ["steps"]},
    },
}
each_learner = pytest.mark.parametrize("name", LEARNERS)


@cache
def hospital():
    return synthetic_hospital(400)


@cache
def prepared(with_tokens):
    outcomes = [
        {"name": f"icu_{hours}", "label": "transfer", "events": {"unplanned_icu_transfer": hours}}
        for hours in (12, 24)
    ]
    changes = {"outcomes": outcomes, "comparators": [], "calibration": "sigmoid"}
    if not with_tokens:
        changes |= {"features": FEATURES, "learner": LEARNERS["elastic net"]}
    recipe = load_recipe("multimodal").changed({"features": TOKENS, "ablate": False} | changes)
    return prepare(or_skip(recipe), [hospital()])


def study_of(name, **changes):
    study = prepared(name.startswith("multimodal"))
    return replace(
        study, recipe=or_skip(study.recipe.changed({"learner": LEARNERS[name]} | changes))
    )


def held_out(study):
    (arm,) = study.arms
    return arm.table[arm.test]


@cache
def fitted(name):
    study = study_of(name)
    return study.recipe.learner.fit(study.examples(), 0), held_out(study)


@each_learner
def test_it_finds_the_planted_signal_for_each_outcome(name):
    predictor, test = fitted(name)
    soon, later = map(roc_auc_score, test.labels.T, predictor.margins(test.features).T)
    assert soon > 0.82
    assert soon > later > 0.68


@each_learner
def test_its_files_alone_give_the_same_answers_one_row_at_a_time(name):
    predictor, test = fitted(name)
    loaded = load_predictor(predictor.runtime, predictor.files())
    alone = [loaded.margins(row[None])[0] for row in test.features[:20]]
    np.testing.assert_allclose(alone, predictor.margins(test.features)[:20], atol=1e-5)


@each_learner
@pytest.mark.parametrize("output", [0, 1])
def test_its_explanations_add_up_and_name_the_signal(name, output):
    predictor, test = fitted(name)
    rows = test.features[:: len(test) // 60]
    shares = predictor.contributions(rows, output)
    unexplained = predictor.margins(rows)[:, output] - shares.sum(axis=1)
    assert np.ptp(unexplained) < 0.01
    keys = np.array([feature.input.key for feature in features_of(study_of(name).recipe.features)])
    weight = {key: shares[:, keys == key].sum(axis=1).std() for key in keys}
    assert max(weight, key=weight.get) in (*SIGNS, "notes", "diagnosis_codes")
    assert weight["lactate"] > weight["sodium"]
    assert weight["crp"] < 1e-9  # never measured


@each_learner
def test_the_seed_fixes_the_model(name):
    study = study_of(name)
    examples = study.examples()[np.arange(300)]
    first, again = (study.recipe.learner.fit(examples, 7) for _ in range(2))
    np.testing.assert_array_equal(*(each.margins(examples.features) for each in (first, again)))


@each_learner
def test_an_outcome_with_no_event_in_a_fold_is_rare_and_not_an_error(name):
    study = study_of(name)
    examples = study.examples()[np.arange(300)]
    examples.labels[:, 0] = np.resize([0, 0, np.nan], 300)
    margins = study.recipe.learner.fit(examples, 0).margins(examples.features)
    assert np.isfinite(margins).all()
    assert margins[:, 0].max() < -2


@pytest.mark.parametrize("name", ["elastic net", "LightGBM"])
def test_a_feature_with_a_direction_never_lowers_the_risk(name):
    predictor, test = fitted(name)
    for column, feature in enumerate(features_of(study_of(name).recipe.features)):
        if feature.direction:
            worse = test.features.copy()
            worse[:, column] += 3 * feature.direction
            assert (predictor.margins(worse) >= predictor.margins(test.features) - 1e-9).all()


def test_the_elastic_net_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    signs = random.permuted(np.resize([-1.0, 0, 1], (5, 600)), axis=1).T
    labels = (signs @ [1.5, -1, 0.5, 0, 0] + random.logistic(size=600) > 1).astype(float)
    rows = study_of("elastic net").examples()[np.arange(600)]
    rows = replace(rows, labels=labels[:, None], weight=np.ones(600))
    weights, intercept = fit_elastic(signs, rows, np.zeros(5, int), 12, 4)
    theirs = LogisticRegression(C=1 / 16, l1_ratio=0.75, solver="saga", tol=1e-8).fit(signs, labels)
    np.testing.assert_allclose(
        [*weights, intercept], [*theirs.coef_[0], *theirs.intercept_], atol=0.01
    )
    assert weights[3:].tolist() == [0, 0]


def test_a_stack_is_not_fooled_by_a_part_that_learns_by_heart():
    by_heart = {"kind": "random_forest", "trees": 1, "depth": 30, "min_leaf_rows": 1}
    parts = {"line": {"kind": "elastic_net"}, "trees": by_heart | {"row_share": 1}}
    study = study_of("stack", learner=LEARNERS["stack"] | {"parts": parts})
    bundle = train(study)
    examples = study.examples()
    assert (
        roc_auc_score(examples.labels, bundle.predictor.parts[1].margins(examples.features)) > 0.97
    )
    *_, mean = contests = evaluation_of(bundle).learning.contests
    assert [each.outcome for each in contests] == ["icu_12", "icu_24", "mean"]
    assert mean.auroc["stack"].value > mean.auroc["trees"].high
    assert mean.lead.value == pytest.approx(
        mean.auroc["stack"].value - mean.auroc["line"].value, abs=1e-4
    )
    assert mean.lead.value > -0.01
    assert "Stack minus best part" in bundle.documents[CARD].decode()


def test_the_report_names_the_tokens_that_matter():
    bundle = train(study_of("multimodal GRU"))
    effects = {each.token: each.effect for each in evaluation_of(bundle).learning.tokens}
    assert effects[WARNING_WORD] > 3 * abs(effects[IDLE_WORD])
    assert effects["Lactate, decile 10"] > max(0, effects["Lactate, decile 1"])
    assert effects[RISKY_CODE[:3]] > effects["M54"]
    assert f"| Notes | {WARNING_WORD} |" in bundle.documents[CARD].decode()


@pytest.mark.parametrize("missing", ["notes", "diagnosis_codes"])
def test_a_missing_modality_leaves_the_others_working(missing):
    predictor, test = fitted("multimodal GRU")
    features = features_of(study_of("multimodal GRU").recipe.features)
    rows = np.where([feature.input.key == missing for feature in features], 0, test.features)
    assert roc_auc_score(test.labels[:, 0], predictor.margins(rows)[:, 0]) > 0.75
    assert np.isfinite(predictor.margins(rows * 0)).all()


def test_retraining_with_another_learner_leaves_no_old_weights(tmp_path):
    save_bundle(train(study_of("elastic net")), tmp_path)
    bundle = save_bundle(train(study_of("LightGBM")), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(bundle.manifest.files)
    assert "lightgbm" in bundle.manifest.libraries


def test_telemetry_is_off_before_onnx_runtime_is_imported(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(
        "import os\nprint(os.environ['ORT_DISABLE_TELEMETRY'])\n"
        "def disable_telemetry_events(): print('disabled')"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "ORT_DISABLE_TELEMETRY": "0"}
    command = [sys.executable, "-c", "import wardlight_models.bundle.network"]
    assert subprocess.check_output(command, env=environment, text=True).split() == ["1", "disabled"]


def test_a_missing_extra_is_named_in_one_line(tmp_path, monkeypatch):
    save_bundle(train(study_of("LightGBM")), tmp_path)
    monkeypatch.delitem(sys.modules, "wardlight_models.bundle.light_trees")
    for library in ("lightgbm", "torch"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r"^[^\n]*cannot be used.*\[lightgbm\]'$"):
        load_bundle(tmp_path)
    recipe = load_recipe("multimodal").changed({"add_learners": {"trees": {"kind": "lightgbm"}}})
    with pytest.raises(InputError, match=r"^Training multimodal .*\[lightgbm,networks\]'$"):
        prepare(recipe, [])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learner": {"kind": "multimodal"}}, "needs diagnosis, lab or note tokens"),
        ({"learner": {"kind": "lstm"}, "features": FEATURES[:1]}, 'of kind "steps"'),
        ({"learner": {"kind": "lstm", "step_hours": 3}}, "multiple of 2"),
        ({"learner": {"kind": "lstm", "unit": 3}}, "unknown field `unit`"),
        ({"learner": {"without": {"lines": ["age"]}}}, "no part called 'lines'"),
        ({"learner": {"without": {"line": ["ages"]}}}, "'ages', which is not a feature"),
        ({"tuning": {"space": {"l1": {"low": 2, "high": 1}}}}, "low must be under high"),
        ({"tuning": {"minutes": 1, "space": {"parts.trees.depht": [2]}}}, "unknown field `depht`"),
        ({"tuning": {"minutes": 1, "space": {"l1": {"low": -1, "high": 1}}}}, r"learner\.l1"),
    ],
)
def test_a_mistake_is_named_before_any_data_is_read(changes, message):
    with pytest.raises(InputError, match=message):
        prepare(study_of("stack").recipe.changed(changes), [])


def test_a_stack_needs_three_folds():
    study = study_of("stack")
    examples = study.examples()
    with pytest.raises(InputError, match="three folds"):
        study.recipe.learner.fit(examples[examples.fold == 0], 0)


def tuned(study=None, **tuning):
    study = study or study_of("elastic net")
    poor = {
        "learner": {"l1": 1e6},
        "tuning": {"minutes": 60, "trials": 4, "metric": "auroc"} | tuning,
    }
    bundle = train(replace(study, recipe=study.recipe.changed(poor)))
    return bundle, evaluation_of(bundle).learning.search


def test_tuning_mends_poor_settings_and_the_bundle_records_them():
    bundle, search = tuned()
    assert (search.trials, search.before) == (4, 0.5)
    assert search.after > 0.8
    recipe = recipe_of(bundle)
    assert {"l1": recipe.learner.l1, "l2": recipe.learner.l2} == search.chosen
    assert not recipe.tuning.minutes
    assert "## Tuning" in bundle.documents[CARD].decode()


def test_tuning_follows_its_seed_and_never_sees_the_test_set():
    study = study_of("elastic net")
    (arm,) = study.arms
    flipped = np.where(arm.test[:, None], 1 - arm.table.labels, arm.table.labels)
    blind = replace(study, arms=[replace(arm, table=replace(arm.table, labels=flipped))])
    assert tuned(study)[1] == tuned(blind)[1] != tuned(study_of("elastic net", seed=1))[1]


def test_tuning_keeps_the_recipe_when_time_is_up_or_nothing_is_better():
    assert tuned(minutes=1e-9)[1].trials == 0
    bundle, search = tuned(space={"l1": [2e6, 3e6], "monotone": [False]})
    assert (search.trials, search.chosen, recipe_of(bundle).learner.l1) == (4, {}, 1e6)
