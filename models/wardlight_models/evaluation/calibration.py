"""Turning a learner's log-odds into probabilities, and setting thresholds on them."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from fhir_mapping.measurements import Flags, Floats
from wardlight_models.bundle.manifest import Calibration, Distribution, Thresholds
from wardlight_models.evaluation.thresholds import Rule

# A model that validation finds useless comes out nearly flat, but is never turned upside down.
_LEAST_SLOPE = 0.01
_EVENTS_FOR_A_LINE = 50
_NEVER_CERTAIN = 1e-4


def fit_calibration(
    margins: Floats, labels: Floats, method: Literal["sigmoid", "isotonic"] = "sigmoid"
) -> Calibration:
    """`margins` must come from a model that did not learn from these rows."""
    if method == "isotonic":
        steps = IsotonicRegression(y_min=_NEVER_CERTAIN, y_max=1 - _NEVER_CERTAIN)
        steps.fit(margins, labels)
        return Calibration(
            margins=tuple(steps.X_thresholds_.tolist()),
            probabilities=tuple(steps.y_thresholds_.tolist()),
        )
    line = LogisticRegression(C=1e4, solver="newton-cholesky").fit(margins[:, None], labels)
    if (slope := float(line.coef_[0, 0])) >= _LEAST_SLOPE:
        return Calibration(slope, float(line.intercept_[0]))
    log_odds = np.log(labels.mean() / (1 - labels.mean()))
    return Calibration(_LEAST_SLOPE, float(log_odds - _LEAST_SLOPE * margins.mean()))


def fit_by_place(margins: Floats, labels: Floats, in_emergency: Flags) -> Calibration:
    """A line for the emergency department and one for elsewhere, if both have events enough."""
    places = (~in_emergency, in_emergency)
    if any(
        min(labels[rows].sum(), (1 - labels[rows]).sum()) < _EVENTS_FOR_A_LINE for rows in places
    ):
        return fit_calibration(margins, labels)
    elsewhere, emergency = (fit_calibration(margins[rows], labels[rows]) for rows in places)
    return Calibration(elsewhere.slope, elsewhere.intercept, emergency=emergency)


def fit_thresholds(
    rules: Mapping[str, Rule], risk: Floats, labels: Floats, in_emergency: Flags
) -> Thresholds:
    """Treatments are far commoner in the emergency department, so it has its own `likely`."""
    places = {"likely": ~in_emergency, "likely_in_emergency": in_emergency}
    chosen = {}
    for name, rule in rules.items():
        rows = places.get(name, np.ones(len(risk), bool))
        rows = rows if 0 < labels[rows].sum() < rows.sum() else np.ones(len(risk), bool)
        chosen[name] = rule.threshold(risk[rows], labels[rows])
    for lower, upper in (("warning", "critical"), ("amber", "red")):
        if lower in chosen and upper in chosen:
            chosen[upper] = max(chosen[lower], chosen[upper])
    return Thresholds(**chosen)


def distribution(values: Floats) -> Distribution:
    """Deciles, rounded so that none is one patient's own value to the last digit."""
    known = values[~np.isnan(values)]
    if not len(known):
        return Distribution((), (), 1.0)
    edges = np.unique([float(f"{edge:.3g}") for edge in np.quantile(known, np.arange(1, 10) / 10)])
    shares = np.bincount(edges.searchsorted(known), minlength=len(edges) + 1) / len(known)
    missing = round(1 - len(known) / len(values), 4)
    return Distribution(tuple(edges.tolist()), tuple(shares.round(4).tolist()), missing)
