"""Sources as data sets with their outcomes, for training, validating and calibrating."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cdshooks.batch.sources import Sources
from wardlight_models.datasets.record import DataSet, Pending, Record
from wardlight_models.recipes import Recipe
from wardlight_models.sources.labels import Labels
from wardlight_models.validation.sample import Sample
from wardlight_models.validation.trial import Trial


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


@dataclass(frozen=True)
class Inquiry:
    trial: Trial
    sources: Sources
    labels_file: Path | None = None

    def run(self, *, to_calibrate: bool = False) -> tuple[list[DataSet], Recipe, Sample]:
        with labelled_datasets(self.sources, self.trial.recipe(), self.labels_file) as datasets:
            sample = self.trial.sample(datasets, to_calibrate=to_calibrate)
        return datasets, self.trial.recipe(datasets[0]), sample
