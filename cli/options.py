"""Options and output that several commands share."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from pymongo.database import Database

_LAUNCHPAD = "probworks.launchpad"


def _remember_launchpad(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path:
        ctx.meta[_LAUNCHPAD] = path


launchpad_option = click.option(
    "-l",
    "--launchpad",
    type=click.Path(path_type=Path),
    callback=_remember_launchpad,
    expose_value=False,
    help="Launchpad file; else PROBWORKS_LAUNCHPAD, FireWorks' own, or the embedded server.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")
poll_option = click.option(
    "--poll",
    type=click.FloatRange(0.05, 120),
    envvar="PROBWORKS_POLL",
    help="Seconds between looks at SLURM and at running tasks (default: 1, rising to 30).",
)


def launchpad_file() -> Path | None:
    """The file given with -l, before or after the command's name."""
    path: Path | None = click.get_current_context().meta.get(_LAUNCHPAD)
    return path


def open_database() -> "Database[dict[str, Any]]":
    """Connect to the launchpad for as long as the command runs."""
    from ..db.connection import connected

    return click.get_current_context().with_resource(connected(launchpad_file()))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.copysign(1e308, value)
    return value


def print_json(value: Any) -> None:
    """Print strict JSON. NaN becomes null; an infinity becomes ±1e308, so it still compares."""
    try:
        text = json.dumps(value, default=str, allow_nan=False)
    except ValueError:
        text = json.dumps(_finite(value), default=str)
    click.echo(text)
