"""`probworks suite`: judge models with a file of tests."""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import click

from ..science.errors import ProbworksError
from ..science.userfile import apart, users_code
from ..suites.judging import judge_entry, unused_record
from ..suites.loading import distinct_names, load_suite_file
from ..suites.matrix import aligned
from ..suites.record import EXIT_CODES, ScoreRecord, verdict
from .options import json_option, print_json


def _timers(source: str | None, folder: Path, log: Path | None) -> dict[str, float]:
    if source is None:
        return {}
    from ..science.settings import validate
    from ..science.timing.sources import TimerSettings, read_timers

    settings = validate(TimerSettings, source, source="--timers", folder=folder)
    if log is None and not settings.file:
        raise ProbworksError("These timers are read from each run's log: name it with --log.")
    return dict(read_timers(settings.model_dump(), folder, log or folder))


def _print(rows: list[list[ScoreRecord]], scores: list[ScoreRecord], state: str) -> None:
    cells = [[row[0].build, *(score.details["score"] for score in row)] for row in rows]
    table = [["", *(score.name for score in rows[0])], *cells]
    lines = [aligned(table if len(rows) > len(rows[0]) else list(zip(*table, strict=True))), ""]
    for score in scores:
        if score.outcome != "pass":
            lines.append(f"{' / '.join(filter(None, (score.build, score.name)))}: {score.summary}")
            lines += score.details.get("traceback", "").splitlines()
    counts = Counter(score.outcome for score in scores)
    nothing = "; nothing was judged" if set(counts) == {"n/a"} else ""
    lines.append(f"{state.upper()}: {', '.join(f'{n} {o}' for o, n in counts.items())}{nothing}")
    click.echo("\n".join(lines))


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("runs", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--outputs",
    multiple=True,
    default=["*.nc"],
    show_default=True,
    help="Pattern of the output files in each of RUNS.",
)
@click.option("--timers", help="Where each of RUNS keeps its timers, as a campaign's `timers:`.")
@click.option("--log", "log_name", help="The name of the log in each of RUNS.")
@click.option("--junit", type=click.Path(path_type=Path), help="Also write JUnit XML here.")
@json_option
def suite(
    file: Path,
    runs: tuple[Path, ...],
    outputs: tuple[str, ...],
    timers: str | None,
    log_name: str | None,
    junit: Path | None,
    as_json: bool,
) -> None:
    """Apply the tests in FILE to the run directories RUNS, or else to the models in FILE.

    Example: probworks suite tests.py cpu/ gpu/ --outputs 'out_*.nc'
    """

    def judge() -> tuple[list[list[ScoreRecord]], list[ScoreRecord]]:
        found = load_suite_file(file)
        models = [] if runs else list(found.models)
        for run in runs:
            log = run / log_name if log_name else None
            seconds = _timers(timers, run, log)
            with users_code(f"Cannot make a {found.build.__name__} of {run}"):
                models.append(found.build(run, outputs, timers=seconds, log=log))
        if not models:
            raise ProbworksError(f"{file} makes no model. Add one, or name run directories.")
        rows = [
            [replace(judge_entry(*test, model), build=name) for test in found.tests.items()]
            for name, model in zip(distinct_names(models), models, strict=True)
        ]
        return rows, [*map(unused_record, found.unused)]

    rows, unused = apart(judge)
    scores = [*(score for row in rows for score in row), *unused]
    state = verdict(score.outcome for score in scores)
    if junit:
        from ..reports.junit import write_junit

        write_junit(junit, file.name, scores)
    if as_json:
        print_json({"state": state, "scores": [asdict(score) for score in scores]})
    else:
        _print(rows, scores, state)
    raise SystemExit(EXIT_CODES[state])
