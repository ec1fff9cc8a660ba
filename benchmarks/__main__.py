"""`make bench`: every benchmark that needs no data set, or those named."""

import subprocess
import sys

for name in sys.argv[1:] or ("hooks", "app_page", "scaling", "commands", "batch"):
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
