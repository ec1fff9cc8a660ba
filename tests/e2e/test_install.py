"""Wardlight as a stranger installs it: outside the checkout, and with no extra."""

import ast
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import requests
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import servers

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PACKAGES = ("cdshooks", "fhir_mapping", "models/wardlight_models")
PIP = ("-m", "pip", "--disable-pip-version-check", "-q")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin" / "python"


def as_wheel(python, source):
    run(python, *PIP, "wheel", "--no-deps", "-w", source.parent, source, cwd=source)
    (wheel,) = source.parent.glob("wardlight-*.whl")
    return wheel


def as_git_url(_python, source):
    repository = source.with_name("repository")
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    for command in (("init",), ("add", "-A"), ("commit", "-m", "Test")):
        run("git", *author, "--git-dir", repository, "--work-tree", source, *command, cwd=source)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("packed", [as_wheel, as_git_url])
def test_the_base_install_serves_scores_and_checks(packed, python, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*"))
    run(python, *PIP, "uninstall", "-y", "wardlight", cwd=tmp_path)
    run(python, *PIP, "install", "--no-compile", packed(python, source), cwd=tmp_path)
    shutil.rmtree(source)

    wardlight, chart = python.with_name("wardlight"), tmp_path / "chart.json"
    chart.write_text(run(wardlight, "fixtures", "write", "septic-shock", cwd=tmp_path))
    assert "Deterioration risk" in run(wardlight, "score", chart, cwd=tmp_path)
    assert "Which models can score" in run(wardlight, "check", chart, cwd=tmp_path)
    for command in (("validate", chart), ("train", "triage", "--data", chart)):
        refused = subprocess.run([wardlight, *command], cwd=tmp_path, capture_output=True)
        (line,) = refused.stderr.splitlines()
        assert b"wardlight[train]" in line

    port = servers.free_port()
    url, demo = f"http://127.0.0.1:{port}", [wardlight, "demo", "--no-browser", f"--port={port}"]
    with servers.running(demo, f"{url}/healthz", tmp_path / "demo.log", cwd=tmp_path):
        assert "Septic shock" in requests.get(url, timeout=60).text
        call = requests.get(f"{url}/demo/requests/emergency", timeout=60).json()
        reply = requests.post(f"{url}/cds-services/wardlight-patient-view", json=call, timeout=60)
        assert len(reply.json()["cards"]) == 3

    (installed,) = python.parents[1].glob("lib/*/site-packages")
    assert not {"models", "tests", "pandas", "sklearn"} & {
        each.name for each in installed.iterdir()
    }


def imported_modules():
    files = (file for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def requirements(*extras):
    optional = (line for extra in extras for line in PROJECT["optional-dependencies"][extra])
    found = map(Requirement, (*PROJECT["dependencies"], *optional))
    return [each for each in found if each.name != "wardlight"]


def test_every_dependency_is_used_and_everything_used_is_a_dependency():
    owners = packages_distributions()
    own = {Path(package).name for package in PACKAGES}
    used = {
        canonicalize_name(owners.get(module, [module])[0]).removesuffix("-cpu")
        for module in set(imported_modules()) - sys.stdlib_module_names - own
    }
    extras = PROJECT["optional-dependencies"].keys() - {"test", "lint"}
    declared = {canonicalize_name(r.name).removesuffix("-cpu") for r in requirements(*extras)}
    loaded_by_another_library = {"onnx", "psycopg", "tzdata"}
    pinned_by_another_library = {"dask", "pydantic-core"}
    assert used - pinned_by_another_library == declared - loaded_by_another_library


def test_every_dependency_is_bounded():
    for each in requirements(*PROJECT["optional-dependencies"]):
        # The time zone database must be free to follow the law.
        expected = {">="} if each.name == "tzdata" else {">=", "<"}
        assert {bound.operator for bound in each.specifier} == expected, each
