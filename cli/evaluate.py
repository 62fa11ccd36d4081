"""`evaluate run` and `evaluate score`: masked-token models, in AtmoRep's modes and layout."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import json_option, print_json

if TYPE_CHECKING:
    from ..science.masking.criteria import Limits
    from ..science.masking.scores import OverlapRule, Scores


@click.group()
def evaluate() -> None:
    """Hide tokens of space-time cubes and score what a model fills in.

    Exit codes: 0 scored, and within any stated limit; 1 over a limit, or a NaN in the prediction;
    2 bad input or set-up; 3 too little was scored for a verdict.
    """


@evaluate.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--model", help="Evaluate this baseline or module:object in place of the file's.")
@click.option("--id", "run_id", help="Name the results idID; else the file's id, or a random one.")
@json_option
def run(config: Path, model: str | None, run_id: str | None, as_json: bool) -> None:
    """Evaluate the model that CONFIG names, write AtmoRep's files and print the scores.

    Example: probworks evaluate run forecast.yaml --model persistence
    """
    from ..science.masking.evaluation import EvaluationFile
    from ..science.settings import read_settings, validate

    file, folder = read_settings(config, EvaluationFile), config.absolute().parent
    flags = {"model": model, "arguments": {}} if model else {}
    flags |= {"id": run_id} if run_id else {}
    if flags:
        file = validate(EvaluationFile, dict(file) | flags, source="command line", folder=folder)

    from ..science.masking.model import load_model
    from ..science.masking.run import run_evaluation
    from ..science.userfile import apart
    from .progress import progress

    def work() -> "Scores":
        predict, about = load_model(file.model, file.arguments, folder), {"model": file.model}
        with progress("samples") as show:
            return run_evaluation(
                file, predict, file.data, file.results, run=file.id, about=about, progress=show
            )

    scores = apart(work)
    _conclude(scores, file.limits, sorted(Path(scores.folder).iterdir()), as_json)


def _read_limits(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> "Limits":
    try:
        limits = {name: float(number) for name, _, number in (t.rpartition("=") for t in given)}
    except ValueError:
        limits = {}
    mixed = "" in limits and len(limits) > 1
    if mixed or len(limits) < len(given) or not all(0 <= n < math.inf for n in limits.values()):
        raise click.BadParameter("give one number of 0 or more, or FIELD=NUMBER once a field")
    return limits.get("", limits)


@evaluate.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="Folder for plots and stitched forecasts; else scores_idID in the current one.",
)
@click.option("--no-files", is_flag=True, help="Only print the scores.")
@click.option(
    "--overlap-rule",
    "rule",
    type=click.Choice(["last", "mean"]),
    help="What counts where tiles overlap; else the run's rule, or the last tile.",
)
@click.option("--unweighted", is_flag=True, help="Do not weight a global forecast by area.")
@click.option("--sample", type=click.IntRange(0), default=0, help="Sample or date to plot, from 0.")
@click.option("--epoch", type=int, help="Which epoch, where the folder holds several.")
@click.option(
    "--max-rmse",
    "limits",
    multiple=True,
    metavar="[FIELD=]NUMBER",
    callback=_read_limits,
    help="Exit with 1 if the RMSE of any level is higher.",
)
@json_option
def score(
    folder: Path,
    output: Path | None,
    no_files: bool,
    rule: "OverlapRule | None",
    unweighted: bool,
    sample: int,
    epoch: int | None,
    limits: "Limits",
    as_json: bool,
) -> None:
    """Score and plot DIR: results in AtmoRep's layout, or a parent that holds one such folder.

    Example: probworks evaluate score results/idc96xrbip --max-rmse temperature=3
    """
    from ..science.masking.folder import open_results
    from ..science.masking.scoring import score_results
    from ..science.masking.stitched import FILES
    from ..science.masking.views import views

    files = []
    with open_results(folder, epoch) as results:
        output = None if no_files else output or Path(f"scores_id{results.run}")
        rule = rule or results.own.overlap_rule
        scores = score_results(
            results, overlap_rule=rule, weighted=not unweighted, stitch_to=output
        )
        if output and scores.overlap_rule:
            files = [output / FILES[store] for store in FILES if results.has(store)]
        if output and results.has("source"):
            from ..reports.figures import save_plot
            from ..reports.masking import maps_plot

            for view in views(results, sample, rule):
                files.append(output / f"{view.field}_ml{view.level}_{sample:05}.png")
                save_plot(maps_plot(vars(view)), files[-1])
        elif output:
            click.echo(f"No plots: {results.folder} has no source store.", err=True)
    _conclude(scores, limits, files, as_json)


def _conclude(scores: "Scores", limits: "Limits", files: list[Path], as_json: bool) -> None:
    from ..reports.cells import cell_text
    from ..reports.masking import score_table
    from ..science.masking.criteria import judge
    from ..suites.matrix import aligned
    from ..suites.record import worst

    findings = judge(scores, limits)
    outcome = worst(finding.outcome for finding in findings)
    if as_json:
        judged = {"outcome": outcome, "findings": list(map(asdict, findings)), "files": files}
        print_json(scores.to_json() | judged)
    else:
        table = score_table("", scores.by("field", "level"))
        click.echo(f"{scores.folder}: {scores.description}")
        click.echo(aligned([table.header, *(list(map(cell_text, row)) for row in table.rows)]))
        if files:
            click.echo(f"Wrote {len(files)} file(s) to {files[0].parent}")
        for finding in findings if outcome != "n/a" else ():
            click.echo(f"{finding.outcome.upper()} {finding.field}: {finding.summary}")
    raise SystemExit({"fail": 1, "error": 3}.get(outcome, 0))
