from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from click.testing import CliRunner

from cdshooks.cli import main
from fhir_mapping.errors import InputError
from tests.support.charts import at, chart, dataset, given, rounds, shock_cohort
from wardlight_models.bundle import load_bundle, load_models, save_bundle
from wardlight_models.datasets.catalogue import find_datasets
from wardlight_models.evaluation.record import evaluation_of
from wardlight_models.history import History
from wardlight_models.recipes import built_in, load_recipe, recipe_of
from wardlight_models.training.pipeline import train
from wardlight_models.training.study import prepare

QUICK = ["ablate=false", "cross_validate=false", "split.folds=2"]
RECIPE = load_recipe("deterioration", settings=[*QUICK, "cohort.every_hours=4"])
COHORT = shock_cohort()


@pytest.fixture(scope="module")
def study():
    return prepare(RECIPE, [dataset(COHORT)])


@pytest.fixture(scope="module")
def bundle(study):
    return train(study)


def test_a_planted_signal_is_found_and_served(bundle, tmp_path):
    (result,) = evaluation_of(bundle).select(protocol="test", subset="as charted")
    assert result.figures.auroc.low > 0.85
    save_bundle(bundle, tmp_path / "own")
    served = load_models({"deterioration": tmp_path / "own"})["deterioration"]
    well, shocked = (
        served.predict(History(chart(rounds([0, 4], **vitals)), at(4)))[0, 0]
        for vitals in ({}, {"heart_rate": 128, "sbp": 82})
    )
    assert well < 0.2 < 0.8 < shocked
    assert "patients in a synthetic cohort" in served.manifest.learned_from


def test_serving_gives_the_probability_of_the_training_matrix(study, bundle):
    table = study.judged[0].table
    for record in COHORT[:20]:
        rows = table[(table.patient == record.chart.patient.id) & (table.view == 0)]
        served = [bundle.predict(History(record.chart, time))[0] for time in rows.time]
        np.testing.assert_allclose(served, bundle.probabilities(rows.features), rtol=1e-9)


def test_the_test_set_changes_nothing_that_the_model_computes(study, bundle):
    (arm,) = study.arms
    labels, features = arm.table.labels.copy(), arm.table.features.copy()
    labels[arm.test], features[arm.test] = 1 - labels[arm.test], 1e3
    spoilt = replace(arm, table=replace(arm.table, labels=labels, features=features))
    other = train(replace(study, arms=[spoilt]))
    assert other.predictor.files() == bundle.predictor.files()
    assert other.manifest.outputs == bundle.manifest.outputs


def test_a_patient_at_two_hospitals_is_on_one_side_of_every_split():
    twice = [replace(r, person=f"person-{n // 2}") for n, r in enumerate(COHORT)]
    (arm,) = prepare(
        RECIPE.changed({"split": {"by": "site"}, "min_events": 5}), [dataset(twice)]
    ).arms
    person = arm.table.person
    assert not set(person[arm.training]) & set(person[arm.test])
    assert len(set(zip(person, arm.fold, strict=True))) == len(set(person))


def test_related_rows_of_held_out_patients_are_not_learned_from():
    sources = [{"dataset": "synthetic"}, {"dataset": "synthetic", "related": True}]
    study = prepare(RECIPE.changed({"sources": sources}), [dataset(COHORT)])
    own, related = study.arms
    assert set(related.table.person[related.training]) == set(own.table.person[own.training])
    assert study.examples().related.any()


def test_ablation_shows_which_inputs_matter(study):
    recipe = study.recipe.changed({"ablate": True, "cross_validate": True, "explain_hours": 4})
    evaluation = evaluation_of(train(replace(study, recipe=recipe)))
    without = {r.subset: r.figures.auroc.value for r in evaluation.select(kind="without")}
    assert without["vital signs"] < 0.65 < 0.85 < without["laboratory results"]
    (pooled,) = evaluation.select(protocol="cross-validation", subset="as charted")
    assert pooled.figures.patients == len(COHORT)
    assert set(list(evaluation.learning.over_time)[:2]) == {"Pulse", "Systolic pressure"}


def test_each_outcome_of_one_booster_is_its_own():
    outcomes = [{"name": k, "label": k, "events": {k: 24}} for k in ("vasoactive", "diuretic")]
    records = [
        replace(
            r, chart=replace(r.chart, treatments=r.chart.treatments or (given("diuretic", 36),))
        )
        for r in COHORT
    ]
    changes = {
        "outcomes": outcomes,
        "comparators": ["clock"],
        "cohort": {"from_hour": 20, "until_hour": 32},
    }
    learner = {
        "line_l2": 0,
        "trees": 60,
        "monotone": False,
        "column_share": 1,
        "min_child_weight": 1,
    }
    both = train(prepare(RECIPE.changed({**changes, "learner": learner}), [dataset(records)]))
    shocked = both.predict(History(chart(rounds([0, 4], heart_rate=125, sbp=85)), at(4)))[0]
    assert shocked[1] < 0.3 < 0.7 < shocked[0]
    assert [output.may_suggest for output in both.manifest.outputs] == [True, True]


def test_a_model_that_learns_nothing_may_not_suggest():
    blind = RECIPE.changed({"features": [{"kind": "age"}], "comparators": ["clock"]})
    assert not train(prepare(blind, [dataset(COHORT)])).manifest.outputs[0].may_suggest


def test_too_few_events_are_refused_with_the_counts():
    with pytest.raises(InputError, match=r"Too few events: deterioration has \d patients with the"):
        prepare(RECIPE, [dataset(shock_cohort(40, sick_share=0.15))])


def test_an_empty_cohort_is_refused_with_the_reasons():
    with pytest.raises(InputError, match="in another setting: 240"):
        prepare(load_recipe("cardiac-arrest"), [dataset(COHORT)])


def test_a_bundle_holds_its_recipe(bundle):
    assert recipe_of(bundle) == RECIPE.changed({"variants": {}})


@pytest.mark.parametrize("name", built_in())
def test_every_variant_and_source_of_a_built_in_recipe_is_valid(name):
    plain = load_recipe(name)
    for variant in plain.variants:
        recipe = load_recipe(name, [variant])
        assert recipe.changed({"name": name}) != plain
        for source in recipe.sources:
            assert len(recipe.changed(source.changes).outcomes) == len(recipe.outcomes)


def test_a_setting_outranks_a_source_and_replaces_a_threshold():
    settings = ["split.test_share=0.5", "thresholds.warning.sensitivity=0.8"]
    recipe = load_recipe("deterioration", settings=settings)
    assert recipe.changed(recipe.sources[0].changes).split.test_share == 0.5
    assert recipe.thresholds["warning"].alert_rate is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nonesuch"], "No recipe nonesuch"),
        (["triage", "--variant", "nonesuch"], "has no variant nonesuch"),
        (["triage", "--set", "learner.dept=3"], "unknown field `dept`"),
        (["triage", "--set", "learner.depth=deep"], "learner.depth"),
        (["triage", "--set", "depth"], "key=value"),
        (["triage", "--set", 'features=[{kind="latest",concepts=["puls"]}]'], "'puls'"),
        (["triage", "--set", 'features=[{kind="problems",groups=["gout"]}]'], "'gout'"),
        (["triage", "--set", "cohort.problem=gout"], "'gout'"),
        (["triage", "--set", 'views=["x"]'], "no view is called 'x'"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, tmp_path):
    result = CliRunner().invoke(main, ["train", *arguments, "--data", str(tmp_path)])
    assert result.exit_code == 1
    assert message in result.output
    assert result.output.count("\n") == 1


def test_a_recipe_file_as_windows_saves_it(tmp_path):
    text = built_in()["triage"].read_text()
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_recipe(str(tmp_path / "mine.toml")) == load_recipe("triage")


@pytest.fixture(scope="module")
def slices(shared, tmp_path_factory):
    """A small part of each open data set."""
    one_year = tmp_path_factory.mktemp("nhamcs")
    (one_year / "ed2017_sas.zip").symlink_to(shared / "data/nhamcs_ed/ed2017_sas.zip")
    sizes = {"eicu": 2300, "physionet2012": 300, "physionet2019": 500}
    found = {
        each.name: list(islice(each.records(), sizes[each.name]))
        for each in find_datasets([shared / "data"], sizes)
    }
    visits = find_datasets([one_year])[0].records()
    found["nhamcs"] = [
        v for n, v in enumerate(visits) if len(v.chart.encounters) > 1 or n % 20 == 0
    ]
    return found


@pytest.mark.parametrize(
    ("command", "data"),
    [
        ("deterioration baseline", "eicu"),
        ("cardiac-arrest paper cosine an-hour-ahead", "eicu"),
        ("cardiac-arrest heart-failure", "eicu"),
        ("treatments paper", "eicu"),
        ("triage", "nhamcs"),
        ("triage simple", "nhamcs"),
        ("triage full at-hour-24", "nhamcs"),
        ("pediatric-triage", "nhamcs"),
        ("hospital-death", "physionet2012"),
        ("sepsis", "physionet2019"),
    ],
)
def test_recipes_train_on_real_data_and_are_served(slices, command, data, tmp_path):
    name, *variants = command.split()
    recipe = load_recipe(name, variants, [*QUICK, "min_events=2", "learner.trees=10"])
    source = recipe.changed(recipe.sources[0].changes).cohort
    cohort = {"settings": source.settings, "core_vitals": source.core_vitals, "every_hours": 4}
    recipe = recipe.changed({"cohort": cohort, "split": {"by": "patient", "test_share": 0.4}})
    bundle = save_bundle(train(prepare(recipe, [dataset(slices[data])])), tmp_path / "model")
    served = load_models({recipe.role: tmp_path / "model"})[recipe.role]
    history = History(chart(rounds([0, 4], heart_rate=120)), at(4))
    assert ((served.predict(history) > 0) & (served.predict(history) < 1)).all()
    assert served.explain(history).shape == (1, len(bundle.inputs))


def test_the_command_trains_on_a_publishers_folder(shared, tmp_path):
    settings = [word for each in (*QUICK, "cohort.every_hours=6") for word in ("--set", each)]
    data = ["--data", str(shared / "data/eicu-demo"), "--out", str(tmp_path / "m"), "--jobs", "1"]
    result = CliRunner().invoke(main, ["train", "deterioration", *data, *settings])
    assert result.exit_code == 0, result.output
    assert "held-out hospitals" in result.output
    assert "eICU" in load_bundle(tmp_path / "m").manifest.learned_from
