"""Everything that Wardlight asks of its database."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

from sqlalchemy import ColumnElement, Table, bindparam, select

from cdshooks.settings import Storage
from cdshooks.store import migrations, tables
from cdshooks.store.database import Prepared, Sqlite, StoreError, database_at
from cdshooks.store.records import CallRecord, Dismissal, FeedbackRecord, from_row, to_row
from fhir_mapping.chart import DAY
from fhir_mapping.errors import InputError

_ATTEMPTS = 10
_PATIENCE_SECONDS = 2.0
_BATCH = 200
_PROBE = "probe"

P = ParamSpec("P")
R = TypeVar("R")


def _insistent(operation: Callable[P, R]) -> Callable[P, R]:
    """Outwait another's lock or a dropped connection. For work that is safe to repeat."""

    @wraps(operation)
    def repeated(*args: P.args, **kwargs: P.kwargs) -> R:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for _ in range(_ATTEMPTS - 1):
            try:
                return operation(*args, **kwargs)
            except StoreError:
                if time.monotonic() > deadline:
                    raise
        return operation(*args, **kwargs)

    return repeated


class Store:
    """Any method may raise `StoreError`."""

    def __init__(self, settings: Storage) -> None:
        self._retention = settings.retention_days * DAY
        self._database = database_at(settings.url.get_secret_value())
        self._add_call = Prepared(self._database, self._database.insert_new(tables.calls))
        self._add_token = Prepared(self._database, self._database.insert_new(tables.used_tokens))
        in_force = select(tables.dismissals).where(
            tables.dismissals.c.viewer == bindparam("viewer"),
            tables.dismissals.c.expires > bindparam("now"),
        )
        self._find_dismissals = Prepared(self._database, in_force)

    def __str__(self) -> str:
        return str(self._database)

    def prepare(self) -> None:
        """Create or migrate the store. Leaves no connection open, so the process may fork."""
        try:
            if isinstance(self._database, Sqlite):
                self._database.create_file()
            self._upgrade()
        except (StoreError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise InputError(f"The store at {self} cannot be opened: {cause}") from None
        finally:
            self.close()

    def close(self) -> None:
        self._database.engine.dispose()

    @_insistent
    def _upgrade(self) -> None:
        with self._database.connect() as connection:
            migrations.upgrade(connection)

    def check_readable(self) -> None:
        with self._database.connect() as connection:
            connection.execute(select(tables.key_sets.c.url).limit(1)).all()

    @_insistent
    def check_writable(self) -> None:
        tokens = tables.used_tokens
        with self._database.connect() as connection:
            connection.execute(tokens.delete().where(tokens.c.id == _PROBE))
        self._add_token.run({"id": _PROBE, "expires": 0})

    @_insistent
    def claim_token(self, token_id: str, expires: float) -> bool:
        """Whether this is the token's first use, on any worker or host."""
        added, _ = self._add_token.run({"id": token_id, "expires": expires})
        return added == 1

    def add_call(self, call: CallRecord) -> None:
        self._add_call.run(to_row(call))

    @_insistent
    def find_calls(self, ehr: str, ids: Collection[str]) -> list[CallRecord]:
        calls = tables.calls
        columns = (column for column in calls.c if column is not calls.c.assessment)
        query = select(*columns).where(calls.c.id.in_(ids), calls.c.ehr == ehr)
        with self._database.connect() as connection:
            return [from_row(row, CallRecord) for row in connection.execute(query).mappings()]

    @_insistent
    def add_feedback(self, items: Sequence[FeedbackRecord], dismissed: Sequence[Dismissal]) -> None:
        with self._database.connect_durably() as connection:
            for table, records in ((tables.feedback, items), (tables.dismissals, dismissed)):
                for start in range(0, len(records), _BATCH):
                    rows = [to_row(record) for record in records[start : start + _BATCH]]
                    connection.execute(self._database.insert_new(table).values(rows))

    def find_dismissals(self, viewer: str, now: float) -> list[Dismissal]:
        _, rows = self._find_dismissals.run({"viewer": viewer, "now": now})
        return [from_row(row, Dismissal) for row in rows]

    def save_key_set(self, url: str, document: str, fetched: float) -> None:
        key_sets = tables.key_sets
        row = {"url": url, "document": document, "fetched": fetched}
        with self._database.connect() as connection:
            connection.execute(self._database.insert_new(key_sets), row)
            connection.execute(key_sets.update().where(key_sets.c.url == url).values(row))

    def find_key_set(self, url: str) -> tuple[str, float] | None:
        key_sets = tables.key_sets
        query = select(key_sets.c.document, key_sets.c.fetched).where(key_sets.c.url == url)
        with self._database.connect() as connection:
            row = connection.execute(query).first()
        return None if row is None else (row.document, row.fetched)

    def calls(self, start: float, end: float) -> Iterator[CallRecord]:
        """The calls of a period, oldest first, an hour at a time so that no read lasts long."""
        moment = tables.calls.c.time
        while True:
            with self._database.connect() as connection:
                later = select(moment).where(moment >= start, moment < end).order_by(moment)
                if (first := connection.scalar(later.limit(1))) is None:
                    return
                start = min(end, first + 3600)
                query = select(tables.calls).where(moment >= first, moment < start)
                rows = connection.execute(query.order_by(moment)).mappings().all()
            yield from (from_row(row, CallRecord) for row in rows)

    def feedback(self, since: float) -> list[FeedbackRecord]:
        """What was received since a time, in the order that the clinicians acted."""
        query = select(tables.feedback).where(tables.feedback.c.received >= since)
        with self._database.connect() as connection:
            rows = connection.execute(query.order_by(tables.feedback.c.time))
            return [from_row(row, FeedbackRecord) for row in rows.mappings()]

    def purge(self, now: float) -> bool:
        """Delete a little of what has expired, and say whether there may be more."""
        oldest = now - self._retention
        deleted = (
            self._delete_some(tables.calls, tables.calls.c.time < oldest),
            self._delete_some(tables.feedback, tables.feedback.c.received < oldest),
            self._delete_some(tables.dismissals, tables.dismissals.c.expires < now),
            self._delete_some(tables.used_tokens, tables.used_tokens.c.expires < now),
        )
        return _BATCH in deleted

    def _delete_some(self, table: Table, expired: ColumnElement[bool]) -> int:
        (key,) = table.primary_key
        some = select(key).where(expired).limit(_BATCH)
        with self._database.connect() as connection:
            return connection.execute(table.delete().where(key.in_(some))).rowcount
