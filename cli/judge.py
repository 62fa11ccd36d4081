"""`probworks judge`: the calibrated rule on stats files."""

import math
from pathlib import Path
from typing import Any

import click

from ..science.verdict.options import ALPHA, AMPLITUDE, LARGEST_ALPHA
from ..suites.record import EXIT_CODES, verdict
from .options import json_option, print_json

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _not_nan(ctx: click.Context, parameter: click.Parameter, value: float) -> float:
    if math.isnan(value):
        raise click.BadParameter("not a number")
    return value


def _describe(score: dict[str, Any]) -> str:
    from ..reports.ensemble import about_the_ensemble, visible_errors
    from ..suites.matrix import aligned

    table = visible_errors(score)
    rows = [table.header, *([str(cell) for cell in row] for row in table.rows)]
    return "\n".join([*about_the_ensemble(score), "", f"{table.caption}:", aligned(rows), ""])


@click.command()
@click.argument("candidates", nargs=-1, required=True, type=_FILE)
@click.option("--reference", required=True, type=_FILE, help="Stats of the unperturbed run.")
@click.option(
    "--members",
    required=True,
    multiple=True,
    metavar="'GLOB'",
    help="Stats of the members. Quote the pattern; the option may be repeated.",
)
@click.option(
    "--amplitude",
    default=AMPLITUDE,
    show_default=True,
    type=click.FloatRange(0, 1, min_open=True),
    callback=_not_nan,
    help="The relative size of the members' perturbation.",
)
@click.option(
    "--alpha",
    default=ALPHA,
    show_default=True,
    type=click.FloatRange(0, LARGEST_ALPHA, min_open=True),
    callback=_not_nan,
    help="The false-alarm rate.",
)
@json_option
def judge(
    candidates: tuple[Path, ...],
    reference: Path,
    members: tuple[str, ...],
    amplitude: float,
    alpha: float,
    as_json: bool,
) -> None:
    """Judge the stats files CANDIDATES against a perturbed ensemble.

    Projections are used where X.projections.csv lies beside X.csv. Exits with 0 if all pass, 1 if
    one fails, and 3 if the ensemble allows no verdict.

    Example: probworks judge --reference stats_ref.csv --members 'stats_member_*.csv' stats_gpu.csv
    """
    from ..science.verdict.stored import find_members, judge_files, stats_files

    runs = stats_files(candidates)
    results = judge_files(reference, find_members(members), runs, amplitude=amplitude, alpha=alpha)
    scores = [
        {"run": str(run), **judgement.record(), **calibration.record()}
        for run, (judgement, calibration) in zip(runs, results, strict=True)
    ]
    state = verdict(score["outcome"] for score in scores)
    if as_json:
        print_json({"state": state, "scores": scores})
    else:
        click.echo(_describe(scores[0]))
        for score in scores:
            click.echo(f"{score['outcome'].upper():5} {score['run']}: {score['summary']}")
    raise SystemExit(EXIT_CODES[state])
