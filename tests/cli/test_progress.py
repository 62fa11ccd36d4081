import os
import pty
import subprocess
import sys
import termios

from probworks.cli.progress import Progress

COUNTING = """
from probworks.cli.progress import progress
with progress("starts") as show:
    for done in range(2001):
        show(done, 2000)
"""


def test_a_log_gets_few_plain_lines_and_the_last_one(capsys):
    shown = Progress()
    for done in range(1000):
        shown.show({"COMPLETED": done, "RUNNING": 1000 - done})
    shown.show({"COMPLETED": 999, "FIZZLED": 1}, final=True)

    out, err = capsys.readouterr()
    assert out == "" and "\r" not in err and err.count("\n") < 100
    assert err.endswith("999 of 1000 tasks done, 1 failed\n")


def test_a_terminal_gets_one_line_with_a_bar():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run([sys.executable, "-X", "utf8", "-c", COUNTING], stderr=theirs, check=True)

    seen = b""
    while not seen.endswith(b"\n"):
        seen += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    last = seen.decode().rstrip().rpartition("\r")[2]
    assert seen.count(b"\n") == 1
    assert last.startswith("█" * 24) and last.endswith("2,000 of 2,000 starts")
