"""From records to a Table. The work for one record is pure, so it can run anywhere."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fhir_mapping.chart import HOUR, Setting
from fhir_mapping.measurements import Floats
from wardlight_models.cohorts.comparators import COMPARATORS
from wardlight_models.cohorts.population import INCLUDED
from wardlight_models.cohorts.stays import stays
from wardlight_models.cohorts.table import Table
from wardlight_models.cohorts.views import VIEWS
from wardlight_models.datasets.record import Pending, Record, in_batches, opened
from wardlight_models.features.base import concept_indices
from wardlight_models.features.catalogue import concepts_of, matrix
from wardlight_models.history import History
from wardlight_models.recipes.schema import Recipe

# How many charts were included, or left out for each reason.
Flow = Counter[str]
Part = tuple[Table | None, Flow]
# Like `map`: applies the work to each batch, in order, here or on other cores or machines.
Batch = list[Record | Pending]
Mapper = Callable[[Callable[[Batch], Part], Iterable[Batch]], Iterable[Part]]

# Bounds the memory of one feature call, however long the stay.
_TIMES_AT_ONCE = 2000


class Tabulator:
    """Turns a batch of records into rows. With `one_view`, each record gets one view, not all."""

    def __init__(self, recipe: Recipe, *, one_view: bool = False) -> None:
        self.recipe = recipe
        self.one_view = one_view
        self._concepts = concept_indices(concepts_of(recipe.features))
        self._look_back = max(each.look_back_hours() for each in recipe.features)

    def __call__(self, records: Iterable[Record | Pending]) -> Part:
        flow: Flow = Counter()
        tables = [table for record in records for table in self._tables(opened(record), flow)]
        return Table.joined(tables) if tables else None, flow

    def _tables(self, record: Record, flow: Flow) -> Iterator[Table]:
        recipe, chart = self.recipe, record.chart
        all_stays = stays(chart)
        times, stay, verdict = recipe.cohort.select(chart, all_stays)
        if verdict != INCLUDED:
            flow[verdict] += 1
            return
        start, end, is_open = np.array(all_stays)[stay].T
        outcomes = [each.labels(record, times, end, is_open == 1) for each in recipe.outcomes]
        labels, event_time = np.array(outcomes).transpose(1, 2, 0)
        labelled = np.flatnonzero((labels == labels).any(axis=1))
        flow[INCLUDED if len(labelled) else "outcome already reached, or not known"] += 1
        views: Iterable[int] = range(len(recipe.views))
        if self.one_view:
            views = [zlib.crc32(chart.patient.id.encode()) % len(recipe.views)]
        for view in views:
            seen = VIEWS[recipe.views[view]](chart)
            for first in range(0, len(labelled), _TIMES_AT_ONCE):
                rows = labelled[first : first + _TIMES_AT_ONCE]
                history, hours = History(seen, times[rows]), (times[rows] - start[rows]) / HOUR
                yield self._table(record, history, hours, view, labels[rows], event_time[rows])

    def _table(
        self, record: Record, history: History, hours: Floats, view: int, *labels: Floats
    ) -> Table:
        patient, count = record.chart.patient, len(hours)
        comparators = [
            COMPARATORS[name].compute(history, hours) for name in self.recipe.comparators
        ]
        recent = history.hours_old[:, self._concepts] <= self._look_back
        names = (patient.id, record.person or patient.id, record.site, patient.sex, patient.race)
        return Table(
            matrix(history, self.recipe.features),
            labels[0],
            labels[1],
            np.array(comparators, np.float32).reshape(-1, count).T,
            np.where(recent, history.latest[:, self._concepts], np.nan).astype(np.float32),
            history.times,
            history.states.age,
            history.states.setting == Setting.EMERGENCY,
            np.full(count, view),
            *np.array([name or "" for name in names], object)[:, None].repeat(count, axis=1),
        )


def tabulate(
    records: Iterable[Record | Pending], tabulator: Tabulator, mapper: Mapper = map
) -> Part:
    """The rows of all records, in their order; no Table if none qualifies."""
    parts = list(mapper(tabulator, in_batches(records)))
    tables = [table for table, _ in parts if table is not None]
    return Table.joined(tables) if tables else None, sum((flow for _, flow in parts), Counter())
