"""probtest's four commands for timings."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...science.errors import ProbworksError
from ...science.files import write_text
from ...science.timing import probtest_files as files
from ...science.timing.runs import Timings, timers_named
from . import log
from .command import AMOUNT, STRINGS, probtest_command

if TYPE_CHECKING:
    from ...reports.blocks import Plot
    from ...science.timing.tracks import Track

_PLOTTED = timedelta(weeks=20)

_database_option = click.option(
    "--timing-database", required=True, help="The database's files, without _meta.json."
)
_table_option = click.option(
    "--i-table", default=-1, show_default=True, help="Which of the log's timer tables."
)


def _one_log(pattern: Path) -> Path:
    found = [pattern] if pattern.is_file() else sorted(pattern.parent.glob(pattern.name or "."))
    if len(found) != 1:
        names = ", ".join(path.name for path in found[:10]) or "no file"
        raise ProbworksError(f"--log_file must match one log, but {pattern} matches {names}.")
    return found[0]


def _keep_lost_trees(base: files.TimingDatabase, new: files.TimingDatabase) -> None:
    for index, (old, own) in enumerate(zip(base.tables, new.tables, strict=True)):
        if set(old.paths) - set(own.paths):
            backup = Path(f"{base.name}_{base.runs[-1]['finish_time']}_{index}_tree.json")
            write_text(backup, files.tree_text(old.paths))
            log.info(f"tree changed, saving backup as: {backup}")


@probtest_command("performance")
@click.option("--log_file", required=True, help="The model's log; its name may be a pattern.")
@_database_option
@click.option("--append-time", type=bool, default=False, help="true adds the run to those stored.")
def performance(log_file: str, timing_database: str, append_time: bool) -> None:
    """Store the timers of an ICON log in a timing database.

    Example: probworks performance --log_file 'LOG.exp.*.o' --timing-database db/exp
    """
    new = files.from_log(_one_log(Path(log_file)))
    (run,) = new.runs
    exists = files.meta_path(timing_database).exists()
    if not (exists and append_time):
        files.write_database(timing_database, new)
        log.info(f"{'overwrite old' if exists else 'created new'} database: {timing_database}")
        return
    base = files.read_database(timing_database)
    if any(all(old[key] == run[key] for key in ("finish_time", "revision")) for old in base.runs):
        log.info(f"this log is already present in the database: {timing_database}")
        return
    joined = files.appended(base, new)
    _keep_lost_trees(base, new)
    files.write_database(timing_database, joined)
    log.info(f"appended sample from {run['finish_time']} to the database: {timing_database}")


@probtest_command("performance-check")
@click.option("--timing-current", required=True, help="The database whose newest run is judged.")
@click.option(
    "--timing-reference", required=True, help="The database whose first run it must meet."
)
@click.option("--measurement-uncertainty", type=AMOUNT, default=2, show_default=True, help="In s.")
@click.option("--tolerance-factor", type=AMOUNT, default=1.1, show_default=True)
@click.option("--new-reference-threshold", type=AMOUNT, default=0.95, show_default=True)
@click.option("--timer-sections", type=STRINGS, default="total", show_default=True)
@_table_option
def performance_check(
    timing_current: str,
    timing_reference: str,
    measurement_uncertainty: float,
    tolerance_factor: float,
    new_reference_threshold: float,
    timer_sections: list[str],
    i_table: int,
) -> None:
    """Pass if each section takes at most (reference + uncertainty) x factor.

    Example: probworks performance-check --timing-current db/new --timing-reference db/ref
    """
    if not timer_sections:
        raise click.UsageError("--timer-sections names no timer, so nothing would be checked.")
    current, reference = map(files.read_database, (timing_current, timing_reference))
    newest, oldest = max(current.finish_times), min(reference.finish_times)
    log.info(f"Timing comparison per region, of the run of {newest} with that of {oldest}:")
    failed, faster = [], []
    for section in timer_sections:
        now = current.table(i_table).seconds(section, newest)
        then = reference.table(i_table).seconds(section, oldest)
        if not now or len(now) != len(then):
            counts = f"{len(now)} time(s) in the current run and {len(then)} in the reference"
            log.error(f"the timer {section!r} has {counts}.")
            failed.append(section)
            continue
        for new, old in zip(now, then, strict=True):
            limit = files.fixed_limit(old, measurement_uncertainty, tolerance_factor)
            log.info(f"{section:12} current={new:8.3f}  reference={old:8.3f}  allowed={limit:8.3f}")
            if new > limit:
                failed.append(section)
            elif new < old * new_reference_threshold:
                faster.append(section)
    if failed:
        log.result(f"RESULT: performance_check FAILED (regions: {', '.join(sorted({*failed}))})")
        raise SystemExit(1)
    log.result("RESULT: performance_check PASSED!")
    if faster:
        log.info(
            "The following regions are significantly faster than reference: "
            f"{', '.join(sorted({*faster}))}. Consider updating the reference."
        )


def _plot_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        _database_option,
        click.option("--savedir", default=".", help="The folder for the pictures."),
        click.option("--timing-names", type=STRINGS, required=True, help="One picture for each."),
        click.option("--experiment-name", default="", help="Goes into the pictures' names."),
        _table_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


def _families(database: str, table: int, names: list[str]) -> Iterator[tuple[str, list["Track"]]]:
    """Give the last 20 weeks of each named timer, followed by those of its children."""
    from ...science.timing.tracks import tracks

    timings: Timings = files.read_database(database).timings(table)
    every = tracks(timings)
    start = timings.runs[-1].finish_time - _PLOTTED
    for name in names:
        if not (paths := timers_named(name, every)):
            raise ProbworksError(f"Table {table} of {database} has no timer {name!r}.")
        family = [paths[0], *(path for path in every if path.rpartition("/")[0] == paths[0])]
        yield (
            name,
            [
                replace(every[path].since(start), timer=path.removeprefix(paths[0][: -len(name)]))
                for path in family
            ],
        )


def _save(plot: "Plot", folder: str, *parts: str) -> None:
    from ...reports.figures import save_plot

    path = Path(folder, "_".join(parts).replace("/", "_") + ".png")
    log.info(f"saving figure to {path}")
    save_plot(plot, path)


@probtest_command("performance-meta-data")
@_plot_options
def performance_meta_data(
    timing_database: str, savedir: str, timing_names: list[str], experiment_name: str, i_table: int
) -> None:
    """Plot by how much each revision of the last 20 weeks changed a timer."""
    from ...reports.history_plots import revision_plot

    for name, family in _families(timing_database, i_table, timing_names):
        _save(revision_plot(name, family[0]), savedir, "perf_meta", experiment_name, name)


@probtest_command("performance-plot")
@_plot_options
def performance_plot(
    timing_database: str, savedir: str, timing_names: list[str], experiment_name: str, i_table: int
) -> None:
    """Plot a timer and its children over the last 20 weeks, and mark their lasting steps."""
    from ...reports.history_plots import tracks_plot

    for name, family in _families(timing_database, i_table, timing_names):
        _save(
            tracks_plot({f"{experiment_name} {name}": family}),
            savedir,
            "perf",
            experiment_name,
            name,
        )
