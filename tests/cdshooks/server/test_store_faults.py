"""A running server whose store is locked, full or gone."""

import sqlite3
from contextlib import closing, contextmanager

import psutil
import psycopg
import pytest
from sqlalchemy import make_url

from cdshooks.server import audit
from tests.support.databases import empty_postgres
from tests.support.deployment import (
    call_for,
    eventually,
    in_process,
    outcome,
    traffic,
    under_gunicorn,
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with under_gunicorn(tmp_path_factory.mktemp("faults")) as running:
        eventually(lambda: len(running.workers()) == 2)
        yield running


@contextmanager
def locked(server):
    with closing(sqlite3.connect(server.folder / "wardlight.db", timeout=60)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full(server):
    """No worker may make a file larger than the write-ahead log is now."""
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        pytest.skip("needs Linux, to limit another process's files")
    size = (server.folder / "wardlight.db-wal").stat().st_size
    for worker in server.process.children():
        worker.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))
    try:
        eventually(lambda: server.send("/readyz").status_code == 503)
        yield
    finally:
        for worker in server.process.children():
            worker.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))


def expect_outage(server):
    refusal = server.call(call_for())
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "5")
    assert [server.send(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert server.metric("store_errors_total", operation="replay") > 0


def expect_recovery(server):
    assert server.send("/readyz").status_code == 200
    assert server.feed_back(outcome(server.cards("well")[0], "accepted")).status_code == 200


@pytest.mark.parametrize("fault", [full, locked])
def test_calls_get_503_while_tokens_cannot_be_checked_and_then_recover(server, fault):
    for _ in range(10):
        expect_recovery(server)
    before = server.rows("feedback")
    with fault(server):
        expect_outage(server)
    expect_recovery(server)
    assert server.rows("feedback")[:-1] == before


def test_a_store_deleted_under_load_comes_back_with_all_acknowledged_feedback(server):
    with traffic(server) as seen:
        seen.wait_for(20)
        for file in server.folder.glob("wardlight.db*"):
            file.unlink()
        seen.wait_for(40)
    assert set(seen.statuses) <= {200, 503}
    assert seen.acknowledged <= {row["card"] for row in server.rows("feedback")}
    assert any("restored" in message for message in server.messages())
    expect_recovery(server)


def test_postgres_going_away_and_coming_back(tmp_path, postgres_url):
    with (
        empty_postgres(postgres_url) as url,
        psycopg.connect(postgres_url, autocommit=True) as admin,
    ):
        name, server = make_url(url).database, in_process(tmp_path, store={"url": url})
        expect_recovery(server)
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        expect_outage(server)
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        expect_recovery(server)


@contextmanager
def without_table(server, table):
    with closing(sqlite3.connect(server.folder / "wardlight.db", timeout=60)) as store:
        store.execute(f"ALTER TABLE {table} RENAME TO hidden")
        yield
        store.execute(f"ALTER TABLE hidden RENAME TO {table}")


def test_a_failed_audit_write_blocks_no_card_and_is_made_up_for(server):
    with without_table(server, "calls"):
        replies = [server.call(call_for()) for _ in range(3)]
        assert all(reply.json()["cards"] for reply in replies)
        assert server.metric("audit_backlog") == 3
        assert server.metric("store_errors_total", operation="audit") > 0
        assert any(text.startswith("The audit write failed") for text in server.messages())
    eventually(lambda: server.metric("audit_backlog") == 0)
    stored = {row["id"] for row in server.rows("calls")}
    assert {reply.headers["X-Request-Id"] for reply in replies} <= stored


def test_rows_past_the_backlogs_limit_are_counted_as_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "BACKLOG_LIMIT", 2)
    server = in_process(tmp_path)
    with without_table(server, "calls"):
        assert all(server.cards("well") for _ in range(5))
    assert (server.metric("audit_backlog"), server.metric("audit_lost_total")) == (2, 3)


def test_feedback_that_cannot_be_stored_gets_503_and_can_be_sent_again(tmp_path):
    server = in_process(tmp_path)
    items = [outcome(card) for card in server.cards("septic-shock")]
    with without_table(server, "dismissals"):
        assert server.feed_back(*items).status_code == 503
        assert server.cards("septic-shock")
    assert server.feed_back(*items).status_code == 200
    assert (len(server.rows("feedback")), server.cards("septic-shock")) == (len(items), [])


def test_a_starting_worker_purges_what_is_past_retention(server):
    expect_recovery(server)
    with closing(sqlite3.connect(server.folder / "wardlight.db", timeout=60)) as store, store:
        store.execute("UPDATE calls SET time = time - 366 * 86400")
    server.process.children()[0].terminate()
    eventually(lambda: server.rows("calls") == [])
    assert server.rows("feedback")
