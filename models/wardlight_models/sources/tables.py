"""Sources that are not FHIR, and need the `train` extra to be read."""

from collections.abc import Collection
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from fhir_mapping.errors import InputError
from fhir_mapping.vocabulary.site import Vocabulary
from wardlight_models.datasets import catalogue
from wardlight_models.datasets.record import DataSet
from wardlight_models.progress import counted
from wardlight_models.sources import meds, mimic
from wardlight_models.sources.frames import Timelines


class EventSet(NamedTuple):
    name: str
    title: str
    timelines: Timelines

    def read(self, _now: float) -> Timelines:
        return self.timelines


def event_set(folder: Path, vocabulary: Vocabulary, zone: tzinfo | None) -> EventSet | None:
    for name, title, layout in (("meds", "MEDS records", meds), ("mimic-iv", "MIMIC-IV", mimic)):
        if folder.is_dir() and layout.recognises(folder):
            with catalogue.damage_explained(folder, title):
                frames = counted(layout.frames(folder), f"Sorting {title} by patient")
                return EventSet(name, title, Timelines(frames, vocabulary, zone))
    return None


def public_sets(path: Path, wanted: Collection[str]) -> list[DataSet]:
    try:
        return catalogue.find_datasets([path], wanted)
    except InputError:
        return []
