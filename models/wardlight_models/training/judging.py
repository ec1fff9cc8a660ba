"""Scoring a fitted study on the patients that it did not learn from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fhir_mapping.chart import Source
from fhir_mapping.measurements import Flags, Floats
from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.bundle.manifest import Output
from wardlight_models.cohorts.comparators import CLOCK
from wardlight_models.evaluation.figures import SMALLEST_CELL, figures, subgroups
from wardlight_models.evaluation.record import Protocol, Provenance, Result
from wardlight_models.features.base import Input
from wardlight_models.features.catalogue import features_of
from wardlight_models.progress import counted
from wardlight_models.training.fitting import calibrated
from wardlight_models.training.study import Arm, Study

UNTREATED = "Not yet treated or diagnosed"

_SUGGESTS_ABOVE_AUROC = 0.6
_GROUPS = {
    "vital": "vital signs",
    "lab": "laboratory results",
    "assessment": "assessments",
    Source.PATIENT: "age and sex",
    Source.ENCOUNTERS: "complaint and arrival",
    Source.CONDITIONS: "problem list",
    Source.ADMINISTRATIONS: "medication administrations",
    Source.PRESCRIPTIONS: "orders",
    "prior_stays": "earlier stays",
    "prior_icu_stays": "earlier stays",
    "hour_of_stay": "time in hospital",
}


def results(
    arm: Arm, rows: Flags, risks: Floats, outputs: list[Output], protocol: Protocol
) -> Iterator[Result]:
    """Each outcome in each view, and by subgroup in the first view."""
    recipe, name = arm.recipe, arm.dataset.name
    for view, title in enumerate(recipe.views):
        in_view = rows & (arm.table.view == view)
        table, risk = arm.table[in_view], risks[in_view]
        groups = dict(subgroups(table)) if view == 0 else {}
        for column, output in enumerate(outputs):
            found = figures(table, risk[:, column], column, recipe.comparators, output.thresholds)
            if found is None:
                continue
            yield Result(name, output.name, protocol, "view", title, found)
            if groups and recipe.outcomes[column].counts_past_hours:
                groups[UNTREATED] = table.event_time[:, column] > table.time
            for group, members in groups.items():
                events = set(table.person[members & (table.labels[:, column] == 1)])
                part = None
                if len(events) >= SMALLEST_CELL:
                    part = figures(table[members], risk[members, column], column)
                yield Result(name, output.name, protocol, "subgroup", group, part)


def may_suggest(study: Study, risks: list[Floats], column: int) -> bool:
    """`risks` holds, for each row, the risk from a model that did not learn from it."""
    if CLOCK not in study.recipe.comparators:
        return False
    verdicts = []
    for arm, risk in zip(study.judged, risks, strict=True):
        rows = (arm.table.view == 0) & ~np.isnan(risk[:, column])
        if found := figures(arm.table[rows], risk[rows, column], column, arm.recipe.comparators):
            beats_clock = found.auroc.value > found.comparators[CLOCK].auroc.value
            verdicts.append(beats_clock and found.auroc.low > _SUGGESTS_ABOVE_AUROC)
    return bool(verdicts) and all(verdicts)


def _group(source: Input) -> str:
    kind = CONCEPTS[source.concepts[0]].kind if source.concepts else source.source or source.key
    return _GROUPS.get(source.key) or _GROUPS.get(kind, str(kind))


def ablations(study: Study, outputs: list[Output]) -> Iterator[Result]:
    """Test results of the model refitted without each group of inputs in turn."""
    recipe, examples = study.recipe, study.examples()
    groups = np.array([_group(feature.input) for feature in features_of(recipe.features)])
    for group in counted(list(dict.fromkeys(groups.tolist())), "Leaving inputs out"):
        blind = replace(examples, features=np.where(groups == group, 0, examples.features))
        predictor = recipe.learner.fit(blind, recipe.seed)
        for arm in study.judged:
            if not len(table := arm.table[arm.test & (arm.table.view == 0)]):
                continue
            margins = predictor.margins(np.where(groups == group, 0, table.features))
            risk = calibrated(outputs, margins, table.in_emergency)
            for column, output in enumerate(outputs):
                found = figures(table, risk[:, column], column)
                yield Result(arm.dataset.name, output.name, "test", "without", group, found)


def provenance(arm: Arm) -> Provenance:
    table = arm.table[arm.training & ((arm.table.view == 0) | arm.source.related)]
    return Provenance(
        arm.dataset.name,
        arm.dataset.title,
        arm.dataset.credit,
        arm.source.limits,
        arm.source.related,
        arm.recipe.split.words(),
        dict(arm.flow),
        len(set(table.person)),
        {
            name: round(float(rows.mean()), 3)
            for name, rows in subgroups(table)
            if len(set(table.person[rows])) >= SMALLEST_CELL
        },
    )
