"""What a step is, what its function is given and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..suites.record import ScoreRecord


@dataclass(frozen=True)
class Sample:
    """One figure for the history: a timer, or a score worth following over revisions."""

    name: str
    """A nested timer's name is its path, such as `total/dynamics/advection`."""
    value: float
    unit: str = "s"


@dataclass(frozen=True)
class Result:
    """What a step's function returns. Arrays stay in files; all else is plain JSON values."""

    value: Mapping[str, Any] = field(default_factory=dict)
    """For the steps that need this one. A run gives `outputs`: paths below its directory."""
    files: Sequence[Path] = ()
    """Files in the attempt's directory to pin by SHA-256, and to keep in a baseline."""
    scores: Sequence[ScoreRecord] = ()
    samples: Sequence[Sample] = ()
    """Filed under the step's experiment and build."""


@dataclass(frozen=True)
class Done:
    """The finished attempt of a step that this one needs."""

    directory: Path
    log: Path
    value: Mapping[str, Any]
    samples: Sequence[Sample] = ()
    machine: str = ""
    """The kind of machine it ran on: the CPU model."""


@dataclass(frozen=True)
class Job:
    """One attempt at a step, as its function sees it. It may have no route to the database."""

    directory: Path
    """Fresh and empty; not the process's working directory unless the step is isolated."""
    params: Mapping[str, Any]
    needs: Mapping[str, Sequence[Done]] = field(default_factory=dict)

    def one(self, need: str) -> Done:
        (done,) = self.needs[need]
        return done


@dataclass(frozen=True, eq=False)
class Step:
    """One FireWorks task.

    Its function raises `ProbworksError` when trying again cannot help: the scores that depend
    on it become errors with that message. After any other exception it is tried again.
    """

    name: str
    """Unique in the experiment, and readable: `gpu/stats`. Equal names are one step."""
    function: Callable[[Job], Result]
    """A module-level function below `probworks.tasks`. Its import path is stored."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """Plain JSON values."""
    needs: Mapping[str, Sequence["Step"]] = field(default_factory=dict)
    build: str = ""
    """The build it is about. A check's final steps must name the one they score."""
    as_build: bool = False
    """Run with the build's resources and environment instead of those for analysis."""
    isolated: bool = False
    """Run in a fresh process, in the attempt's directory: for steps that call users' code."""
    keep: bool = False
    """Part of a baseline: with `baseline:` it is restored, and what only it needs is not run."""


def idle(job: Job) -> Result:
    """A step that does nothing: all that it costs is the engine's."""
    return Result()
