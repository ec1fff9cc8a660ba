"""A progress bar on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def bar(doing: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yields the function to call with each amount done. Standard output is left alone."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(doing, total=total)
        yield lambda amount: progress.advance(task, amount)


def counted(items: Iterable[Item], doing: str, total: int | None = None) -> Iterator[Item]:
    with bar(doing, total or length_hint(items) or None) as advance:
        for item in items:
            yield item
            advance(1)
