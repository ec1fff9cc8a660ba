"""Each command's wall time on a small and a large input: python -m benchmarks.commands"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

WARDLIGHT = str(Path(sys.executable).with_name("wardlight"))
ONE_PATIENT = "one/septic-shock.bundle.json"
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
)
QUICK_SECONDS = 2


def seconds(command, folder):
    began = time.perf_counter()
    subprocess.run([WARDLIGHT, *command.split()], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def main():
    with TemporaryDirectory() as folder:
        for command in COMMANDS:
            times = [seconds(command, folder)]
            if times[0] < QUICK_SECONDS and not {"--out", "init"} & set(command.split()):
                times += [seconds(command, folder) for _ in range(4)]
            print(f"{sorted(times)[len(times) // 2]:6.2f} s  wardlight {command}")


if __name__ == "__main__":
    main()
