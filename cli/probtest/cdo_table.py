"""`cdo-table` and `cdo-table-reader`: a member's cell-by-cell differences from the reference."""

from collections.abc import Sequence
from pathlib import Path

import click

from ...science.ensemble.configuration import for_member
from ...science.errors import ProbworksError
from . import log
from .command import STRINGS, file_id_option, member_type_option, probtest_command
from .stats import configured_outputs, without_blas_threads

_table_option = click.option("--cdo-table-file", required=True, type=click.Path(path_type=Path))


@probtest_command("cdo-table")
@click.option("--model-output-dir", required=True, help="The output folder of the reference.")
@click.option("--perturbed-model-output-dir", required=True, help="A member's, with {member_id}.")
@file_id_option
@click.option("--member-id", type=click.IntRange(min=1), default=1, show_default=True)
@member_type_option
@_table_option
def cdo_table(
    model_output_dir: str,
    perturbed_model_output_dir: str,
    file_id: Sequence[tuple[str, str]],
    member_id: int,
    member_type: str,
    cdo_table_file: Path,
) -> None:
    """Tabulate, per variable and step, a member's largest relative difference and a histogram.

    Example: probworks cdo-table --member-id 3 --cdo-table-file member_3.csv
    """
    without_blas_threads()
    from ...science.ensemble.tables import write_table
    from ...science.fields import differences
    from ...science.fields.outputs import NoOutputError

    reference = Path(model_output_dir)
    member = Path(for_member(perturbed_model_output_dir, member_id, member_type))
    if reference.resolve() == member.resolve():
        raise click.UsageError(f"The reference and the member are the same folder, {member}.")
    outputs = configured_outputs(file_id, reference)
    try:
        table = differences.cdo_table(reference, member, outputs)
    except NoOutputError as error:
        raise click.UsageError(str(error)) from None
    for output in outputs:
        if all(row[0] != output.file_id for row in table.rows):
            log.warning(f"no field in {reference} matches {output.file_id}.")
    log.info(f"writing cdo table to {cdo_table_file}.")
    write_table(cdo_table_file, table)


def _require_known(what: str, wanted: Sequence[str], known: Sequence[str], path: Path) -> None:
    if unknown := [name for name in wanted if name not in known]:
        choices = ", ".join(dict.fromkeys(known))
        raise ProbworksError(f"{path} has no {what} {unknown[0]!r}; it has {choices}.")


def _file_ids(
    given: Sequence[str | list[str]], patterns: Sequence[str], known: list[str], path: Path
) -> list[str]:
    """The configuration's [type, pattern] pairs say what was to be written, and select nothing."""
    names = [name for text in given if isinstance(text, str) for name in text.split(",") if name]
    if patterns and len(patterns) != len(names):
        raise click.UsageError(f"Got an unexpected argument ({patterns[-1]}).")
    if patterns:
        names = [f"{kind}:{pattern}" for kind, pattern in zip(names, patterns, strict=True)]
    chosen = {name: [k for k in known if name in (k, *k.split(":", 1))] for name in names}
    _require_known("file ID", [name for name in names if not chosen[name]], known, path)
    return [file_id for found in chosen.values() for file_id in found]


@probtest_command("cdo-table-reader")
@_table_option
@click.option("--variables", type=STRINGS, default="", help="[default: all]")
@click.option("--times", type=STRINGS, default="", help="Steps, from 0.  [default: all]")
@click.option(
    "--file-id",
    multiple=True,
    type=click.UNPROCESSED,
    metavar="TYPE [PATTERN]",
    help="Or TYPE:PATTERN, as in the table.  [default: all]",
)
@click.argument("patterns", nargs=-1, metavar="")
@click.option("--histogram/--no-histogram", help="Also print the share of cells in each bin.")
def cdo_table_reader(
    cdo_table_file: Path,
    variables: list[str],
    times: list[str],
    file_id: Sequence[str | list[str]],
    patterns: Sequence[str],
    histogram: bool,
) -> None:
    """Print a table written by cdo-table, or a part of it.

    Example: probworks cdo-table-reader --variables temp,qv --times 0,1 --histogram
    """
    from ...science.ensemble.tables import read_tolerances

    table = read_tolerances(cdo_table_file)
    if "rel_diff" not in table.statistics:
        raise ProbworksError(f"{cdo_table_file} is no cdo table: it has no column rel_diff.")
    steps = [str(step) for step in range(table.steps)]
    _require_known("variable", variables, [name for _, name in table.rows], cdo_table_file)
    _require_known("step", times, steps, cdo_table_file)
    wanted = _file_ids(file_id, patterns, [row[0] for row in table.rows], cdo_table_file)
    shown = list(table.statistics) if histogram else ["rel_diff"]
    columns = [(step, name) for step in times or steps for name in shown]
    lines = [
        ["time", "", *(step for step, _ in columns)],
        ["file_ID", "variable", *shown * len(times or steps)],
    ]
    for row, values in zip(table.rows, table.values, strict=True):
        if (not variables or row[1] in variables) and (not wanted or row[0] in wanted):
            numbers = (values[int(step), table.statistics.index(name)] for step, name in columns)
            lines.append([*row, *(f"{number:.2e}" for number in numbers)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        log.result("  ".join(map(str.ljust, line, widths)).rstrip())
