import shutil
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cdshooks.settings import Storage
from cdshooks.store import Store, StoreError, migrations, tables
from cdshooks.store.database import Sqlite, database_at
from cdshooks.store.records import CallRecord, CardRecord, Dismissal, FeedbackRecord, Severity
from fhir_mapping.chart import DAY
from fhir_mapping.errors import InputError
from tests.support.databases import empty_postgres

NOW = 1_800_000_000.0
SEVERITY = Severity(2, "news2", 7, frozenset({"sbp"}))


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/store.db"
    else:
        with empty_postgres(request.getfixturevalue("postgres_url")) as address:
            yield address


@pytest.fixture
def store(url):
    with closing(opened(url)) as prepared:
        yield prepared


def opened(url):
    store = Store(Storage(url=url, retention_days=30))
    store.prepare()
    return store


def database(url):
    return database_at(Storage(url=url).url.get_secret_value())


def call(name, time=NOW, **changes):
    fields = {"ehr": "main", "hook": "patient-view", "hook_instance": "h", "version": "1"}
    fields |= {"user_id": "Practitioner/1", "patient_id": "p1"}
    return CallRecord(id=name, time=time, **fields | changes)


def feedback(name, received=NOW):
    fields = {"time": received, "ehr": "main", "card": "c", "outcome": "accepted"}
    reason = dict.fromkeys(["reason_system", "reason_code", "reason_display", "comment"])
    return FeedbackRecord(id=name, received=received, suggestions=["s"], **fields, **reason)


def dismissal(card, expires):
    fields = {"viewer": "v", "subject": "Deterioration", "indicator": "warning"}
    return Dismissal(card=card, severity=SEVERITY, expires=expires, **fields)


def test_a_call_comes_back_as_it_went_in(store):
    card = CardRecord("u", "Deterioration", "critical", "Risk 21 % \0 é", suggestions={"s": "x"})
    record = call("a", cards=[card], severity=SEVERITY, assessment={"scores": {"news2": 7}})
    store.add_call(record)
    store.add_call(record)
    assert list(store.calls(NOW, NOW + 1)) == [record]


def test_a_period_holds_its_calls_once_each_in_order(store):
    for hours in (50, 0, 1, 1.5, -1, 51):
        store.add_call(call(str(hours), NOW + hours * 3600))
    assert [c.id for c in store.calls(NOW, NOW + 51 * 3600)] == ["0", "1", "1.5", "50"]


def test_text_that_postgres_cannot_hold_does_not_cost_the_row(store):
    store.add_call(call("a", user_id="Practitioner/\x001"))
    assert store.find_calls("main", ["a"])[0].user_id == "Practitioner/1"


def test_one_ehr_does_not_find_anothers_calls(store):
    store.add_call(call("a"))
    assert store.find_calls("other", ["a"]) == []


def test_of_many_simultaneous_claims_one_wins(store):
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda n: store.claim_token(str(n // 8), NOW), range(80)))
    assert sum(claims) == 10


def test_repeated_feedback_is_stored_once(store):
    items = [feedback(str(n)) for n in range(450)]
    store.add_feedback(items[:300] * 2, [dismissal("c", NOW + 1), dismissal("c", NOW + 1)])
    store.add_feedback(items, [dismissal("c", NOW + 999)])
    assert len(store.feedback(0)) == 450
    assert store.find_dismissals("v", NOW) == [dismissal("c", NOW + 1)]
    assert store.find_dismissals("v", NOW + 1) == []


def test_purging_removes_what_has_expired_and_nothing_else(store):
    for number in range(210):
        store.add_call(call(f"old{number}", NOW - 31 * DAY))
    store.add_call(call("kept", NOW - 29 * DAY))
    items = [feedback("old", NOW - 31 * DAY), feedback("kept", NOW - 29 * DAY)]
    store.add_feedback(items, [dismissal("old", NOW - 1), dismissal("kept", NOW + 1)])
    store.claim_token("old", NOW - 1)
    store.claim_token("kept", NOW + 1)

    assert [store.purge(NOW), store.purge(NOW)] == [True, False]

    assert [c.id for c in store.calls(0, NOW)] == [f.id for f in store.feedback(0)] == ["kept"]
    assert [d.card for d in store.find_dismissals("v", 0)] == ["kept"]
    assert [store.claim_token("old", NOW), store.claim_token("kept", NOW)] == [True, False]


def test_the_migrations_build_the_schema_that_a_new_store_gets(url):
    empty = database(url)
    if isinstance(empty, Sqlite):
        empty.create_file()
    with empty.connect() as connection:
        migrations.migrate(connection)
        assert migrations.revision(connection) == tables.REVISION
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    empty.engine.dispose()


def test_servers_that_start_together_create_one_schema(url):
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(opened, [url] * 4))
    assert [store.claim_token("t", NOW) for store in stores] == [True, False, False, False]
    for store in stores:
        store.close()


def test_a_store_from_a_later_version_is_refused(store, url):
    later = database(url)
    with later.connect() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    later.engine.dispose()
    with pytest.raises(InputError, match="schema 9999, which this Wardlight does not know"):
        opened(url)


def test_sqlite_files_are_their_owners_alone(tmp_path):
    (tmp_path / "store.db").touch(mode=0o644)
    store = opened(f"sqlite:///{tmp_path}/store.db")
    store.add_call(call("a"))
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["store.db", "store.db-wal", "store.db-shm"], 0o600)


def test_another_kind_of_file_is_named_and_left_alone(tmp_path):
    (tmp_path / "notes.db").write_text("not a database, " * 100)
    with pytest.raises(InputError, match=r"notes\.db cannot be opened: SQLITE_NOTADB"):
        opened(f"sqlite:///{tmp_path}/notes.db")
    assert (tmp_path / "notes.db").read_text() == "not a database, " * 100


def test_an_unreachable_postgres_is_named_without_its_password(tmp_path):
    with pytest.raises(InputError, match="cannot be opened") as refusal:
        opened(f"postgresql://me:hunter2@/wardlight?host={tmp_path}")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("remove", [lambda file: file.unlink(), lambda f: shutil.rmtree(f.parent)])
def test_a_removed_file_is_restored_with_all_that_it_held(tmp_path, remove):
    file = tmp_path / "data" / "store.db"
    one, other = opened(f"sqlite:///{file}"), opened(f"sqlite:///{file}")
    one.add_feedback([feedback("1")], [])
    other.add_feedback([feedback("2")], [])
    remove(file)
    one.add_feedback([feedback("3")], [])
    other.add_feedback([feedback("4")], [])
    one.close()
    other.close()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with closing(sqlite3.connect(file)) as reader:
        assert reader.execute("SELECT id FROM feedback ORDER BY id").fetchall() == [
            (name,) for name in "1234"
        ]


def test_dropped_postgres_connections_are_replaced(postgres_url):
    with empty_postgres(postgres_url) as url, closing(opened(url)) as store:
        assert store.claim_token("before", NOW)
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        assert store.claim_token("after", NOW)


def test_an_error_names_its_cause_and_none_of_the_data(store, url):
    broken = database(url)
    with broken.connect() as connection:
        connection.exec_driver_sql("DROP TABLE calls")
    broken.engine.dispose()
    with pytest.raises(StoreError, match=r"^(SQLITE_ERROR|UndefinedTable)$"):
        store.add_call(call("a"))
