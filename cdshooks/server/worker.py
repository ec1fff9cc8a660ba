"""Gunicorn's threaded worker, with two things taken off the thread that accepts calls."""

import sys
import time
from concurrent.futures import Future

from gunicorn.util import close_graceful
from gunicorn.workers.gthread import TConn, ThreadWorker


class Worker(ThreadWorker):  # type: ignore[misc]
    _notified = 0.0

    def handle(self, conn: TConn) -> object:
        """Closing waits up to 2 s for the client, and gunicorn would make every call wait too."""
        keep = super().handle(conn)
        if keep is False:
            # Unread bytes would reset the connection before a refusal has been read.
            close_graceful(conn.sock, max_drain=sys.maxsize)
        return keep

    def finish_request(self, conn: TConn, fs: Future[object]) -> None:
        if not fs.cancelled() and fs.exception() is None and fs.result() is False:
            self.nr_conns -= 1
        else:
            super().finish_request(conn, fs)

    def notify(self) -> None:
        """The heartbeat writes to a file, which gunicorn would do twice for each call."""
        if (now := time.monotonic()) - self._notified > 1:
            self._notified = now
            super().notify()
