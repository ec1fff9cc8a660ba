"""The README's commands, as typed, in a fresh copy of the checkout; and the manual's links."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import psutil

from tests.support import servers

ROOT = Path(__file__).resolve().parents[2]


def shell(script, folder):
    command = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readmes_commands_work_in_a_fresh_copy(tmp_path):
    copy = shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "tests"))
    port = servers.free_port()
    readme = (ROOT / "README.md").read_text().replace(":8000", f":{port}")
    start, call, *others = re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)
    shell("make .venv/.serving", copy)
    command, log = [*start.split(), f"ARGS=--no-browser --port {port}"], tmp_path / "run.log"
    with servers.running(command, f"http://127.0.0.1:{port}/healthz", log, cwd=copy) as make:
        family = psutil.Process(make.pid).children(recursive=True)
        cards = json.loads(shell(call, copy))["cards"]
        (printed_call,) = re.findall(r"curl .*", log.read_text())
        assert len(json.loads(shell(printed_call, copy))["cards"]) == 3
        busy = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    assert not psutil.wait_procs(family, timeout=60)[1]
    topics = [card["source"]["topic"]["code"] for card in cards]
    assert topics == ["DeteriorationCritical", "TriageWarning", "TreatmentsInfo"]
    assert "--port" in busy.stderr
    output = "".join(shell(script, copy) for script in others)
    assert "Deterioration risk" in output
    assert "Which models can score" in output


def test_an_old_python_gets_a_one_line_fix(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 9, 2)")
    done = subprocess.run(
        "PYTHONPATH=. make run", shell=True, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stderr.startswith("Wardlight needs Python 3.11 or later")


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for link in re.findall(r"]\((?!http)([^)\s]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            text = target.read_text() if anchor and target.exists() else ""
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {link}")
    assert broken == []
