import socket
import subprocess
import sys
from contextlib import ExitStack

import distributed
import numpy as np
import pytest

from cdshooks.batch.sources import Sources
from tests.support.hospital import export, refusal, scores
from tests.support.servers import free_port
from wardlight_models import parallel
from wardlight_models.bundle import load_models
from wardlight_models.datasets import record
from wardlight_models.datasets.record import DataSet
from wardlight_models.parallel import Workers
from wardlight_models.validation.trial import Trial

ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return export(tmp_path_factory.mktemp("export"), 40)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(record, "_BATCH_RECORDS", 2)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, each a process of its own."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(program, *options):
            command = [sys.executable, "-m", f"distributed.cli.{program}", *ON_LOOPBACK, *options]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        start("dask_scheduler", "--port", str(port))
        workers = [start("dask_worker", address, "--no-nanny", "--nthreads", "1") for _ in "ab"]
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, 120)
        yield address, workers


def sampled(entries, workers):
    trial = Trial(load_models()["deterioration"], workers=workers)
    return trial.sample([DataSet("", "", lambda: entries)])


def assert_same(one, other):
    assert (one.flow, one.charted) == (other.flow, other.charted)
    np.testing.assert_array_equal(one.rows.margins, other.rows.margins)
    np.testing.assert_array_equal(one.rows.table.labels, other.rows.table.labels)


def entries_of(records):
    return Sources([str(records)]).datasets()[0].entries()


def test_several_cores_give_the_result_of_one(records):
    alone = sampled(entries_of(records), Workers(1))
    assert_same(sampled(entries_of(records), Workers(2, alone_seconds=0)), alone)


def test_dask_gives_the_local_result_also_when_a_worker_is_killed_midway(records, cluster):
    address, workers = cluster
    local = scores(records, "--at", "latest")
    assert scores(records, "--at", "latest", "--scheduler", address) == local

    def with_a_kill():
        for number, entry in enumerate(entries_of(records)):
            if number == 20:
                workers[0].kill()
            yield entry

    survived = sampled(with_a_kill(), Workers(scheduler=address))
    assert_same(survived, sampled(entries_of(records), Workers(1)))
    assert [worker.poll() is None for worker in workers] == [False, True]


def test_a_scheduler_that_does_not_answer_gets_one_line(records, monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        assert "No Dask scheduler" in refusal("score", records, "--scheduler", address)
