"""The `timers:` key of a campaign: where a model prints its own timers, and how."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from ..errors import ProbworksError
from ..settings import Settings, Text, mistake
from .icon import icon_timers, nest, read_log
from .runs import MAX_TIMERS, seconds_in, timer_path

_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0, "h": 3600.0}


def _groups(pattern: re.Pattern[str]) -> tuple[int, int]:
    """Give the numbers of the groups that hold the name and the time."""
    named = pattern.groupindex
    name, time = named.get("name", named.get("timer")), named.get("seconds", named.get("time"))
    if name and time:
        return name, time
    if pattern.groups == 2 and not named:
        return 1, 2
    raise mistake("the pattern needs the groups (?P<name>...) and (?P<seconds>...)", "pattern")


class TimerSettings(Settings):
    """A bare string is `icon`, the name of a CSV file, or a pattern."""

    format: Literal["icon", "regex", "csv"] = "icon"
    file: Text | None = None
    """A glob below the run's directory. Without it, what the command printed is read."""
    pattern: Text | None = None
    """Tried on each line. Groups: `name`, `seconds` and, for a tree, `indent`."""
    unit: Literal["s", "ms", "us", "min", "h"] = "s"
    repeated: Literal["sum", "last", "max"] = "sum"
    """What to make of a name that occurs several times."""
    table: int | None = None
    """The index of the one ICON table to read."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, str):
            is_file = given.lower().endswith(".csv")
            given = {"file" if is_file else "pattern" if "(" in given else "format": given}
        if isinstance(given, dict) and "format" not in given:
            if given.get("pattern"):
                return {**given, "format": "regex"}
            if str(given.get("file")).lower().endswith(".csv"):
                return {**given, "format": "csv"}
        return given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.format == "regex") != bool(self.pattern):
            raise mistake("`pattern` goes with `format: regex`, which needs it", "pattern")
        if self.format == "csv" and not self.file:
            raise mistake("`format: csv` needs the `file` that the model writes", "format")
        if self.file and (self.file.startswith("/") or ".." in Path(self.file).parts):
            raise mistake("give a path below the run's directory", "file")
        if self.pattern:
            try:
                _groups(re.compile(self.pattern))
            except (re.error, RecursionError, OverflowError) as error:
                raise mistake(f"not a regular expression: {error}", "pattern") from None
        return self


def _by_pattern(path: Path, expression: str) -> list[tuple[str, float]]:
    pattern = re.compile(expression)
    name, time = _groups(pattern)
    names, times = [], []
    for number, line in enumerate(read_log(path).split("\n"), 1):
        for match in pattern.finditer(line):
            if match[name] and match[time]:
                indent = match.groupdict().get("indent") or ""
                names.append((len(indent.expandtabs()), match[name].strip()))
                times.append(seconds_in(match[time], f"{path}, line {number}"))
    return [("/".join(parts), seconds) for parts, seconds in zip(nest(names), times, strict=True)]


def _source(directory: Path, log: Path, pattern: str | None) -> Path:
    if not pattern:
        return log
    files = sorted(path for path in directory.glob(pattern) if path.is_file())
    if len(files) != 1:
        found = ", ".join(path.name for path in files[:5]) or "none"
        raise ProbworksError(f"timers: {pattern!r} must match one file in {directory}: {found}.")
    return files[0]


def read_timers(settings: Mapping[str, Any], directory: Path, log: Path) -> list[tuple[str, float]]:
    """Give a finished run's timers as (path, seconds). `settings` is a dumped `TimerSettings`.

    Raises `ProbworksError` if there are none.
    """
    path = _source(directory, log, settings.get("file"))
    if settings["format"] == "icon":
        found = list(icon_timers(read_log(path), settings.get("table")).items())
    elif settings["format"] == "regex":
        found = _by_pattern(path, settings["pattern"])
    else:
        from .spreadsheets import read_timer_list

        found = read_timer_list(path)
    combine = {"sum": float.__add__, "last": lambda _, new: new, "max": max}
    fold: Any = combine[settings.get("repeated", "sum")]
    timers: dict[str, float] = {}
    for text, time in found:
        name, seconds = timer_path(text), time * _UNITS[settings.get("unit", "s")]
        timers[name] = fold(timers[name], seconds) if name in timers else seconds
    if not 0 < len(timers) <= MAX_TIMERS:
        count = f"over {MAX_TIMERS:,} timers, the limit" if timers else "no timer"
        raise ProbworksError(f"timers: read as {settings['format']}, {path} holds {count}.")
    return list(timers.items())
