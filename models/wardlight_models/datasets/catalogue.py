"""Every layout that `--data` can point at."""

import csv
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fhir_mapping.errors import InputError
from wardlight_models.datasets import challenges, eicu, nhamcs
from wardlight_models.datasets.record import DataSet, Layout, Record

LAYOUTS: tuple[Layout, ...] = (
    eicu.LAYOUT,
    nhamcs.LAYOUT,
    challenges.LAYOUT_2012,
    challenges.LAYOUT_2019,
)

_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    csv.Error,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def find_datasets(paths: Sequence[Path], wanted: Collection[str] = ()) -> list[DataSet]:
    """A path is a data set, or a folder of them from which those `wanted` by name are taken."""
    found: list[DataSet] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        inside = sorted(path.iterdir()) if path.is_dir() else []
        among = [each for child in inside for each in _recognise(child) if each.name in wanted]
        if not (here := among or _recognise(path)):
            titles = "; ".join(layout.title for layout in LAYOUTS)
            raise InputError(f"{path} holds no data in a layout that Wardlight reads ({titles})")
        found += here
    return found


def _recognise(path: Path) -> list[DataSet]:
    for layout in LAYOUTS:
        if layout.recognises(path):
            return [DataSet(layout.name, layout.title, partial(_read, layout, path), layout.credit)]
    return []


def _read(layout: Layout, path: Path) -> Iterator[Record]:
    with damage_explained(path, layout.title):
        yield from layout.read(path)


@contextmanager
def damage_explained(path: Path, title: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        # A parser's own message may quote a row, so only its kind is passed on.
        raise InputError(
            f"{path} cannot be read as {title}: a file is damaged, incomplete or lacks a "
            f"column ({type(error).__name__})"
        ) from error
