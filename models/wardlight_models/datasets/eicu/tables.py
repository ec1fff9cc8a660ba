"""The files of the eICU database, in which offsets are minutes from unit admission."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import pandas as pd

from wardlight_models.datasets.record import new_year

STAY = "patientunitstayid"
ADMISSION = new_year(2015)

_Item = TypeVar("_Item")


def at(offset_minutes: float) -> float:
    return ADMISSION + 60.0 * offset_minutes


def find_table(folder: Path, name: str) -> Path | None:
    """The demo and the full database spell their file names in different cases."""
    names = (f"{name.lower()}.csv", f"{name.lower()}.csv.gz")
    return next((path for path in folder.glob("*.csv*") if path.name.lower() in names), None)


def read_table(folder: Path, name: str, *columns: str) -> pd.DataFrame:
    """The stay and then `columns`, in that order; no rows if the table is absent."""
    wanted = [STAY, *columns]
    if (path := find_table(folder, name)) is None:
        return pd.DataFrame({column: pd.Series(dtype=object) for column in wanted})
    return pd.read_csv(path, usecols=wanted, low_memory=False)[wanted]


def by_stay(items: Iterable[tuple[int, _Item]]) -> dict[int, list[_Item]]:
    grouped = defaultdict(list)
    for stay, item in dict.fromkeys(items):
        grouped[stay].append(item)
    return grouped
