import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"No test may skip in CI: {report.longrepr}"
    return report


def from_environment(name, what):
    return os.environ.get(name) or pytest.skip(f"set {name} to {what}")


@pytest.fixture(scope="session")
def shared():
    """The folder of open data sets and third-party payloads beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the open data sets and third-party payloads in ../shared")
    return folder


@pytest.fixture(scope="session")
def fhir_executable():
    return from_environment("TEST_FHIR_SERVER", "the `sekmet` program of sekmet-fhir 0.1.1")


@pytest.fixture(scope="module")
def fhir_server(fhir_executable, tmp_path_factory):
    with servers.sekmet(fhir_executable, tmp_path_factory.mktemp("fhir")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_url():
    return from_environment("TEST_POSTGRES_URL", "the URL of a PostgreSQL database to write in")


@pytest.fixture(scope="session")
def demo_url(tmp_path_factory):
    with servers.demo(tmp_path_factory.mktemp("demo")) as url:
        yield url
