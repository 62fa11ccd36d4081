"""A step as it is stored in its FireWorks task: all that is needed to attempt it anywhere."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from ..db.records import FORMAT, refuse_newer

Fault = Literal["model", "time", "memory", "launch", "infrastructure", "refused"]

COUNTED: tuple[Fault, ...] = ("model", "time", "memory")
"""The faults that use up a step's `retries`."""

MAX_GROWTH = 4
"""A limit on time or memory doubles each time it is hit, up to this many times the stated one."""


def growth(faults: Mapping[str, int], limit: str) -> int:
    return min(1 << faults.get(limit, 0), MAX_GROWTH)


def backoff(failures: int) -> float:
    """Give the seconds to wait after so many failures: 0.5, 1, 2, and at most ten minutes."""
    return min(2.0 ** (failures - 2), 600.0)


class AttemptError(Exception):
    """Why an attempt failed, in the terms by which retries are decided."""

    def __init__(self, fault: Fault, cause: str) -> None:
        super().__init__(cause)
        self.fault = fault


@dataclass(frozen=True)
class Order:
    campaign: str
    step: str
    folder: str
    """Holds every attempt at the step."""
    function: str
    params: Mapping[str, Any]
    needs: Mapping[str, list[str]] = field(default_factory=dict)
    """The folders of the steps whose results it reads."""
    experiment: str = ""
    build: str = ""
    member: int | None = None
    """Set for runs of a model only."""
    group: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    resources: Mapping[str, Any] = field(default_factory=dict)
    """`time` is in seconds and `memory` in MiB."""
    alone: bool = False
    """Whether it gets a SLURM job to itself."""
    isolated: bool = False
    retries: int = 0
    output_wait: float = 0.0
    """How long a file system may take to show what has been written."""
    prune: list[str] = field(default_factory=list)
    """The folders of runs whose output is deleted once this step's result is safe."""
    format: int = FORMAT

    def dumps(self) -> str:
        # One string, since FireWorks would turn whatever looks like a date into one.
        return json.dumps(vars(self))

    @classmethod
    def loads(cls, text: str) -> Self:
        fields = json.loads(text)
        refuse_newer(fields["format"], f"The task {fields['step']}")
        return cls(**fields)

    def time_limit(self, faults: Mapping[str, int]) -> float | None:
        stated: float | None = self.resources.get("time")
        return stated and stated * growth(faults, "time")
