"""Sources as data sets with their outcomes, for training, validating and calibrating."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from cdshooks.batch.sources import Sources
from wardlight_models.datasets.record import DataSet, Pending, Record
from wardlight_models.recipes import Recipe
from wardlight_models.sources.labels import Labels


@contextmanager
def labelled_datasets(
    sources: Sources, recipe: Recipe, labels_file: Path | None
) -> Iterator[list[DataSet]]:
    """Read them within the block: on leaving it, the labels that met no patient are counted."""
    sources = replace(sources, public_names={source.dataset for source in recipe.sources})
    if labels_file is None:
        yield sources.datasets()
        return
    labels = Labels(labels_file, recipe.outcomes, sources.setup.site.zone)

    def entries(dataset: DataSet) -> Iterator[Record | Pending]:
        yield from labels.applied(dataset.entries())
        unread.discard(id(dataset))
        if not unread:
            labels.unmatched()

    datasets = sources.datasets()
    unread = set(map(id, datasets))
    yield [replace(each, entries=partial(entries, each)) for each in datasets]
    if absent := labels.unmatched():
        sources.tell(f"Patients of {labels_file} who are not in the records: {absent:,}")
