import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from wardlight_models.bundle.manifest import logistic
from wardlight_models.evaluation import metrics
from wardlight_models.evaluation.calibration import distribution, fit_by_place, fit_calibration
from wardlight_models.evaluation.thresholds import Rule, point

RANDOM = np.random.default_rng(1)
MARGIN = RANDOM.normal(-2, 1.5, 4000).round(1)
RISK = logistic(MARGIN)
LABELS = (RANDOM.random(4000) < logistic(0.6 * MARGIN - 1)).astype(float)
WEIGHT = RANDOM.integers(0, 4, 4000).astype(float)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (metrics.auroc, reference.roc_auc_score),
        (metrics.auprc, reference.average_precision_score),
        (metrics.brier, reference.brier_score_loss),
    ],
)
def test_metrics_agree_with_scikit_learn_with_ties_and_weights(ours, theirs):
    assert ours(RISK, LABELS)(WEIGHT) == pytest.approx(theirs(LABELS, RISK, sample_weight=WEIGHT))


def test_calibration_slope_agrees_with_scikit_learn():
    line = LogisticRegression(C=1e9, tol=1e-9).fit(MARGIN[:, None], LABELS, sample_weight=WEIGHT)
    assert metrics.calibration_slope(RISK, LABELS)(WEIGHT) == pytest.approx(line.coef_[0, 0], 1e-3)


def test_repeating_a_patients_rows_does_not_narrow_an_interval():
    def interval(copies):
        risk, labels = RISK[:500].repeat(copies), LABELS[:500].repeat(copies)
        people = np.arange(500).astype(str).astype(object).repeat(copies)
        return metrics.estimates({"auroc": metrics.auroc(risk, labels)}, people, labels)["auroc"]

    once = interval(1)
    assert once.low < once.value < once.high
    assert interval(10) == once


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_repairs_an_overconfident_model(method):
    repaired = fit_calibration(MARGIN, LABELS, method).apply(MARGIN)
    assert metrics.calibration_slope(repaired, LABELS)(np.ones(4000)) == pytest.approx(1, abs=0.1)
    assert repaired.mean() == pytest.approx(LABELS.mean(), rel=0.01)


def test_each_place_gets_its_own_line():
    in_emergency = np.arange(8000) >= 4000
    margins, labels = np.append(MARGIN, 3 * MARGIN + 2), np.tile(LABELS, 2)
    risk = fit_by_place(margins, labels, in_emergency).apply(margins, in_emergency)
    np.testing.assert_allclose(risk[:4000], risk[4000:], rtol=1e-3)


def test_calibration_never_turns_a_model_upside_down():
    assert fit_calibration(-MARGIN, LABELS).slope > 0


def test_thresholds_by_sensitivity_alert_rate_and_youden():
    def reached(rule):
        return point(RISK, LABELS, rule.threshold(RISK, LABELS))

    assert 0.9 <= reached(Rule(sensitivity=0.9)).sensitivity < 0.93
    assert reached(Rule(alert_rate=0.1)).alert_rate == pytest.approx(0.1, abs=0.015)
    assert reached(Rule(sensitivity=0.9, alert_rate=0.1)) == reached(Rule(alert_rate=0.1))
    false_alarms, sensitivity, _ = reference.roc_curve(LABELS, RISK)
    best = reached(Rule())
    assert best.sensitivity - best.false_alarms == pytest.approx((sensitivity - false_alarms).max())


def test_a_distribution_counts_what_is_missing():
    found = distribution(np.append(np.arange(1, 101), np.full(100, np.nan)))
    assert (found.missing, len(found.edges)) == (0.5, 9)
    assert found.shares == pytest.approx([0.1] * 10, abs=0.011)
