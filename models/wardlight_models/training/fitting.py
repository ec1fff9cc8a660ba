"""Fitting a study: validation folds first, which set calibration and thresholds, then all of it."""

import numpy as np

from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Flags, Floats
from wardlight_models.bundle.manifest import Output
from wardlight_models.evaluation.calibration import (
    distribution,
    fit_by_place,
    fit_calibration,
    fit_thresholds,
)
from wardlight_models.features.context import Place
from wardlight_models.progress import counted
from wardlight_models.recipes.schema import Recipe
from wardlight_models.training.study import Study


def out_of_fold(study: Study, *, with_test: bool = False) -> list[Floats]:
    """For each judged arm, the log-odds of its rows from a model that did not see their fold."""
    recipe, examples = study.recipe, study.examples(with_test=with_test)
    margins = [np.full(arm.table.labels.shape, np.nan) for arm in study.judged]
    folds = np.unique(examples.fold[~examples.related]).tolist()
    if len(folds) < 2:
        raise InputError('The training rows fall in one fold: try --set split.by="patient"')
    for fold in counted(folds, "Cross-validating" if with_test else "Validating"):
        predictor = recipe.learner.fit(examples[examples.fold != fold], recipe.seed)
        for arm, found in zip(study.judged, margins, strict=True):
            if (rows := (arm.fold == fold) & (arm.training | with_test)).any():
                found[rows] = predictor.margins(arm.table.features[rows])
    return margins


def fit_outputs(
    study: Study, margins: list[Floats], rows: list[Flags] | None = None
) -> list[Output]:
    """Calibration and thresholds from out-of-fold log-odds, in every view, of `rows` or all."""
    recipe, arms = study.recipe, study.judged
    pooled = np.concatenate(margins)
    all_labels = np.concatenate([arm.table.labels for arm in arms])
    in_emergency = np.concatenate([arm.table.in_emergency for arm in arms])
    first_view = np.concatenate([arm.table.view == 0 for arm in arms])
    outputs = []
    for column in range(len(recipe.outcomes)):
        known = ~np.isnan(pooled[:, column] + all_labels[:, column])
        known &= np.concatenate(rows) if rows else True
        margin, labels = pooled[known, column], all_labels[known, column]
        outputs.append(
            fit_output(recipe, column, margin, labels, in_emergency[known], first_view[known])
        )
    return outputs


def fit_output(
    recipe: Recipe, column: int, margin: Floats, labels: Floats, in_emergency: Flags, usual: Flags
) -> Output:
    """`usual` marks the rows whose risks are the reference for drift."""
    if recipe.calibration == "sigmoid" and Place() in recipe.features:
        calibration = fit_by_place(margin, labels, in_emergency)
    else:
        calibration = fit_calibration(margin, labels, recipe.calibration)
    outcome, risk = recipe.outcomes[column], calibration.apply(margin, in_emergency)
    return Output(
        outcome.name,
        outcome.label,
        outcome.horizon_hours,
        round(float(labels.mean()), 5),
        calibration,
        fit_thresholds(recipe.thresholds, risk, labels, in_emergency),
        scores=distribution(risk[usual]),
    )


def calibrated(outputs: list[Output], margins: Floats, in_emergency: Flags) -> Floats:
    columns = zip(outputs, margins.T, strict=True)
    return np.column_stack([out.calibration.apply(each, in_emergency) for out, each in columns])


def cross_validated_risks(study: Study) -> list[Floats]:
    """Every row's risk, with both the model and its calibration fitted to the other folds."""
    margins = out_of_fold(study, with_test=True)
    risks = [np.full_like(each, np.nan) for each in margins]
    for fold in np.unique(np.concatenate([arm.fold for arm in study.judged])):
        inside = [arm.fold == fold for arm in study.judged]
        outputs = fit_outputs(study, margins, [~rows for rows in inside])
        for arm, risk, margin, rows in zip(study.judged, risks, margins, inside, strict=True):
            risk[rows] = calibrated(outputs, margin[rows], arm.table.in_emergency[rows])
    return risks
