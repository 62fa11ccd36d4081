"""`probworks history`: import, query and plot timings."""

import csv
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..science.errors import ProbworksError
from .options import json_option, launchpad_option, open_database, print_json

if TYPE_CHECKING:
    from ..db.history_queries import Columns
    from ..science.timing.tracks import Track

Command = Callable[..., None]

MAX_PANELS = 24

_FILTERS = {
    "experiment": "Only this experiment.",
    "build": "Only this build.",
    "machine": "Only this kind of machine.",
    "revision": "Only this revision; its first characters will do.",
    "branch": "Only this branch.",
    "host": "Only this host.",
    "since": "Only runs that finished at this date or later.",
    "until": "Only runs that finished at this date or earlier.",
}


def _filters(command: Command) -> Command:
    for name, text in reversed(_FILTERS.items()):
        command = click.option(f"--{name}", help=text)(command)
    timer_help = "A path, the end of one, or a pattern such as 'total/*'. Repeats."
    return launchpad_option(click.option("--timer", multiple=True, help=timer_help)(command))


def _formats(command: Command) -> Command:
    return json_option(click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")(command))


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(f"{each['timer']} {each['ratio']:.3f}" for each in value)
    return value.isoformat() if isinstance(value, datetime) else str(value)


@cache
def _inert(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    text = "" if value is None else _text(value)
    return text if text.isprintable() else ascii(text)


def _print_tables(columns: "Columns", shown: Sequence[str]) -> None:
    """Print a table for each origin, without the columns that are empty throughout."""
    from ..science.timing.runs import Origin
    from ..suites.matrix import aligned

    shown = [name for name in shown if any(columns[name]) or name in ("value", "ratio")]
    cells = []
    for name in shown:
        width = 12 if name.endswith("revision") and max(map(len, columns[name])) == 40 else None
        cells.append([_cell(value)[:width] for value in columns[name]])
    tables: dict[tuple[str, ...], list[Sequence[str]]] = {}
    origins = zip(*(columns[key] for key in Origin._fields), strict=True)
    for origin, row in zip(origins, zip(*cells, strict=True), strict=True):
        tables.setdefault(origin, [shown]).append(row)
    for number, (origin, rows) in enumerate(tables.items()):
        click.echo("\n" * bool(number) + f"{_cell(str(Origin(*origin)))}\n{aligned(rows)}")


def _print(columns: "Columns", shown: Sequence[str], as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    if not (as_json or as_csv):
        _print_tables(columns, shown)
        return
    for name, values in columns.items():
        kind = type(values[0]) if values else None
        if kind is datetime or (as_csv and kind is list):
            columns[name] = values = list(map(_text, values))
        if as_csv and kind in (str, list):
            columns[name] = list(map(_inert, values))
    rows = zip(*columns.values(), strict=True)
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        csv.writer(sys.stdout, lineterminator="\n").writerows([columns, *rows])


@click.group()
def history() -> None:
    """Import, query and plot timings. Builds and machines are always kept apart."""


@history.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--experiment", default="", help="Needed unless a CSV has that column.")
@click.option("--build", default="", help="[default: default]")
@click.option("--machine", default="", help="The kind of machine; else it goes by the host.")
@click.option("--host", default="", help="For files that name none.")
@click.option("--branch", default="", help="For files that name none.")
@json_option
@launchpad_option
def import_(
    paths: tuple[Path, ...],
    experiment: str,
    build: str,
    machine: str,
    host: str,
    branch: str,
    as_json: bool,
) -> None:
    """Add ICON logs, probtest's timing databases, or CSV with the columns
    finish_time,revision,timer,seconds. What is already there is not added again.

    Example: probworks history import LOG.*.o --experiment r2b4 --build gpu
    """
    from ..db.history import add_timings
    from ..science.timing.imports import read_past_runs
    from ..science.timing.runs import Origin

    given = Origin(experiment, build, machine)
    found, skipped = read_past_runs(paths, given, host=host, branch=branch)
    for reason in skipped:
        click.echo(f"Skipped: {reason}", err=True)
    counts = add_timings(open_database(), found)
    if as_json:
        print_json(vars(counts) | {"series": [key._asdict() for key in found], "skipped": skipped})
        return
    click.echo(f"Added {counts.added:,} records; {counts.known:,} were already there.")
    if counts.differing:
        click.echo(f"{counts.differing:,} records differ from those stored, which were kept.")
    for origin, timings in found.items():
        runs = len({(run.finish_time, run.revision, run.member) for run in timings.runs})
        click.echo(f"  {origin}: {runs:,} run(s), {len(timings.values):,} timer(s)")
    if len({origin.machine for origin in found}) > 1:
        click.echo("Each machine has its own series. For hosts of one kind, give --machine.")


@history.command()
@_filters
@_formats
def show(as_json: bool, as_csv: bool, **filters: Any) -> None:
    """List what each run measured.

    Example: probworks history show --experiment r2b4 --timer total --since 2025-03-01
    """
    from ..db import history_queries
    from ..db.history import selection_of

    columns = history_queries.show(open_database(), selection_of(**filters))
    if not columns["timer"]:
        click.echo("No run in the history matches.", err=True)
    run = ("finish_time", "revision", "dirty", "branch", "host", "campaign", "member")
    _print(columns, (*run, "timer", "value", "unit"), as_json, as_csv)


@history.command()
@_filters
@_formats
def changes(as_json: bool, as_csv: bool, **filters: Any) -> None:
    """List each lasting step, with its first revision and the deepest timer that explains it.

    Example: probworks history changes --experiment r2b4
    """
    from ..db import history_queries
    from ..db.history import selection_of

    columns, short = history_queries.changes(open_database(), selection_of(**filters))
    for origin in short:
        click.echo(f"Too few points in time to tell a step: {origin}.", err=True)
    if not columns["timer"]:
        click.echo("No lasting step was found.", err=True)
    shown = ["finish_time", "revision", "campaign", "timer", "ratio", "before", "after", "unit"]
    _print(columns, [*shown, "earliest_revision", "latest_revision", "explains"], as_json, as_csv)


@history.command()
@click.argument("before")
@click.argument("after")
@_filters
@_formats
def compare(before: str, after: str, as_json: bool, as_csv: bool, **filters: Any) -> None:
    """Compare two revisions or campaigns down the timer tree, with 95 % intervals.

    Example: probworks history compare a1a1a1a b2b2b2b --experiment r2b4
    """
    from ..db import history_queries
    from ..db.history import selection_of
    from ..science.timing.runs import indented

    columns = history_queries.compare(open_database(), selection_of(**filters), before, after)
    if not (as_json or as_csv):
        columns["timer"] = indented(columns["timer"])
    shown = ("timer", "before", "after", "unit", "ratio", "low", "high", "verdict", "noise_from")
    _print(columns, shown, as_json, as_csv)


@history.command()
@_filters
@click.option(
    "-o",
    "--output",
    default="history.png",
    show_default=True,
    type=click.Path(path_type=Path, dir_okay=False),
    help="A PNG, SVG or PDF file.",
)
@_formats
def plot(output: Path, as_json: bool, as_csv: bool, **filters: Any) -> None:
    """Draw timers over time with their lasting steps. --csv and --json print what was drawn.

    Example: probworks history plot --experiment r2b4 --timer physics -o physics.png
    """
    from ..db import history_queries
    from ..db.history import selection_of
    from ..reports.figures import save_plot
    from ..reports.history_plots import tracks_plot

    database, selection = open_database(), selection_of(subtrees=True, **filters)
    panels: dict[str, list[Track]] = {}
    for origin, tracks in history_queries.all_tracks(database, selection).items():
        for track in tracks.values():
            title = str(origin) if track.unit == "s" else f"{origin} ({track.unit or 'scores'})"
            panels.setdefault(title, []).append(track)
    if len(panels) > MAX_PANELS:
        raise ProbworksError(
            f"The plot would have {len(panels)} panels, and {MAX_PANELS} is the limit. Narrow it "
            "with --experiment, --build, --machine or --timer."
        )
    save_plot(tracks_plot(panels), output)
    if as_json or as_csv:
        _print(history_queries.show(database, selection), (), as_json, as_csv)
    click.echo(f"Wrote {output}", err=as_json or as_csv)
