"""What each worker does between calls."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

from cdshooks.server.audit import Audit
from cdshooks.store import Store, StoreError

_TICK_SECONDS = 1.0
_PURGE_SECONDS = 60.0
_PURGE_PAUSE_SECONDS = 0.05

log = logging.getLogger(__name__)


class Upkeep:
    """Each chore has its own thread, so that a server that hangs delays no other chore."""

    def __init__(self, store: Store, audit: Audit, chores: Iterable[Callable[[], None]]) -> None:
        self._store = store
        self._audit = audit
        self.chores = chores
        self._stopping = threading.Event()
        self._auditor: threading.Thread | None = None

    def start(self) -> None:
        self._auditor = self._repeat(self._watch_the_store, _TICK_SECONDS)
        self._repeat(self._purge, _PURGE_SECONDS)
        for chore in self.chores:
            self._repeat(chore, _TICK_SECONDS)

    def stop(self) -> None:
        if self._auditor is not None:
            self._stopping.set()
            self._auditor.join()
            self._audit.close()
            self._store.close()

    def _repeat(self, chore: Callable[[], None], seconds: float) -> threading.Thread:
        def loop() -> None:
            while not self._stopping.is_set():
                try:
                    chore()
                except StoreError as error:
                    log.error("The store is not available: %s", error)
                except Exception:
                    log.exception("Upkeep failed")
                self._stopping.wait(seconds)

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        return thread

    def _watch_the_store(self) -> None:
        self._store.check_readable()
        self._audit.catch_up()

    def _purge(self) -> None:
        while self._store.purge(time.time()) and not self._stopping.wait(_PURGE_PAUSE_SECONDS):
            pass
