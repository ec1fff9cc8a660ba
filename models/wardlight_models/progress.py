"""Progress bars on standard error, shown only on a terminal. Standard output is left alone."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")


def _progress() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def bar(doing: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yields the function to call with each amount done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with _progress() as progress:
        task = progress.add_task(doing, total=total)
        yield lambda amount: progress.advance(task, amount)


@contextmanager
def stages() -> Iterator[Callable[[str, float | None], None]]:
    """Yields the function to call with what is being done, and the share of it done if known."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    with _progress() as progress:

        def say(doing: str, share: float | None) -> None:
            for task in progress.task_ids:
                progress.remove_task(task)
            total = None if share is None else 100
            progress.add_task(doing, total=total, completed=round(100 * (share or 0)))

        yield say


def counted(items: Iterable[Item], doing: str, total: int | None = None) -> Iterator[Item]:
    with bar(doing, total or length_hint(items) or None) as advance:
        for item in items:
            yield item
            advance(1)
