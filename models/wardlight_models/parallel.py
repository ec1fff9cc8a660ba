"""`map` over all local cores or a Dask cluster: in order, lazily, and with the same result."""

import copyreg
import multiprocessing
import os
import pickle
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from threading import Thread
from typing import Any, TypeVar

from fhir_mapping.errors import InputError
from wardlight_models.bundle import Bundle, Manifest
from wardlight_models.bundle.runtimes import load_predictor

Batch = TypeVar("Batch")
Result = TypeVar("Result")

_CONNECT_SECONDS = 20
_WORKERS_JOIN_SECONDS = 60


@dataclass(frozen=True)
class Workers:
    """`jobs` defaults to every core. Work that ends within `alone_seconds` starts no process."""

    jobs: int | None = None
    scheduler: str | None = None
    alone_seconds: float = 1.5

    def __call__(
        self, work: Callable[[Batch], Result], batches: Iterable[Batch]
    ) -> Iterator[Result]:
        if self.scheduler:
            yield from _on_dask(self.scheduler, work, batches)
            return
        jobs, spent, remaining = self.jobs or _cores(), 0.0, iter(batches)
        for batch in remaining:
            if jobs > 1 and spent >= self.alone_seconds:
                yield from _on_cores(jobs, work, chain([batch], remaining))
                return
            began = time.monotonic()
            result = work(batch)
            spent += time.monotonic() - began
            yield result


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_order(
    submit: Callable[[Batch], "Future[Result]"], batches: Iterable[Batch], at_once: int
) -> Iterator[Result]:
    """Only a few batches are ever in memory."""
    running: deque[Future[Result]] = deque()
    for batch in batches:
        running.append(submit(batch))
        if len(running) >= at_once:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _on_cores(
    jobs: int, work: Callable[[Batch], Result], batches: Iterable[Batch]
) -> Iterator[Result]:
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        packed = pickle.dumps(work)
        yield from _in_order(lambda batch: pool.submit(_run, packed, batch), batches, jobs + 2)
    except BrokenExecutor:
        raise InputError("A worker was killed, perhaps for memory; try fewer --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, however it ends."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()


def _on_dask(
    address: str, work: Callable[[Batch], Result], batches: Iterable[Batch]
) -> Iterator[Result]:
    try:
        import dask.config
        import distributed
    except ModuleNotFoundError:
        raise InputError("--scheduler needs Dask: pip install 'wardlight[dask]'") from None
    api: Any = distributed
    try:
        client = api.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}") from None
    # Inputs go through the scheduler, not to a worker, so that it can redo a lost worker's share.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
        try:
            client.wait_for_workers(1, _WORKERS_JOIN_SECONDS)
            shared = client.submit(bytes, pickle.dumps(work))

            def submit(batch: Batch) -> "Future[Result]":
                return client.submit(_run_packed, shared, pickle.dumps(batch), pure=False)  # type: ignore[no-any-return]

            yield from _in_order(submit, batches, 2 * sum(client.nthreads().values()) + 2)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address} has no workers") from None
        except ModuleNotFoundError as error:
            raise InputError(
                f"The Dask workers lack {error.name}; install Wardlight there"
            ) from None
        except (api.KilledWorker, api.CancelledError, OSError):
            raise InputError(f"The Dask cluster at {address} could not finish the work") from None


# All that is unpickled here was pickled by the command that started the work.
_unpacked = lru_cache(maxsize=2)(pickle.loads)


def _run(work: bytes, batch: object) -> Any:
    return _unpacked(work)(batch)


def _run_packed(work: bytes, batch: bytes) -> Any:
    return _run(work, pickle.loads(batch))  # noqa: S301


def _bundle_from(manifest: Manifest, weights: Mapping[str, bytes]) -> Bundle:
    return Bundle(manifest, load_predictor(manifest.runtime, weights), {})


# A bundle travels as its files, since not every runtime's session can be pickled.
copyreg.pickle(Bundle, lambda each: (_bundle_from, (each.manifest, each.predictor.files())))
