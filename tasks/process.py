"""Running a command in a session of its own, measuring it, and leaving nothing of it behind."""

import ctypes
import os
import resource
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from ..db.identity import Process, identify, session_of, signal_process

_GRACE = 5.0
_PR_SET_CHILD_SUBREAPER = 36
_HANDSHAKE = 'echo $$ >&0; read -r _ && exec "$@" </dev/null'
_LAUNCH = ("/usr/bin/setsid", "--fork", "/bin/sh", "-c", _HANDSHAKE, "sh")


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
        self,
        arguments: Sequence[str],
        *,
        directory: Path,
        env: Mapping[str, str],
        log: Path,
        announce: Callable[[Process], None],
    ) -> None:
        """The command begins only once `announce` has returned, so none ever runs unrecorded."""
        # A direct child would inherit this process's peak memory as its own. So a small program
        # forks the command, and we adopt it. The shell tells its id through its standard input.
        _adopt_orphans()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, log.open("ab") as output:
                subprocess.run(
                    [*_LAUNCH, *arguments],
                    cwd=directory,
                    env=env,
                    stdin=theirs.fileno(),
                    stdout=output,
                    stderr=output,
                    check=True,
                )
            if not (pid := ours.recv(32)):
                raise OSError("the shell was killed as it started")
            self.leader = identify(int(pid))
            announce(self.leader)
            ours.sendall(b"\n")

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
