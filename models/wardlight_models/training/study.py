"""A recipe's sources as tables, split, with the rows that a learner may see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pandas as pd

from fhir_mapping.errors import InputError
from fhir_mapping.measurements import Flags
from wardlight_models.cohorts.splits import Folds, apart_from
from wardlight_models.cohorts.stays import stays
from wardlight_models.cohorts.table import Table
from wardlight_models.datasets.record import DataSet
from wardlight_models.history import History
from wardlight_models.learners.base import NEVER_HELD_OUT, Examples
from wardlight_models.progress import counted
from wardlight_models.recipes.schema import Recipe, Source
from wardlight_models.training.rows import Flow, Mapper, Tabulator, tabulate

_RECORDS_THAT_FIT_FEATURES = 5000


@dataclass(frozen=True, slots=True)
class Arm:
    """One source's rows. `recipe` has the source's changes. No patient is in both sets."""

    source: Source
    dataset: DataSet
    recipe: Recipe
    table: Table
    flow: Flow
    training: Flags
    test: Flags
    fold: Folds


@dataclass(frozen=True, slots=True)
class Study:
    recipe: Recipe
    arms: list[Arm]

    @property
    def judged(self) -> list[Arm]:
        return [arm for arm in self.arms if not arm.source.related]

    def examples(self, *, with_test: bool = False) -> Examples:
        """Each moment in one view at random, and only a share of the moments without an event."""
        recipe, random = self.recipe, np.random.default_rng(self.recipe.seed)
        parts = []
        for number, arm in enumerate(self.arms):
            table, eventful = arm.table, (arm.table.labels == 1).any(axis=1)
            chance = np.where(eventful, 1, recipe.negative_share)
            views = 1 if arm.source.related else len(recipe.views)
            rows = (random.random(len(table)) < chance / views) & (arm.training | with_test)
            own = (arm.source.weight / chance, arm.fold, np.full(len(table), number))
            related = np.full(len(table), arm.source.related)
            parts.append([each[rows] for each in (table.features, table.labels, *own, related)])
        names = tuple(outcome.name for outcome in recipe.outcomes)
        return Examples(recipe.features, names, *map(np.concatenate, zip(*parts, strict=True)))


def prepare(recipe: Recipe, datasets: Sequence[DataSet], mapper: Mapper = map) -> Study:
    recipe.check_trainable()
    uses = [(source, dataset) for dataset in datasets for source in sources_for(recipe, dataset)]
    judged = {dataset.name for source, dataset in uses if not source.related}
    if not judged:
        wanted = " or ".join(each.dataset for each in recipe.sources if not each.related)
        raise InputError(
            f"That data only supports {recipe.name}; it also needs {wanted} or your own"
        )
    source, dataset = next(use for use in uses if not use[0].related)
    first = recipe.changed(source.changes)
    fitted = tuple(each.fitted(_training_histories(first, dataset)) for each in recipe.features)
    recipe = msgspec.structs.replace(recipe, features=fitted)
    arms = [_arm(recipe, *use, use[1].name in judged, mapper) for use in uses]
    study = Study(recipe, [arm for arm in arms if arm])
    _check_events(study)
    return study


def sources_for(recipe: Recipe, dataset: DataSet) -> list[Source]:
    named = [source for source in recipe.sources if source.dataset == dataset.name]
    used = [source for source in named if recipe.use_related or not source.related]
    return used if named else [Source(dataset.name)]


def _training_histories(recipe: Recipe, dataset: DataSet) -> Iterator[History]:
    """The first patients outside the test set; read only if a feature set asks for them."""
    found = []
    for record in dataset.records():
        if len(times := recipe.cohort.select(record.chart, stays(record.chart)).times):
            found.append((record, times))
        if len(found) == _RECORDS_THAT_FIT_FEATURES:
            break
    if not found:
        raise InputError(f"No patient of {dataset.title} is in the cohort of {recipe.name}")
    site, person = np.array([(r.site, r.person or r.chart.patient.id) for r, _ in found], object).T
    held_out = recipe.split.is_test(site, person, np.array([times[-1] for _, times in found]))
    for (record, times), is_training in zip(found, apart_from(held_out, person), strict=True):
        if is_training:
            yield History(record.chart, times)


def _arm(base: Recipe, source: Source, dataset: DataSet, split: bool, mapper: Mapper) -> Arm | None:
    recipe = base.changed(source.changes)
    if [each.name for each in recipe.outcomes] != [each.name for each in base.outcomes]:
        raise InputError(f"Source {source.dataset} must name the same outcomes as its recipe")
    records = counted(dataset.entries(), f"Reading {dataset.title}", dataset.count)
    table, flow = tabulate(records, Tabulator(recipe, one_view=source.related), mapper)
    if table is None:
        if source.related:
            return None
        reasons = "; ".join(f"{why}: {count:,}" for why, count in flow.items()) or "no charts"
        raise InputError(f"No patient of {dataset.title} is in the cohort ({reasons})")
    test, fold = np.zeros(len(table), bool), np.full(len(table), NEVER_HELD_OUT)
    if split:
        test = recipe.split.is_test(table.site, table.person, table.time)
        fold = recipe.split.fold(table.site, table.person)
        # A patient seen at two hospitals stays in the fold of the first.
        person = pd.factorize(table.person)[0]
        fold = fold[np.unique(person, return_index=True)[1]][person]
    return Arm(source, dataset, recipe, table, flow, apart_from(test, table.person), test, fold)


def _check_events(study: Study) -> None:
    least, faults = study.recipe.min_events, []
    for column, outcome in enumerate(study.recipe.outcomes):
        counts = np.zeros((2, 2), int)
        for arm in study.judged:
            table, labels = arm.table, arm.table.labels[:, column]
            counts += [
                [len(set(table.person[rows & (labels == value)])) for value in (1, 0)]
                for rows in (arm.training, arm.test)
            ]
        if counts[0].min() < least or counts[1].min() < 1:
            faults.append(
                f"{outcome.name} has {counts[0, 0]} patients with the outcome and {counts[0, 1]} "
                f"without to learn from, and {counts[1, 0]} and {counts[1, 1]} to test on"
            )
    if faults:
        raise InputError(
            f"Too few events: {'; '.join(faults)}. Learning needs {least} of each, and a test one"
        )
