"""What each level of sensitivity costs in evaluations, and how early its alerts come."""

from collections.abc import Iterator

import numpy as np

from fhir_mapping.measurements import Floats
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.cohorts.comparators import COMPARATORS
from wardlight_models.evaluation.learning import Alerting
from wardlight_models.evaluation.thresholds import Rule, point
from wardlight_models.evaluation.timing import lead_hours
from wardlight_models.training.study import Arm

_SENSITIVITIES = (0.1, 0.25, 0.5, 0.75)


def lead_times(arm: Arm, predictor: Predictor) -> Iterator[Alerting]:
    """For the first outcome on the test set, beside each bedside score at its usual cut-off."""
    table = arm.table[arm.test & (arm.table.view == 0) & ~np.isnan(arm.table.labels[:, 0])]
    labels = table.labels[:, 0]
    if not 0 < labels.sum() < len(labels):
        return
    margins = predictor.margins(table.features)[:, 0]

    def alerting(name: str, score: Floats, threshold: float) -> Alerting:
        leads = lead_hours(table, score >= threshold, every_hours=arm.recipe.cohort.every_hours)
        caught = leads[~np.isnan(leads)]
        quartiles = np.quantile(caught, [0.25, 0.5, 0.75]).tolist() if len(caught) else ()
        found = point(score, labels, threshold)
        return Alerting(
            arm.dataset.name,
            name,
            found.sensitivity,
            found.ppv,
            len(leads),
            len(caught),
            (*quartiles,),
        )

    def model_at(name: str, sensitivity: float) -> Alerting:
        return alerting(name, margins, Rule(sensitivity=sensitivity).threshold(margins, labels))

    for name, score in zip(arm.recipe.comparators, table.comparators.T, strict=True):
        label, _, alarm = COMPARATORS[name]
        if alarm is not None:
            yield (usual := alerting(f"{label} at {abs(alarm):g}", score.astype(float), alarm))
            if usual.sensitivity:
                yield model_at(f"Model at the sensitivity of {label}", usual.sensitivity)
    for sensitivity in _SENSITIVITIES:
        yield model_at("Model", sensitivity)
