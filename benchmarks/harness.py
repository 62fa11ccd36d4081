"""Time whole processes, ours and the peers' in turn, and check that their answers agree."""

import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Command = Sequence[str | Path]

PROBWORKS: Command = [Path(sys.executable).with_name("probworks")]

# A process inherits the peak memory of the one that starts it, so a small one does the starting.
_STOPWATCH = """
import json, os, sys, time
start = time.perf_counter()
_, status, use = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = [time.perf_counter() - start, use.ru_utime + use.ru_stime, use.ru_maxrss / 1024]
with open(sys.argv[1], "w") as file:
    json.dump(figures, file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Setting:
    """What an area's `cases` function builds its inputs from."""

    folder: Path
    """Empty, and deleted afterwards. Commands run in it."""
    seed: int
    large: bool
    scale: float
    """Multiplies the size of the large inputs."""


@dataclass(frozen=True)
class Case:
    name: str
    ours: Command
    peers: Mapping[str, Command | None] = field(default_factory=dict)
    """A peer that is not installed is None."""
    agree: Callable[[str], None] | None = None
    """Called with the name of each peer that ran; raises if its answer is not ours."""
    target: float = 2.0
    """How many times faster than the fastest peer we mean to be."""
    prepare: Callable[[], None] | None = None
    """Called, untimed, before every run."""
    exit_codes: Sequence[int] = (0,)


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    megabytes: float


def peer(variable: str, *arguments: str | Path) -> Command | None:
    """A peer's command, given in an environment variable such as PROBTEST."""
    text = os.environ.get(variable)
    return [*shlex.split(text), *arguments] if text else None


def _time(case: Case, command: Command, folder: Path) -> Timing:
    if case.prepare:
        case.prepare()
    figures, log = folder / ".figures", folder / ".log"
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with log.open("wb") as output:
        status = subprocess.call(
            [sys.executable, "-S", "-c", _STOPWATCH, figures, *command],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
        )
    if status not in case.exit_codes:
        raise SystemExit(f"{case.name}: {command} exited with {status}\n{log.read_text()[-2000:]}")
    return Timing(*json.loads(figures.read_text()))


def measure(case: Case, folder: Path, repeats: int, patience: float) -> dict[str, Timing]:
    """Give median figures for "ours" and each peer; one slower than `patience` runs once."""
    peers = {name: command for name, command in case.peers.items() if command}
    _time(case, case.ours, folder)  # warms the files, the bytecode and the compiled kernels
    runs: dict[str, list[Timing]] = {name: [] for name in ("ours", *peers)}
    for _ in range(repeats):
        for name, command in {"ours": case.ours, **peers}.items():
            if not runs[name] or runs[name][0].wall < patience:
                runs[name].append(_time(case, command, folder))
    if case.agree:
        for name in peers:
            case.agree(name)
    return {
        name: Timing(
            statistics.median(run.wall for run in timings),
            statistics.median(run.cpu for run in timings),
            max(run.megabytes for run in timings),
        )
        for name, timings in runs.items()
    }
