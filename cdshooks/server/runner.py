"""Running an app under gunicorn: loaded once, then forked into threaded workers."""

import errno
import gc
import logging
import os
import socket
import ssl
import sys
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger

from cdshooks.server.logs import log_as_json
from fhir_mapping.errors import InputError

if TYPE_CHECKING:
    from flask import Flask

    from cdshooks.server.runtime import Runtime
    from cdshooks.settings import Server

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

_BACKLOG = 2048
# At Python's 700, a chart's long lists would be walked several times in each call.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_SHUTDOWN_SECONDS = 20
# Longer than a proxy's usual 60 s, or the proxy may reuse a connection just as it closes.
_KEEP_ALIVE_SECONDS = 75

log = logging.getLogger(__name__)


def run(load: Callable[[], "Flask"], on_ready: Callable[[], object] | None = None) -> None:
    """Serve until told to stop. `load` runs at the start and on SIGHUP, and imports what it needs.

    Only the first process returns, so a caller's clean-up runs once.
    """
    _prepare_libraries()
    master = os.getpid()
    with TemporaryDirectory(prefix="wardlight-metrics-") as folder:
        _share_metrics(folder)
        application = _Application(load, on_ready)
        try:
            Arbiter(application).run()
        except SystemExit as stop:
            if os.getpid() != master:
                os._exit(stop.code if isinstance(stop.code, int) else 1)
            if stop.code:
                raise


def _prepare_libraries() -> None:
    # Workers are the parallelism, and a library's own threads do not survive a fork.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # XGBoost imports these when they are installed, at a cost of 130 MB and a second.
    for unused in ("pandas", "sklearn"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]


def _share_metrics(folder: str) -> None:
    os.environ[METRICS_FOLDER] = folder
    from prometheus_client import values

    values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]


def _listen(server: "Server") -> int:
    family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
    try:
        address = (server.host, server.port)
        return socket.create_server(address, family=family, backlog=_BACKLOG).detach()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            fix = f"Stop what uses it, or choose another: --port {server.port % 65535 + 1}"
            raise InputError(f"Port {server.port} is in use. {fix}") from None
        raise InputError(f"Cannot listen on {server.host}:{server.port}: {error}") from None


def _tls(server: "Server") -> dict[str, Any]:
    if server.tls_certificate is None:
        return {}
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(server.tls_certificate, server.tls_key, password="")
    except OSError as error:
        files = f"{server.tls_certificate} and {server.tls_key}"
        raise InputError(f"{files} are not a PEM certificate and its key: {error}") from None
    return {
        "certfile": str(server.tls_certificate),
        "keyfile": str(server.tls_key),
        "ssl_context": lambda _config, _default: context,
    }


class _SharedLogger(Logger):  # type: ignore[misc]
    """Sends gunicorn's own records through the JSON handler."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, load: Callable[[], "Flask"], on_ready: Callable[[], object] | None) -> None:
        self._load = load
        self._on_ready = on_ready or (lambda: None)
        self._adopt_new_app()
        self._listener = _listen(self._runtime.settings.server)
        super().__init__()

    def _adopt_new_app(self) -> None:
        # The collector would only slow loading down, and its marks would unshare the pages.
        gc.disable()
        try:
            app = self._load()
            runtime: Runtime = app.extensions["wardlight"]
            self._tls = _tls(runtime.settings.server)
            self._app, self._runtime = app, runtime
            log_as_json(runtime.settings.server.log_level)
            gc.freeze()
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        finally:
            gc.enable()

    def wsgi(self) -> "Flask":
        return self._app

    def load_config(self) -> None:
        from prometheus_client.multiprocess import mark_process_dead

        runtime, server = self._runtime, self._runtime.settings.server
        options = self._tls | {
            "bind": f"fd://{self._listener}",
            "workers": server.workers,
            "worker_class": "cdshooks.server.worker.Worker",
            "threads": server.threads,
            "keepalive": _KEEP_ALIVE_SECONDS,
            "graceful_timeout": _SHUTDOWN_SECONDS,
            "forwarder_headers": "",  # or a header could change the path that a proxy has vetted
            "control_socket_disable": True,
            "logger_class": _SharedLogger,
            "loglevel": server.log_level,
            "when_ready": lambda _arbiter: self._on_ready(),
            "post_worker_init": lambda _worker: runtime.upkeep.start(),
            "worker_exit": lambda _arbiter, _worker: runtime.upkeep.stop(),
            "child_exit": lambda _arbiter, worker: mark_process_dead(worker.pid),  # type: ignore[no-untyped-call]
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def reload(self) -> None:
        """New workers get the new settings and bundles or, if those are at fault, the old."""
        before = self._runtime.settings.server
        gc.unfreeze()
        gc.collect()  # the app before last
        try:
            self._adopt_new_app()
        except InputError as error:
            log.error("Not reloaded, and serving as before: %s", error)
        except Exception:
            log.exception("Not reloaded, and serving as before")
        else:
            log.info("Reloaded")
        gc.freeze()
        after = self._runtime.settings.server
        if (before.host, before.port) != (after.host, after.port):
            log.warning("A new host or port takes effect only after a restart")
        super().reload()
