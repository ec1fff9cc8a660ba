"""The audit trail, which never holds up a card."""

import logging
from collections import deque

from cdshooks.server.metrics import Metrics
from cdshooks.store import Store, StoreError
from cdshooks.store.records import CallRecord

BACKLOG_LIMIT = 5000

log = logging.getLogger(__name__)


class Audit:
    """Writes each row before its answer leaves. While the store fails, rows wait in memory."""

    def __init__(self, store: Store, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        self._backlog: deque[CallRecord] = deque()

    def record(self, call: CallRecord) -> None:
        if not self._backlog and self._write(call):
            return
        if len(self._backlog) < BACKLOG_LIMIT:
            self._backlog.append(call)
            self._metrics.audit_backlog.inc()
        else:
            self._lose(1)

    def catch_up(self) -> None:
        """For one thread alone to call."""
        while self._backlog and self._write(self._backlog[0]):
            self._backlog.popleft()
            self._metrics.audit_backlog.dec()

    def close(self) -> None:
        self.catch_up()
        if self._backlog:
            self._lose(len(self._backlog))

    def _write(self, call: CallRecord) -> bool:
        """Whether the row is dealt with."""
        try:
            self._store.add_call(call)
        except StoreError as error:
            self._metrics.store_errors.labels("audit").inc()
            log.error("The audit write failed, and will be tried again: %s", error)
            return False
        except Exception:
            log.exception("An audit row cannot be written")
            self._lose(1)
        return True

    def _lose(self, rows: int) -> None:
        self._metrics.audit_lost.inc(rows)
        log.error("Audit rows lost: %d", rows)
