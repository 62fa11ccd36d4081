"""`probworks compare`: two tables or datasets, cell by cell."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from ..science.errors import ProbworksError
from .options import json_option, print_json

_STEPS_SHOWN = 30


def _limit(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise click.BadParameter(f"{value} is not a finite number of at least 0.")
    return value


def _names(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in given for name in text.split(",") if name.strip()]


def _tables(columns: Mapping[str, Mapping[str, Any]]) -> str:
    from ..science.parity.differences import Cell
    from ..suites.matrix import aligned

    def errors(entry: Mapping[str, Any]) -> list[str]:
        return [f"{entry['max_abs_error']:.3g}", f"{entry['mae']:.3g}"]

    totals = [["column", "cells", "largest error", "mean error", "worst cell"]]
    steps = [["column", "step", "largest error", "mean error"]]
    for name, column in columns.items():
        worst = str(Cell(**column["worst"])) if column["worst"] else ""
        totals.append([name, f"{column['cells']:,}", *errors(column), worst])
        if worst:
            steps += [[name, f"{column['step']}={s['step']}", *errors(s)] for s in column["steps"]]
    return "".join(f"{aligned(table)}\n\n" for table in (totals, steps) if len(table) > 1)


@click.command()
@click.argument("reference", type=click.Path(exists=True, path_type=Path))
@click.argument("current", type=click.Path(exists=True, path_type=Path))
@click.option("--keys", multiple=True, callback=_names, help="Columns that identify a row.")
@click.option("--max-abs-error", type=float, callback=_limit, help="Limit for any cell.")
@click.option("--mae", type=float, callback=_limit, help="Limit for each column's mean error.")
@click.option("--exact", multiple=True, callback=_names, help="A column that must be equal.")
@click.option("--ignore", multiple=True, callback=_names, help="A column to leave out.")
@click.option("--step", help="The key or dimension by which errors are listed.")
@click.option("--map", "map_file", type=click.Path(path_type=Path), help="Draw the worst column.")
@json_option
def compare(
    reference: Path,
    current: Path,
    keys: list[str],
    max_abs_error: float | None,
    mae: float | None,
    exact: list[str],
    ignore: list[str],
    step: str | None,
    map_file: Path | None,
    as_json: bool,
) -> None:
    """Compare CURRENT with REFERENCE: CSV or Parquet by key, NetCDF or Zarr by coordinate.

    With no limit, every cell must be equal. Missing or duplicate keys, missing columns and a
    NaN on one side always fail.

    Example: probworks compare golden.csv.gz run.csv --keys year,row,col --max-abs-error 1e-6
    """
    from ..science.parity.comparison import compare_files
    from ..science.parity.differences import Limits

    if map_file and map_file.resolve() in (reference.resolve(), current.resolve()):
        raise ProbworksError(f"--map would overwrite {map_file}.")
    limits = Limits(max_abs_error, mae, exact)
    result = compare_files(reference, current, keys=keys, step=step, ignore=ignore)
    failures = [*result.problems, *result.misses(limits)]
    summary = f"{result.figures()}; matched by {', '.join(result.keys) or 'name'}; limit: {limits}"
    if map_file and (thumbnail := result.thumbnail()):
        from ..reports.figures import save_plot
        from ..reports.maps import side_by_side

        save_plot(side_by_side(thumbnail), map_file)
    elif map_file:
        result.notes.append("there is nothing to draw")
    outcome = "fail" if failures else "pass"
    if as_json:
        verdict = {"outcome": outcome, "summary": summary, "failures": failures}
        print_json(verdict | result.as_json())
    else:
        if any(len(c.steps.labels) > _STEPS_SHOWN for c in result.columns if c.worst):
            result.notes.append(f"the {_STEPS_SHOWN} worst steps are listed; --json gives all")
        lines = [*(f"Note: {note}" for note in result.notes), *(f"- {f}" for f in failures)]
        tables = _tables(result.as_json(max_steps=_STEPS_SHOWN)["columns"])
        click.echo(tables + "\n".join([*lines, f"{outcome.upper()}: {summary}"]))
    raise SystemExit(1 if failures else 0)
