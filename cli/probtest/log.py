"""probtest's log: every message goes, without a prefix, to stdout and to the log file."""

from dataclasses import dataclass
from typing import TextIO

import click

_KEY = "probworks.log"
_LEVELS = {"DEBUG": 0, "INFO": 1, "WARNING": 2, "WARN": 2, "ERROR": 3, "CRITICAL": 4}


@dataclass(frozen=True)
class _Log:
    file: TextIO
    level: int
    on_stderr: bool


def start(ctx: click.Context, *, on_stderr: bool) -> None:
    """Empty the log file, so that no result of an earlier call stays in it."""
    root = ctx.find_root()
    path, level = root.params["log_file"], root.params["log_level"].upper()
    path.parent.mkdir(parents=True, exist_ok=True)
    file = root.with_resource(path.open("w", encoding="utf-8", errors="replace", buffering=1))
    ctx.meta[_KEY] = _Log(file, _LEVELS.get(level, 0), on_stderr)
    if level not in _LEVELS:
        raise click.UsageError(f"--log-level is one of {', '.join(_LEVELS)}, not {level!r}.")


def _write(level: str, message: str) -> None:
    log: _Log | None = click.get_current_context().meta.get(_KEY)
    if log is None:
        click.echo(message, err=True)
    elif _LEVELS[level] >= log.level:
        log.file.write(message + "\n")
        click.echo(message, err=log.on_stderr)


def info(message: str) -> None:
    _write("INFO", message)


def warning(message: str) -> None:
    _write("WARNING", f"WARNING: {message}")


def error(message: str) -> None:
    _write("CRITICAL", f"ERROR: {message}")


def result(message: str) -> None:
    """Write a line that scripts search for. No log level hides it."""
    _write("CRITICAL", message)
