"""A long-lived process that makes attempts for a pool. It finishes its attempt if the pool dies."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..tasks.attempt import give_up
from ..tasks.ledger import Ledger, Record
from ..tasks.order import Fault

_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)


class Child:
    def __init__(self, threads: int) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "probworks.tasks.serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd="/",
            env={"PROBWORKS_THREADS": str(threads), **os.environ},
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self._tickets, self.answers = self.process.stdin, self.process.stdout

    def send(self, ticket: Mapping[str, Any]) -> None:
        with suppress(BrokenPipeError):  # `receive` finds that it has died
            self._tickets.write(json.dumps(ticket).encode() + b"\n")
            self._tickets.flush()

    def receive(self, ledger: Ledger) -> Record | None:
        """Give the attempt's record, or None if it turned out to be somebody else's."""
        line = self.answers.readline()
        if line.endswith(b"\n"):
            record: Record | None = json.loads(line)
            return record
        code = self.process.wait()
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 2000))
        said = self._errors.read().decode(errors="replace")
        self.dismiss()
        fault: Fault = "launch" if code >= 0 else "model" if -code in _CRASHES else "infrastructure"
        how = f"exited with {code}" if code >= 0 else f"was killed by signal {-code}"
        return give_up(ledger, fault, f"its worker {how}", log_tail=said)

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def dismiss(self) -> None:
        for file in (self._tickets, self.answers, self._errors):
            with suppress(OSError):
                file.close()
