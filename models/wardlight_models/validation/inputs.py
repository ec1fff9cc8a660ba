"""What the model was given here: how much of it, how like its training, and how much it counted."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fhir_mapping.measurements import Flags, Floats
from fhir_mapping.vocabulary.concepts import CONCEPTS
from wardlight_models.bundle import Bundle
from wardlight_models.cohorts.splits import lots
from wardlight_models.cohorts.table import Table
from wardlight_models.evaluation.drift import Drift, Histogram
from wardlight_models.evaluation.figures import SMALLEST_CELL
from wardlight_models.validation.findings import Influence, Input
from wardlight_models.validation.sample import Sample

NEVER_CHARTED, RARER, DRIFTED = "never charted", "much rarer here", "large drift"

_MUCH_RARER = 0.25
_MOST_EXPLAINED = 1000


def inputs(bundle: Bundle, sample: Sample, output: int) -> Iterator[Input]:
    table = sample.rows.table if sample.rows else None
    for column, name in enumerate(bundle.manifest.needs.concepts):
        concept, reference = CONCEPTS[name], bundle.manifest.inputs.get(name)
        charts = sample.charted[concept.index] / max(1, sample.flow.total())
        found = Input(concept.label, concept.shown_unit, charts, None, [], [], [])
        values = np.empty(0)
        if table and reference:
            values = table.latest[:, column].astype(np.float64).round(4)
            (histogram := Histogram(reference)).add_all(values)
            found.drift = histogram.drift(name, "input")
            found.with_outcome, found.without = (
                _quartiles(table, values, table.labels[:, output] == label) for label in (1, 0)
            )
        is_learned = reference is None or reference.missing < 1
        found.alerts = list(_alerts(charts, found.drift, values)) if is_learned else []
        yield found


def _quartiles(table: Table, values: Floats, rows: Flags) -> list[float]:
    rows = rows & ~np.isnan(values)
    if len(pd.unique(table.person[rows])) < SMALLEST_CELL:
        return []
    return [float(f"{value:.3g}") for value in np.quantile(values[rows], (0.25, 0.5, 0.75))]


def _alerts(charts: float, drift: Drift | None, values: Floats) -> Iterator[str]:
    if not charts:
        yield NEVER_CHARTED
    elif drift and drift.missing - drift.missing_in_training >= _MUCH_RARER:
        yield RARER
    if drift and drift.verdict == "large":
        yield DRIFTED
    if drift and drift.index is not None and np.nanmin(values) == np.nanmax(values):
        yield "always the same"


def influences(bundle: Bundle, explained: Table, output: int) -> list[Influence]:
    """From one moment each of up to a thousand patients, the most influential input first."""
    if len(explained) < SMALLEST_CELL:
        return []
    drawn = lots(explained.patient + " explained").argsort()[:_MOST_EXPLAINED]
    shares = bundle.contributions(explained.features[drawn], output)
    measures = np.vstack([np.abs(shares).mean(axis=0), *np.quantile(shares, (0.01, 0.99), axis=0)])
    found = [
        Influence(source.label, *values)
        for source, values in zip(bundle.inputs, measures.T.round(4).tolist(), strict=True)
    ]
    return sorted(found, key=lambda influence: -influence.size)
