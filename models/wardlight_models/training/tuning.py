"""A search for the learner's settings by Optuna, on the validation folds alone."""

import time
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from fhir_mapping.errors import InputError
from wardlight_models.evaluation import metrics
from wardlight_models.evaluation.learning import Search
from wardlight_models.learners.base import Examples
from wardlight_models.progress import bar
from wardlight_models.recipes.schema import Recipe
from wardlight_models.recipes.tuning import Choices, Range, Tuning
from wardlight_models.training.study import Study

if TYPE_CHECKING:
    from optuna import Trial

Settings = dict[str, bool | int | float | str]


def tune(study: Study) -> tuple[Study, Search | None]:
    """The study with the best settings found, or with its own if no trial beats them."""
    recipe, tuning = study.recipe, study.recipe.tuning
    if not tuning.minutes:
        return study, None
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=recipe.seed)
    search = optuna.create_study(sampler=sampler, direction="maximize")
    examples, space = study.examples(), recipe.search_space()
    budget, clock = 60 * tuning.minutes, time.monotonic()
    deadline = clock + budget
    chosen: Settings = {}
    trials = 0
    with bar("Tuning", 1) as advance:
        before = best = _score(recipe, examples, inf)
        done = 0.0
        while trials < tuning.trials:
            # Whichever of the two limits is nearer.
            share = max(trials / tuning.trials, (time.monotonic() - clock) / budget)
            advance(share - done)
            done, trial = share, search.ask()
            settings = {name: _suggest(trial, name, values) for name, values in space.items()}
            if np.isnan(score := _score(recipe.with_learner(settings), examples, deadline)):
                break
            search.tell(trial, score)
            trials += 1
            if score > best:
                best, chosen = score, settings
    # The bundle's recipe then rebuilds this model, and does not search again.
    tuned = msgspec.structs.replace(recipe.with_learner(chosen), tuning=Tuning())
    return replace(study, recipe=tuned), Search(tuning.metric, trials, before, best, chosen)


def _suggest(trial: "Trial", name: str, values: Range | Choices) -> bool | int | float | str:
    if not isinstance(values, Range):
        return values[trial.suggest_categorical(name, range(len(values)))]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(name, values.low, values.high, log=values.log)
    return float(f"{trial.suggest_float(name, values.low, values.high, log=values.log):.3g}")


def _score(recipe: Recipe, examples: Examples, deadline: float) -> float:
    """The mean over folds, sources and outcomes; NaN if time runs out before the last fold."""
    metric = metrics.auroc if recipe.tuning.metric == "auroc" else metrics.auprc
    scores = []
    for others, rows in examples.folds():
        if time.monotonic() > deadline:
            return np.nan
        held_out = examples[rows]
        margins = recipe.learner.fit(others, recipe.seed).margins(held_out.features)
        for source in np.unique(held_out.source):
            for margin, labels in zip(margins.T, held_out.labels.T, strict=True):
                known = (held_out.source == source) & ~np.isnan(labels)
                if 0 < labels[known].sum() < known.sum():
                    scores.append(metric(margin[known], labels[known])(held_out.weight[known]))
    if not scores:
        raise InputError("No validation fold has both events and other rows: lower split.folds")
    return round(float(np.mean(scores)), 5)
