"""A limit on the rate of calls, shared by the workers."""

import mmap
import time
from http import HTTPStatus

from cdshooks.protocol.errors import RefusedError

_BURST_SECONDS = 2.0


class RateLimit:
    """The generic cell rate algorithm, whose whole state is one number.

    The number lies in memory that forked workers share. It has no lock, which a killed worker
    could leave held; a race lets one more call through.
    """

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._booked_until = memoryview(mmap.mmap(-1, 8)).cast("d")

    def admit(self) -> None:
        now = time.monotonic()
        booked = max(now, self._booked_until[0])
        if booked - now > _BURST_SECONDS:
            message = f"More than {1 / self._interval:g} calls a second (limits.calls_per_second)"
            raise RefusedError(HTTPStatus.TOO_MANY_REQUESTS, "throttled", message)
        self._booked_until[0] = booked + self._interval
