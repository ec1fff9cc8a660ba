"""Progress bars for long work, on standard error and only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

_Item = TypeVar("_Item")
_CONSOLE = Console(stderr=True)


def track(items: Iterable[_Item], doing: str) -> Iterable[_Item]:
    if not _CONSOLE.is_terminal:
        return items
    return progress.track(items, doing, console=_CONSOLE, transient=True)
