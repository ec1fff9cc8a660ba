"""The one pipeline: fit a study, calibrate it, test it last, and make a bundle of it."""

import hashlib
from importlib.metadata import version

import msgspec
import numpy as np

from fhir_mapping.chart import Source
from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.bundle import Bundle, Manifest, Output
from wardlight_models.bundle.folder import CARD, EVALUATION, RECIPE, as_json, reference_document
from wardlight_models.bundle.manifest import Needs
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.bundle.trees import xgboost
from wardlight_models.evaluation.calibration import distribution
from wardlight_models.evaluation.card import model_card
from wardlight_models.evaluation.record import Evaluation, Result
from wardlight_models.extras import versions
from wardlight_models.features.base import Matrix
from wardlight_models.features.catalogue import concepts_of, features_of
from wardlight_models.recipes.schema import Recipe
from wardlight_models.training import judging
from wardlight_models.training.fitting import (
    calibrated,
    cross_validated_risks,
    fit_outputs,
    out_of_fold,
)
from wardlight_models.training.insight import learning
from wardlight_models.training.study import Study
from wardlight_models.training.tuning import tune

_REFERENCE_ROWS = 16
_SOURCE_OF_KIND = {"vital": Source.VITALS, "lab": Source.LABS, "assessment": Source.ASSESSMENTS}


def train(study: Study) -> Bundle:
    """Nothing that the bundle computes depends on the test set. `save_bundle` writes it."""
    study, search = tune(study)
    recipe = study.recipe
    margins = out_of_fold(study)
    outputs = fit_outputs(study, margins)
    examples = study.examples()
    predictor = recipe.learner.fit(examples, recipe.seed)

    risks = []
    for arm, margin in zip(study.judged, margins, strict=True):
        if arm.test.any():
            margin[arm.test] = predictor.margins(arm.table.features[arm.test])
        risks.append(calibrated(outputs, margin, arm.table.in_emergency))
    results: list[Result] = []
    for arm, risk in zip(study.judged, risks, strict=True):
        results += judging.results(arm, arm.test, risk, outputs, "test")
    if recipe.cross_validate:
        for arm, risk in zip(study.judged, cross_validated_risks(study), strict=True):
            results += judging.results(
                arm, ~np.isnan(risk[:, 0]), risk, outputs, "cross-validation"
            )
    if recipe.ablate:
        results += judging.ablations(study, outputs)
    outputs = [
        msgspec.structs.replace(output, may_suggest=judging.may_suggest(study, risks, column))
        for column, output in enumerate(outputs)
    ]

    manifest = _manifest(study, predictor, outputs)
    sources = [judging.provenance(arm) for arm in study.arms]
    evaluation = Evaluation(sources, results, learning(study, predictor, search))
    documents = {
        RECIPE: as_json(msgspec.structs.replace(recipe, variants={})),
        EVALUATION: msgspec.json.encode(evaluation),
        CARD: model_card(manifest, recipe, evaluation).encode(),
        **reference_document(_invented_rows(examples.features)),
    }
    return Bundle(manifest, predictor, documents)


def _manifest(study: Study, predictor: Predictor, outputs: list[Output]) -> Manifest:
    recipe = study.recipe
    latest = np.concatenate(
        [a.table.latest[a.training & (a.table.view == 0)] for a in study.judged]
    )
    fingerprint = hashlib.sha256(b"".join(predictor.files().values()) + as_json(outputs))
    learned_from = [
        arm.source.learned_from
        or f"{len(set(arm.table.person[arm.training])):,} patients in {arm.dataset.title}"
        for arm in study.judged
    ]
    return Manifest(
        name=recipe.name,
        role=recipe.role,
        version=fingerprint.hexdigest()[:8],
        learned_from=" and ".join(learned_from),
        outputs=tuple(outputs),
        needs=_needs(recipe),
        runtime=predictor.runtime,
        feature_sets=recipe.features,
        feature_names=tuple(feature.name for feature in features_of(recipe.features)),
        inputs={
            name: distribution(values.astype(np.float64).round(4))
            for name, values in zip(concepts_of(recipe.features), latest.T, strict=True)
        },
        libraries={"wardlight": version("wardlight"), "xgboost": xgboost.__version__}
        | versions(recipe.learner.extras()),
    )


def _needs(recipe: Recipe) -> Needs:
    concepts = concepts_of(recipe.features)
    sources = {_SOURCE_OF_KIND[CONCEPTS[name].kind] for name in concepts}
    sources.update(f.input.source for f in features_of(recipe.features) if f.input.source)
    look_back = max(each.look_back_hours() for each in recipe.features)
    encounter_days = max(each.encounter_days() for each in recipe.features)
    return Needs(concepts, tuple(sorted(sources)), look_back, encounter_days)


def _invented_rows(features: Matrix) -> Matrix:
    """Each column is drawn by itself from the training values, so no row is any patient's."""
    drawn = np.random.default_rng(0).integers(
        len(features), size=(_REFERENCE_ROWS, features.shape[1])
    )
    return np.take_along_axis(features, drawn, axis=0).round(2)
