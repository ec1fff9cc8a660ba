"""A worker's calls take turns at the processor.

Threads that compute at the same time hand the interpreter back and forth at random, so
under load an unlucky call waits far longer than it would in a queue.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# After this a call goes ahead regardless, so that no huge chart can hold up the rest.
_LONGEST_WAIT_SECONDS = 0.5

_processor = threading.Lock()


class _Thread(threading.local):
    has_turn = False


_this = _Thread()


@contextmanager
def turn() -> Iterator[None]:
    _take()
    try:
        yield
    finally:
        end_turn()


@contextmanager
def waiting() -> Iterator[None]:
    """Lets other calls compute while this one waits for another server."""
    had_turn = _this.has_turn
    end_turn()
    try:
        yield
    finally:
        if had_turn:
            _take()


def _take() -> None:
    _this.has_turn = _processor.acquire(timeout=_LONGEST_WAIT_SECONDS)


def end_turn() -> None:
    if _this.has_turn:
        _this.has_turn = False
        _processor.release()
