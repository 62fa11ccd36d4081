"""How a command ends when the machine or the user ends it."""

import gzip
import resource
import subprocess
import sys
from pathlib import Path

from tests.cluster import until

PROBWORKS = Path(sys.executable).with_name("probworks")


def test_running_out_of_memory_is_one_message_and_no_verdict(tmp_path):
    (tmp_path / "wide.csv.gz").write_bytes(gzip.compress(b"1,2\n" * (1 << 22)) * 60)

    done = subprocess.run(
        [PROBWORKS, "compare", "wide.csv.gz", "wide.csv.gz"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20)),
    )

    assert done.returncode == 3
    assert done.stderr.startswith("Error: Out of memory") and done.stderr.count("\n") == 1


def test_users_code_does_not_outlive_a_killed_command(tmp_path):
    (tmp_path / "tests.py").write_text("import time\nopen('began', 'w')\ntime.sleep(300)\n")
    command = subprocess.Popen(
        [PROBWORKS, "suite", "tests.py"], cwd=tmp_path, stderr=subprocess.PIPE
    )
    until((tmp_path / "began").exists)

    command.kill()

    assert command.communicate(timeout=100)[1] == b""  # the pipe closes once no process holds it
