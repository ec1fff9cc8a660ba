"""Each command's wall time on a small and a large input: python -m benchmarks.commands"""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from cdshooks.kit.scenario import builtin
from tests.support import hospital
from tests.support.deployment import in_process

WARDLIGHT = str(Path(sys.executable).with_name("wardlight"))
ONE_PATIENT = "one/septic-shock.bundle.json"
CALLS, STAYS = (100, 100_000), (1000, 10_000)
COMMANDS = (
    "--help",
    "fixtures list",
    "fixtures write septic-shock --out one",
    "fixtures cohort 2000 --format ndjson --out many",
    f"score {ONE_PATIENT}",
    f"score {ONE_PATIENT} --json",
    "score many --json",
    f"check {ONE_PATIENT}",
    "check many",
    "init",
    "models",
    *(f"report --settings calls-{count}/wardlight.toml" for count in CALLS),
    *(
        command.format(f"stays-{count}")
        for command in (
            "train deterioration --data {0} --out trained-{0}",
            "validate {0} --model trained-{0} --unseen --out {0}.html",
            "calibrate {0} --model trained-{0} --unseen --site X --out calibrated-{0}",
        )
        for count in STAYS
    ),
)
QUICK_SECONDS = 2


def seconds(command, folder):
    began = time.perf_counter()
    subprocess.run([WARDLIGHT, *command.split()], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def fill_store(folder, calls):
    """One real call for each scenario, then copies of them for other patients."""
    folder.mkdir()
    server = in_process(folder)
    for name in builtin():
        server.cards(name)
    rows = server.rows("calls")
    copies = (
        rows[n % len(rows)] | {"id": f"copy-{n}", "patient_id": f"patient-{n // 10}"}
        for n in range(len(rows), calls)
    )
    with closing(sqlite3.connect(folder / "wardlight.db")) as store, store:
        store.executemany(f"INSERT INTO calls VALUES (:{', :'.join(rows[0])})", copies)


def main():
    with TemporaryDirectory() as folder:
        for count in CALLS:
            fill_store(Path(folder, f"calls-{count}"), count)
        for count in STAYS:
            hospital.export(Path(folder, f"stays-{count}"), count)
        for command in COMMANDS:
            times = [seconds(command, folder)]
            if times[0] < QUICK_SECONDS and not {"--out", "init"} & set(command.split()):
                times += [seconds(command, folder) for _ in range(4)]
            print(f"{sorted(times)[len(times) // 2]:6.2f} s  wardlight {command}", flush=True)


if __name__ == "__main__":
    main()
