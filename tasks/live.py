"""The job of a step that starts a process: a model's run, or a function called in isolation."""

import signal
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from .ledger import Ledger, Record
from .order import AttemptError
from .process import Command
from .step import Job


def _describe(code: int) -> str:
    number = -code if code < 0 else code - 128
    if number not in set(signal.Signals):
        return f"exit code {code}" if code > 0 else f"killed by signal {number}"
    name = signal.Signals(number).name
    return f"killed by signal {number} ({name})" if code < 0 else f"exit code {code} ({name})"


@dataclass(frozen=True, kw_only=True)
class LiveJob(Job):
    ledger: Ledger
    environ: Mapping[str, str]
    facts: Record = field(default_factory=dict)
    """What the attempt's record gains, whether or not it succeeds."""

    def execute(self, arguments: Sequence[str], arrived: Callable[[], bool] = lambda: True) -> None:
        """Run a command in the attempt's directory; raise unless it exits with 0.

        Processes it leaves behind, and files that have not `arrived`, get `output_wait` seconds.
        """
        begun = time.perf_counter()
        command = Command(
            arguments,
            directory=self.directory,
            env=self.environ,
            log=self.ledger.log,
            announce=lambda leader: self.ledger.note({"session": leader}),
        )
        try:
            code, usage = command.wait()
            self.facts["wall_seconds"] = time.perf_counter() - begun
            self.facts["cpu_seconds"] = usage.ru_utime + usage.ru_stime
            self.facts["peak_memory_bytes"] = usage.ru_maxrss * 1024
            if code:
                raise AttemptError("model", _describe(code))
            deadline = time.monotonic() + self.ledger.order.output_wait
            while (command.lingers() or not arrived()) and time.monotonic() < deadline:
                time.sleep(0.1)
        finally:
            command.end()
