"""A site's patients as labelled rows, each with the model's log-odds."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import msgspec
import numpy as np
import pandas as pd

from fhir_mapping.chart import Omission
from fhir_mapping.measurements import Flags, Floats
from wardlight_models.bundle import Bundle
from wardlight_models.cohorts.events import EVENTS
from wardlight_models.cohorts.population import INCLUDED
from wardlight_models.cohorts.table import Table
from wardlight_models.datasets.record import DataSet, Pending, Record, in_batches, opened
from wardlight_models.parallel import Workers
from wardlight_models.progress import counted
from wardlight_models.recipes import Recipe
from wardlight_models.training.rows import Flow, Tabulator


@dataclass(frozen=True)
class Rows:
    """`table` is without its features, to save memory; `explained` has them, for a row a patient.

    `margins` are the model's log-odds, and `rivals` each other model's probabilities.
    """

    table: Table
    margins: Floats
    rivals: tuple[Floats, ...]
    explained: Table

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """In order of patient and time, so that no figure depends on the order of the source."""
        rows = cls(
            Table.joined(part.table for part in parts),
            np.concatenate([part.margins for part in parts]),
            tuple(map(np.concatenate, zip(*(part.rivals for part in parts), strict=True))),
            Table.joined(part.explained for part in parts),
        )
        in_order = replace(rows, explained=rows.explained[_order(rows.explained)])
        return in_order._at(_order(rows.table))

    def only(self, keep: Flags) -> Self:
        kept = pd.Series(self.explained.patient).isin(pd.unique(self.table.patient[keep]))
        return replace(self._at(keep), explained=self.explained[kept.to_numpy()])

    def _at(self, rows: Flags | np.typing.NDArray[np.intp]) -> Self:
        rivals = tuple(each[rows] for each in self.rivals)
        return replace(self, table=self.table[rows], margins=self.margins[rows], rivals=rivals)


def _order(table: Table) -> np.typing.NDArray[np.intp]:
    return np.lexsort((table.time, pd.factorize(table.patient, sort=True)[0]))


@dataclass(frozen=True)
class Sample:
    """`charted` counts the charts, in the cohort or not, that hold each concept, by its index.

    `recorded` counts those that hold each kind of event.
    """

    rows: Rows | None = None
    flow: Flow = field(default_factory=Counter)
    charted: Counter[int] = field(default_factory=Counter)
    recorded: Counter[str] = field(default_factory=Counter)
    omissions: Counter[Omission] = field(default_factory=Counter)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        whole, rows = cls(), []
        for part in parts:
            rows += [part.rows] if part.rows else []
            whole.flow.update(part.flow)
            whole.charted.update(part.charted)
            whole.recorded.update(part.recorded)
            whole.omissions.update(part.omissions)
        return replace(whole, rows=Rows.joined(rows) if rows else None)

    def only(self, keep: Flags, why_not: str) -> Self:
        """Leave rows out, and account in the flow for the charts that go with them."""
        if self.rows is None or keep.all():
            return self
        charts = len(pd.unique(self.rows.table.patient[keep]))
        gone = Counter({why_not: self.flow[INCLUDED] - charts})
        flow = self.flow + gone - Counter({INCLUDED: gone.total()})
        return replace(self, rows=self.rows.only(keep) if keep.any() else None, flow=flow)


class _Sampler:
    def __init__(self, recipe: Recipe, bundles: Sequence[Bundle]) -> None:
        self._bundles = bundles
        self._events = {name for each in recipe.outcomes for name in each.events if name in EVENTS}
        self._tabulators = [
            Tabulator(msgspec.structs.replace(recipe, features=each.manifest.feature_sets))
            for each in bundles
        ]

    def __call__(self, batch: Iterable[Record | Pending]) -> Sample:
        records = [opened(each) for each in batch]
        table, flow = self._tabulators[0](records)
        sample = Sample(self._rows(table, records) if table else None, flow)
        for record in records:
            chart, given = record.chart, record.events
            sample.recorded.update(
                name for name in self._events if any(given.get(name, EVENTS[name](chart)))
            )
            sample.charted.update(np.unique(chart.measurements.concept).tolist())
            sample.omissions.update(chart.omissions)
        return sample

    def _rows(self, table: Table, records: list[Record]) -> Rows:
        rivals = [
            bundle.probabilities((tabulator(records)[0] or table).features)
            for bundle, tabulator in zip(self._bundles[1:], self._tabulators[1:], strict=True)
        ]
        patients, first, count = np.unique(table.patient, return_index=True, return_counts=True)
        drawn = first + np.array([zlib.crc32(each.encode()) for each in patients]) % count
        bare = replace(table, features=np.empty((len(table), 0), np.float32))
        margins = self._bundles[0].predictor.margins(table.features)
        return Rows(bare, margins, tuple(rivals), table[drawn])


def sample_of(
    dataset: DataSet, recipe: Recipe, bundles: Sequence[Bundle], workers: Workers
) -> Sample:
    """The first bundle is the one being judged; the others score the same rows."""
    entries = counted(dataset.entries(), f"Scoring {dataset.title}", dataset.count)
    return Sample.joined(workers(_Sampler(recipe, bundles), in_batches(entries)))
