"""Looking inside a fitted learner, on the test set: a stack's parts, and a network's tokens."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from fhir_mapping.chart import HOUR
from fhir_mapping.measurements import Floats
from wardlight_models.bundle.blend import Blend
from wardlight_models.bundle.runtimes import Predictor
from wardlight_models.cohorts.splits import Names
from wardlight_models.cohorts.table import Table
from wardlight_models.evaluation import metrics
from wardlight_models.evaluation.figures import SMALLEST_CELL
from wardlight_models.evaluation.learning import (
    ALL_OUTCOMES,
    STACK,
    Contest,
    Learning,
    Search,
    TokenEffect,
)
from wardlight_models.features.base import Matrix
from wardlight_models.features.catalogue import features_of
from wardlight_models.features.tokens import TokenShares
from wardlight_models.learners.stacking import Stack
from wardlight_models.training.lead_times import lead_times
from wardlight_models.training.study import Study

_ROWS_ATTRIBUTED = 2000
_TOKENS_EACH_WAY = 10
_DRIVERS_SHOWN = 8


@runtime_checkable
class _ReadsTokens(Protocol):
    def token_shares(self, matrix: Matrix, output: int) -> list[TokenShares]: ...


def learning(study: Study, predictor: Predictor, search: Search | None) -> Learning:
    learner, outcomes = study.recipe.learner, [each.name for each in study.recipe.outcomes]
    tests = [(a.dataset.name, a.table[a.test & (a.table.view == 0)]) for a in study.judged]
    contests: list[Contest] = []
    if isinstance(learner, Stack) and isinstance(predictor, Blend):
        for dataset, table in (test for test in tests if len(test[1])):
            margins = [part.margins(table.features) for part in predictor.parts]
            margins.append(predictor.margins(table.features))
            contests += _contests(dataset, table, outcomes, [*learner.parts, STACK], margins)
    tokens = _token_effects(predictor, [table for _, table in tests], outcomes)
    over_time = _over_time(study, predictor, Table.joined(table for _, table in tests))
    timed = study.judged if study.recipe.lead_times else []
    alerting = tuple(row for arm in timed for row in lead_times(arm, predictor))
    return Learning(search, tuple(contests), tuple(tokens), over_time, alerting)


def _over_time(
    study: Study, predictor: Predictor, test: Table
) -> dict[str, tuple[float | None, ...]]:
    hours = study.recipe.explain_hours
    test = test[(test.labels[:, 0] == 1) & (test.event_time[:, 0] - test.time <= hours * HOUR)]
    if not hours or not len(test):
        return {}
    before = np.ceil((test.event_time[:, 0] - test.time) / HOUR)
    labels = np.array([feature.input.label for feature in features_of(study.recipe.features)])
    shares = pd.DataFrame(predictor.contributions(test.features, 0).T).groupby(labels).sum().T
    enough = pd.Series(test.person).groupby(before).nunique() >= SMALLEST_CELL
    means = shares.groupby(before).mean()[enough].reindex(range(1, hours + 1)).round(3)
    return {
        str(label): tuple(None if np.isnan(share) else share for share in means[label].tolist())
        for label in means.abs().mean().dropna().nlargest(_DRIVERS_SHOWN).index
    }


def _contests(
    dataset: str, table: Table, outcomes: list[str], names: list[str], margins: list[Floats]
) -> Iterator[Contest]:
    """Every learner and outcome on the same resamples, so that differences are paired."""
    has_both = (table.labels == 1).any(axis=0) & (table.labels == 0).any(axis=0)
    weights = metrics.resampled(table.person, (table.labels == 1).any(axis=1).astype(float))
    tasks = []
    for column in np.flatnonzero(has_both):
        known = ~np.isnan(labels := table.labels[:, column])
        tasks.append((known, [metrics.auroc(m[known, column], labels[known]) for m in margins]))
    if not tasks:
        return

    def aurocs(weight: Floats) -> list[list[float]]:
        return [[auroc(weight[known]) for auroc in each] for known, each in tasks]

    with np.errstate(invalid="ignore"):  # a resample may hold no event of one outcome
        samples = np.array([aurocs(np.ones(len(table))), *map(aurocs, weights)])
    positive = table.labels[:, has_both] == 1
    rows = [*zip(np.array(outcomes)[has_both], positive.T, samples.swapaxes(0, 1), strict=True)]
    if len(rows) > 1:
        rows.append((ALL_OUTCOMES, positive.any(axis=1), np.nanmean(samples, axis=1)))
    for outcome, events, found in rows:
        yield Contest(
            dataset,
            str(outcome),
            len(set(table.person[events])),
            dict(zip(names, map(_estimate, found.T), strict=True)),
            _estimate(found[:, -1] - found[:, found[0, :-1].argmax()]),
        )


def _estimate(samples: Floats) -> metrics.Estimate:
    """The first sample is the whole set."""
    figures = np.array([samples[0], *np.nanquantile(samples, [0.025, 0.975])])
    return metrics.Estimate(*figures.round(5).tolist())


def _token_effects(
    predictor: Predictor, tests: list[Table], outcomes: list[str]
) -> Iterator[TokenEffect]:
    """For the outcome with the most events, with as many rows from each data set."""
    random, share = np.random.default_rng(0), _ROWS_ATTRIBUTED // len(tests)
    table = Table.joined(each[random.permutation(len(each))[:share]] for each in tests)
    output = int((table.labels == 1).sum(axis=0).argmax())
    for shares in _token_shares(predictor, table.features, output):
        yield from _strongest(shares, table.person, outcomes[output])


def _token_shares(predictor: Predictor, matrix: Matrix, output: int) -> Iterator[TokenShares]:
    if isinstance(predictor, _ReadsTokens):
        yield from predictor.token_shares(matrix, output)
    for part, columns, weights in predictor.parts if isinstance(predictor, Blend) else ():
        for own in np.flatnonzero(weights[:, output]).tolist():
            for found in _token_shares(part, matrix.take(columns, axis=1), own):
                yield found._replace(shares=found.shares * weights[own, output])


def _strongest(found: TokenShares, person: Names, outcome: str) -> Iterator[TokenEffect]:
    row, place = np.nonzero(found.numbers)
    columns = {"person": person[row], "share": found.shares[row, place].astype(float)}
    by_token = pd.DataFrame(columns).groupby(found.numbers[row, place])
    effects = by_token.agg(patients=("person", "nunique"), effect=("share", "mean"))
    effects = effects[effects["patients"] >= SMALLEST_CELL].sort_values("effect", ascending=False)
    raising, lowering = effects[effects["effect"] > 0], effects[effects["effect"] < 0]
    shown, names = (raising[:_TOKENS_EACH_WAY], lowering[-_TOKENS_EACH_WAY:]), found.tokens.names()
    for number, patients, effect in pd.concat(shown).itertuples():
        yield TokenEffect(outcome, found.tokens.label, names[number], patients, round(effect, 4))
