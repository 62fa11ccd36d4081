"""`fof-compare`: say whether two feedback files are consistent."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...science.files import write_text
from . import log, pairs
from .command import AMOUNT, probtest_command

if TYPE_CHECKING:
    from ...science.ensemble.feedback_check import FeedbackComparison


def log_differences(result: "FeedbackComparison", first: Path, target: Path | None = None) -> None:
    """Write `error_STEM.log`, or remove the one that an earlier comparison left."""
    path = target or Path(f"error_{first.name.replace('.nc', '')}.log")
    written: set[Path] = click.get_current_context().meta.setdefault("probworks.error_logs", set())
    if result.passed:
        if not target and path not in written:
            path.unlink(missing_ok=True)
        return
    lines = [path.read_text(encoding="utf-8")] if path in written else []
    for each in result.differences:
        lines += [f"{first}: {each.variable}: {each.problem}", *each.examples, ""]
    write_text(path, "\n".join(lines))
    written.add(path)
    log.info(f"Complete output available in {path}")


@probtest_command("fof-compare")
@click.argument("files", nargs=-1)
@click.option("--file1", help="The reference; may hold {fof_type}. Or give two FILES.")
@click.option("--file2", help="The file under test.")
@pairs.fof_types_option
@click.option("--tolerance", type=AMOUNT, default=1e-12, help="For veri_data.  [default: 1e-12]")
@pairs.rules_option
@click.option("--print-lines", is_flag=True, help="Print the first differences of each variable.")
@click.option("-n", "--lines", type=click.IntRange(0), default=10, help="How many.  [default: 10]")
@click.option("-o", "--output", is_flag=True, help="Write the differences to differences.csv.")
@click.option("-l", "--location", type=Path, help="Write the differences to this file.")
def fof_compare(
    files: tuple[str, ...],
    file1: str | None,
    file2: str | None,
    fof_types: list[str],
    tolerance: float,
    rules: dict[str, list[float]],
    print_lines: bool,
    lines: int,
    output: bool,
    location: Path | None,
) -> None:
    """Compare feedback files whatever the order of their reports; exit with 1 if they differ.

    Example: probworks fof-compare --file1 'cpu/fof{fof_type}.nc' --file2 'gpu/fof{fof_type}.nc'
    --fof-types AIREP,TEMP
    """
    from ...science.ensemble.feedback_check import check_feedback

    given = files or tuple(filter(None, (file1, file2)))
    if len(given) != 2:
        raise click.UsageError("Give two files: --file1 and --file2.")
    consistent = True
    for first, second in pairs.paired(fof_types, file1=given[:1], file2=given[1:]):
        log.info(f"checking {second} against {first}")
        result = check_feedback(Path(first), Path(second), tolerance, factor=1, rules=rules)
        log.result("Files are consistent!" if result.passed else "Files are NOT consistent!")
        log.info(result.summary)
        for warning in result.warnings:
            log.warning(warning)
        for each in result.differences if print_lines else ():
            log.info("\n".join([each.variable, *each.examples[:lines]]))
        log_differences(
            result, Path(first), location or (Path("differences.csv") if output else None)
        )
        consistent &= result.passed
    raise SystemExit(0 if consistent else 1)
