import subprocess
import sys


def test_the_black_box_safety_checks_all_pass(shared, demo_url):
    command = [sys.executable, "-B", shared / "bench/safety.py", demo_url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
