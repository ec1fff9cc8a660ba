"""Connections to SQLite and PostgreSQL.

Each statement commits by itself, so that no lock is held while a thread waits for its turn.
"""

import fcntl
import logging
import os
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import (
    ClauseElement,
    Connection,
    Engine,
    QueuePool,
    Table,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DisconnectionError, SQLAlchemyError
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.sql.dml import Insert

from cdshooks.settings.schema import SQLITE
from fhir_mapping.errors import InputError

LOCK_WAIT_MS = 200

_POOL: dict[str, Any] = {
    "poolclass": QueuePool,
    "pool_use_lifo": True,
    "pool_size": 8,
    "pool_timeout": 2,
    "pool_reset_on_return": None,
    "isolation_level": "AUTOCOMMIT",
    "hide_parameters": True,
}

log = logging.getLogger(__name__)


class StoreError(Exception):
    """The store did not do what was asked. Names the cause and none of the data."""

    def __init__(self, error: Exception) -> None:
        cause = getattr(error, "orig", None) or error
        name = getattr(cause, "sqlite_errorname", None) or getattr(cause, "strerror", None)
        super().__init__(name or type(cause).__name__)


class Database(ABC):
    engine: Engine

    @abstractmethod
    def insert_new(self, table: Table) -> Insert:
        """An insert that passes over a row whose key is there already."""

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        with _as_store_error(self.engine), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def connect_durably(self) -> Iterator[Connection]:
        """What is written here survives a power cut."""
        with self.connect() as connection:
            yield connection


class Prepared:
    """A statement that every call runs, compiled once and given straight to the driver.

    That halves its cost. Its values must be of types that the driver takes as they are.
    """

    def __init__(self, database: Database, statement: ClauseElement) -> None:
        self._engine = database.engine
        self._sql = str(statement.compile(self._engine))

    def run(self, values: dict[str, Any]) -> tuple[int, list[dict[str, Any]]]:
        """The number of rows changed, and the rows found."""
        with _as_store_error(self._engine), closing(self._engine.raw_connection()) as connection:
            cursor = connection.cursor()
            try:
                cursor.execute(self._sql, values)
                names = [column[0] for column in cursor.description or ()]
                rows = cursor.fetchall() if names else ()
            except self._engine.dialect.loaded_dbapi.Error as error:
                if self._engine.dialect.is_disconnect(error, connection, cursor):
                    connection.invalidate()
                raise
            return cursor.rowcount, [dict(zip(names, row, strict=True)) for row in rows]


@contextmanager
def _as_store_error(engine: Engine) -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error, OSError) as error:
        raise StoreError(error) from error


class Postgres(Database):
    def __init__(self, url: str) -> None:
        try:
            address = make_url(url)
            limits = f"-c lock_timeout={LOCK_WAIT_MS} -c statement_timeout=5000"
            options = {
                "options": f"{limits} {address.query.get('options', '')}",
                "client_encoding": "utf8",
            }
            waits = {"connect_timeout": 2, "tcp_user_timeout": 5000}
            self.engine = create_engine(
                address, connect_args=options | waits, max_overflow=8, **_POOL
            )
        except ImportError:
            raise InputError("PostgreSQL needs `pip install 'wardlight[postgres]'`.") from None
        except (SQLAlchemyError, ValueError):
            raise InputError("store.url is not a valid PostgreSQL URL") from None

    def __str__(self) -> str:
        return self.engine.url.set(drivername="postgresql", query={}).render_as_string()

    def insert_new(self, table: Table) -> Insert:
        from sqlalchemy.dialects.postgresql import insert

        return insert(table).on_conflict_do_nothing()


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.engine = create_engine(
            "sqlite://", creator=self._open, paramstyle="named", max_overflow=-1, **_POOL
        )
        event.listen(self.engine, "checkout", self._follow_the_file)

    def __str__(self) -> str:
        return str(self.path)

    def create_file(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite gives its side files the mode of this one.
        if not self.path.exists():
            self.path.touch(mode=0o600)
        elif self.path.is_file() and self.path.stat().st_mode & 0o077:
            self.path.chmod(0o600)

    def insert_new(self, table: Table) -> Insert:
        return sqlite.insert(table).on_conflict_do_nothing()

    @contextmanager
    def connect_durably(self) -> Iterator[Connection]:
        with self.connect() as connection:
            connection.exec_driver_sql("PRAGMA synchronous=FULL")
            try:
                yield connection
            finally:
                connection.exec_driver_sql("PRAGMA synchronous=NORMAL")
            if self.path.stat().st_ino != connection.info["inode"]:
                raise FileNotFoundError

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            uri=True,
            timeout=LOCK_WAIT_MS / 1000,
            check_same_thread=False,
        )
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON;"
            "PRAGMA cache_size=-500; PRAGMA journal_size_limit=16000000"
        )
        return connection

    def _follow_the_file(
        self, connection: sqlite3.Connection, entry: ConnectionPoolEntry, _: object
    ) -> None:
        """SQLite would go on writing to a deleted file, and all of that would be lost."""
        try:
            inode = self.path.stat().st_ino
        except FileNotFoundError:
            self._restore(connection)
            raise DisconnectionError from None
        if entry.info.setdefault("inode", inode) != inode:
            raise DisconnectionError

    def _restore(self, connection: sqlite3.Connection) -> None:
        """Write the file again from a connection that still has it open."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _locked(self.path.parent):
            if self.path.exists():
                return
            draft = Path(f"{self.path}-restored")
            draft.unlink(missing_ok=True)
            draft.touch(mode=0o600)
            with closing(sqlite3.connect(draft)) as copy:
                connection.backup(copy)
            for side_file in ("wal", "shm"):
                Path(f"{self.path}-{side_file}").unlink(missing_ok=True)
            draft.rename(self.path)
        log.error("The store's file was removed, and has been restored from an open connection")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def database_at(url: str) -> Database:
    return Sqlite(Path(url.removeprefix(SQLITE))) if url.startswith(SQLITE) else Postgres(url)
