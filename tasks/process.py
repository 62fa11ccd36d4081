"""Running a command in a session of its own, measuring it, and leaving nothing of it behind."""

import ctypes
import os
import resource
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from ..db.identity import Process, identify, session_of, signal_process

_GRACE = 5.0
_PR_SET_CHILD_SUBREAPER = 36


def end_session(leader: Process, grace: float = _GRACE) -> None:
    """Ask what is left of a session to stop, and kill it after `grace` seconds."""
    deadline = time.monotonic() + grace
    for process in session_of(leader):
        signal_process(process, signal.SIGTERM)
    while (left := session_of(leader)) and time.monotonic() < deadline + 1:
        if time.monotonic() > deadline:
            for process in left:
                signal_process(process, signal.SIGKILL)
        time.sleep(0.02)


@cache
def _adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


class Command:
    """A started command, whose output goes to a log."""

    def __init__(
        self, arguments: Sequence[str], *, directory: Path, env: Mapping[str, str], log: Path
    ) -> None:
        # A direct child would inherit this process's peak memory as its own. So a small program
        # forks the command, and we adopt it. The shell tells its id through its standard input.
        _adopt_orphans()
        launch = [
            "/usr/bin/setsid",
            "--fork",
            "/bin/sh",
            "-c",
            'echo $$ >&0; exec "$@" </dev/null',
            "sh",
        ]
        reading, writing = os.pipe()
        with os.fdopen(reading) as told:
            with os.fdopen(writing, "w") as telling, log.open("ab") as output:
                subprocess.run(
                    [*launch, *arguments],
                    cwd=directory,
                    env=env,
                    stdin=telling,
                    stdout=output,
                    stderr=output,
                    check=True,
                )
            pid = told.readline()
        if not pid:
            raise OSError("the shell was killed as it started")
        self.leader = identify(int(pid))

    def wait(self) -> tuple[int, resource.struct_rusage]:
        """Give the exit code, negative for a signal, and what the command used."""
        _, status, usage = os.wait4(self.leader["pid"], 0)
        return os.waitstatus_to_exitcode(status), usage

    def lingers(self) -> bool:
        """Say whether any of its processes is still running."""
        try:
            while os.waitpid(-self.leader["pid"], os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return False
        return True

    def end(self) -> None:
        if self.lingers():
            end_session(self.leader)
            self.lingers()
