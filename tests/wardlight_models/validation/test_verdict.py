from copy import deepcopy

import numpy as np
import pytest
from msgspec.structs import replace

from tests.support.ward import synthetic_hospital
from wardlight_models.bundle import load_models
from wardlight_models.evaluation.metrics import Estimate
from wardlight_models.parallel import Workers
from wardlight_models.validation.judging import judge
from wardlight_models.validation.trial import Trial
from wardlight_models.validation.verdict import verdict

ONE = Estimate(1, 0.9, 1.1)


@pytest.fixture(scope="module")
def sound():
    """Real findings, changed so that every check passes."""
    trial = Trial(load_models()["deterioration"], events=["icu_admission"], workers=Workers(1))
    sample = trial.sample([synthetic_hospital(60)])
    found = judge(trial.bundle, trial.recipe(), sample, site="", sources=[]).performance
    good = {"auroc": Estimate(0.8, 0.75, 0.85), "slope": ONE, "observed_to_expected": ONE}
    found.figures = replace(found.figures, events=150, **good)
    found.scores[1].lead = Estimate(0.05, 0.01, 0.09)
    found.alarms[0].sensitivity = Estimate(0.4, 0.35, 0.45)
    return found


@pytest.mark.parametrize(
    ("change", "decision"),
    [
        ({}, "trial"),
        ({"auroc": Estimate(0.66, 0.59, 0.73)}, "do not use"),
        ({"lead": Estimate(-0.05, -0.09, -0.01)}, "do not use"),
        ({"lead": Estimate(0.02, -0.01, 0.05)}, "uncertain"),
        ({"events": 40}, "uncertain"),
        ({"observed_to_expected": Estimate(0.5, 0.4, 0.6)}, "recalibrate"),
        ({"observed_to_expected": Estimate(0.7, 0.4, 1.1)}, "uncertain"),
        ({"slope": Estimate(1.5, 1.2, 1.8)}, "recalibrate"),
        ({"slope": Estimate(np.nan, np.nan, np.nan)}, "uncertain"),
        ({"promised": 0.7}, "recalibrate"),
    ],
)
def test_the_verdict_follows_its_stated_rules(sound, change, decision):
    found, change = deepcopy(sound), dict(change)
    found.scores[1].lead = change.pop("lead", found.scores[1].lead)
    point = replace(found.figures.points["warning"], sensitivity=change.pop("promised", 0.45))
    development = replace(found.figures, points={"warning": point})
    found.figures = replace(found.figures, **change)
    assert verdict(found, development, []).decision == decision
