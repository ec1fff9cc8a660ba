"""A bundle's calibration and thresholds refitted to half of a site's patients."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from fhir_mapping.errors import InputError
from wardlight_models.bundle import Bundle, Output
from wardlight_models.bundle.folder import CARD, EVALUATION, RECIPE, as_json
from wardlight_models.bundle.manifest import Validation
from wardlight_models.cohorts.comparators import CLOCK
from wardlight_models.datasets.record import DataSet
from wardlight_models.evaluation.card import model_card
from wardlight_models.evaluation.figures import Figures
from wardlight_models.evaluation.record import Provenance, Result, evaluation_of
from wardlight_models.evaluation.thresholds import Rule
from wardlight_models.recipes import Recipe, recipe_of
from wardlight_models.training.fitting import fit_output
from wardlight_models.validation.judging import brief
from wardlight_models.validation.performance import has_enough_events
from wardlight_models.validation.sample import Rows, Sample
from wardlight_models.validation.trial import CALIBRATED_ON, CALIBRATION, is_judged
from wardlight_models.validation.verdict import LEAST_AUROC

# The thresholds that a target sets: the first of these groups that the model has.
_BY_SENSITIVITY = (("warning",), ("amber",), ("likely", "likely_in_emergency"))
_BY_ALERT_RATE = (("warning",), ("red",), ("likely", "likely_in_emergency"))


class Recalibration(NamedTuple):
    """`before` and `after` are by outcome, on the `judged` patients, whom nothing was fitted to."""

    bundle: Bundle
    judged: Sample
    before: dict[str, Figures]
    after: dict[str, Figures]


def with_target(recipe: Recipe, target: Rule) -> Recipe:
    if not (target.sensitivity or target.alert_rate):
        return recipe
    groups = _BY_SENSITIVITY if target.sensitivity else _BY_ALERT_RATE
    names = next((group for group in groups if group[0] in recipe.thresholds), groups[0])
    return replace(recipe, thresholds=recipe.thresholds | dict.fromkeys(names, target))


def recalibrate(
    bundle: Bundle, recipe: Recipe, sample: Sample, datasets: Sequence[DataSet], site: str
) -> Recalibration:
    """An outcome that cannot be validated here keeps its numbers, and may no longer suggest."""
    held_out = is_judged(sample.rows.table) if sample.rows else np.zeros(0, bool)
    judged, fitted = sample.only(held_out, CALIBRATED_ON), sample.only(~held_out, "").rows
    before, refused = {}, ""
    for column, output in enumerate(bundle.manifest.outputs):
        halves = (fitted, judged.rows)
        if all(h and has_enough_events(h.table, column, recipe.min_events) for h in halves):
            found = judged.rows and brief(bundle, recipe, judged.rows, column)
            if found and found.auroc.low > LEAST_AUROC:
                before[output.name] = found
            elif found:
                refused = refused or f"its AUROC here is {found.auroc:.2f}"
    if refused and not before:
        raise InputError(
            f"Not calibrated: {refused}, which is not surely above {LEAST_AUROC}, and calibration "
            "cannot mend that. Run `wardlight check`, or train on your own records."
        )
    if not before or fitted is None or judged.rows is None:
        raise InputError(
            f"Not calibrated: each half of the patients needs {recipe.min_events} with the outcome "
            "and as many without. `wardlight validate` shows what these records lack."
        )
    outputs = tuple(
        _refitted(recipe, fitted, column) if each.name in before else each
        for column, each in enumerate(bundle.manifest.outputs)
    )
    draft = Bundle(replace(bundle.manifest, outputs=outputs), bundle.predictor, bundle.documents)
    after = {
        each.name: found
        for column, each in enumerate(outputs)
        if each.name in before and (found := brief(draft, recipe, judged.rows, column))
    }
    validated = _validated(draft, recipe, judged.rows, after, site)
    return Recalibration(
        _documented(validated, recipe, judged, after, datasets), judged, before, after
    )


def _refitted(recipe: Recipe, rows: Rows, column: int) -> Output:
    known = ~np.isnan(rows.table.labels[:, column])
    margins, labels = rows.margins[known, column], rows.table.labels[known, column]
    return fit_output(recipe, column, margins, labels, rows.table.in_emergency[known], known[known])


def _validated(
    bundle: Bundle, recipe: Recipe, judged: Rows, after: dict[str, Figures], site: str
) -> Bundle:
    def beats_the_clock(found: Figures | None) -> bool:
        clock = found and found.comparators.get(CLOCK)
        return bool(found and clock and found.auroc.value > clock.auroc.value)

    manifest, table = bundle.manifest, judged.table
    outputs = tuple(
        replace(each, may_suggest=beats_the_clock(after.get(each.name)))
        for each in manifest.outputs
    )
    columns = [n for n, outcome in enumerate(recipe.outcomes) if outcome.name in after]
    events = len(set(table.person[(table.labels[:, columns] == 1).any(axis=1)]))
    validation = Validation(site, datetime.now(UTC).date(), len(set(table.person)), events)
    version = hashlib.sha256(manifest.version.encode() + as_json(outputs)).hexdigest()[:8]
    manifest = replace(manifest, outputs=outputs, validation=validation, version=version)
    return Bundle(manifest, bundle.predictor, bundle.documents)


def _documented(
    bundle: Bundle,
    recipe: Recipe,
    judged: Sample,
    after: dict[str, Figures],
    datasets: Sequence[DataSet],
) -> Bundle:
    """With the site's cohort, outcomes and results in its recipe, evaluation and model card."""
    trained, evaluation = recipe_of(bundle), evaluation_of(bundle)
    outcomes = [
        new if new.name in after else old
        for old, new in zip(trained.outcomes, recipe.outcomes, strict=True)
    ]
    stored = replace(
        trained,
        cohort=recipe.cohort,
        outcomes=tuple(outcomes),
        comparators=recipe.comparators,
        thresholds=recipe.thresholds,
        calibration=recipe.calibration,
    )
    site = bundle.manifest.validation.site if bundle.manifest.validation else ""
    sources = [
        Provenance(
            dataset.name + CALIBRATION,
            f"{dataset.title} of {site} (calibration only)",
            dataset.credit,
            "",
            False,
            "patients not used to calibrate",
            dict(judged.flow),
            judged.flow[CALIBRATED_ON],
            {},
        )
        for dataset in datasets
    ]
    view, name = stored.views[0], sources[0].dataset
    results = [
        Result(name, outcome, "test", "view", view, found) for outcome, found in after.items()
    ]
    changed = {
        new.name
        for old, new in zip(trained.outcomes, outcomes, strict=True)
        if old.label != new.label
    }
    evaluation = replace(
        evaluation,
        sources=[s for s in evaluation.sources if not s.dataset.endswith(CALIBRATION)] + sources,
        results=[
            *(
                r
                for r in evaluation.results
                if not r.dataset.endswith(CALIBRATION) and r.outcome not in changed
            ),
            *results,
        ],
    )
    documents = {
        RECIPE: as_json(stored),
        EVALUATION: msgspec.json.encode(evaluation),
        CARD: model_card(bundle.manifest, stored, evaluation).encode(),
    }
    return Bundle(bundle.manifest, bundle.predictor, {**bundle.documents, **documents})
