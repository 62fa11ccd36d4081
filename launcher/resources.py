"""What a step asks of SLURM."""

import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from ..science.settings import Settings, Text, mistake
from .clock import duration_seconds

_AMOUNT = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([a-z]*)", re.ASCII)
_MEBIBYTES = {"k": 1 / 1024, "": 1, "m": 1, "g": 1024, "t": 1024**2}
_OURS = (
    "--array",
    "--wait",
    "--hold",
    "--wrap",
    "--requeue",
    "--test-only",
    "--job-name",
    "--chdir",
)


def _seconds(given: Any) -> float:
    seconds = duration_seconds(str(given))
    if not seconds:
        raise mistake(f"{given!r} is no time limit; write 1:30:00, 2-12:00:00, 90s, 45min or 2h")
    return seconds


def _mebibytes(given: Any) -> int:
    amount = _AMOUNT.fullmatch(str(given).strip().lower())
    unit = amount and re.sub("(?<=.)i?b$", "", amount[2])
    if not amount or unit not in _MEBIBYTES:
        raise mistake(f"{given!r} is no amount of memory; write 500M or 16G")
    return math.ceil(float(amount[1]) * _MEBIBYTES[unit])


_Word = Annotated[Text, Field(pattern=r"^[\w.,:@+-]+$")]
_Count = Annotated[int, Field(ge=1, le=10**7)]


class Resources(Settings):
    partition: _Word | None = None
    account: _Word | None = None
    qos: _Word | None = None
    cluster: _Word | None = None
    nodes: _Count | None = None
    tasks: _Count | None = None
    cpus: _Count | None = None
    """For each task."""
    gpus: _Word | None = None
    memory: Annotated[Text, BeforeValidator(lambda given: f"{_mebibytes(given)}M")] | None = None
    """For each node."""
    time: Annotated[Text, BeforeValidator(lambda given: f"{_seconds(given):.3f}s")] | None = None
    options: list[Text] = Field(default_factory=list)
    """Further arguments of `sbatch`, one an item."""

    @field_validator("options")
    @classmethod
    def _only_options(cls, options: list[str]) -> list[str]:
        for index, option in enumerate(options):
            if not option.startswith("-") or "\0" in option or re.match(r"--[\w-]+\s", option):
                raise mistake(f"write {option!r} as one argument, such as --constraint=gpu", index)
            if option.partition("=")[0] in _OURS or option[:2] in ("-a", "-W", "-H", "-J", "-D"):
                raise mistake(f"probworks must decide {option!r} itself; leave it out", index)
        return options

    def plain(self) -> dict[str, Any]:
        """Give what is set, with `time` in seconds and `memory` in MiB."""
        given = self.model_dump(exclude_defaults=True)
        numbers = {"time": _seconds, "memory": _mebibytes}
        return {
            key: numbers[key](value) if key in numbers else value for key, value in given.items()
        }
