"""`select-members`: find few members whose tolerances pass the whole ensemble."""

from collections.abc import Sequence
from pathlib import Path

import click

from ...science.ensemble.configuration import MAX_MEMBERS
from ...science.errors import ProbworksError
from ...science.files import write_text
from . import log, pairs
from .command import AMOUNT, member_type_option, probtest_command
from .tolerance import spare_ensemble, stats_files, warn_of_unperturbed

_COUNT = click.IntRange(1, MAX_MEMBERS)


def _all_pass(files: Sequence[Path], tolerance_file: Path, factor: float) -> bool:
    from ...science.ensemble.check import check_stats
    from ...science.ensemble.tables import read_stats, read_tolerances

    reference, tolerances = read_stats(files[0]), read_tolerances(tolerance_file)
    passing = 0
    for path in files[1:]:
        result = check_stats(reference, read_stats(path), tolerances, factor=factor)
        passing += result.passed
        if not result.passed:
            log.info(f"{path} fails: {result.summary}")
    log.result(f"... {passing} member(s) out of {len(files) - 1} pass.")
    return passing == len(files) - 1


@probtest_command("select-members")
@pairs.ensemble_files_option
@pairs.tolerance_files_option
@click.option("--selected-members-file-name", help="The file for the members and the factor.")
@member_type_option
@click.option("--max-member-count", type=_COUNT, default=15, help="Select at most so many.")
@click.option("--total-member-count", type=_COUNT, default=50, help="Choose from 1 to this.")
@click.option("--min-factor", type=AMOUNT, default=5.0, help="The factor to aim for.")
@click.option("--max-factor", type=AMOUNT, default=50.0, help="The largest factor to settle for.")
@click.option(
    "--enable-check-only/--disable-check-only",
    help="Only count the members that pass the tolerance file at --factor.",
)
@pairs.factor_option
@click.option("--experiment-name", hidden=True, expose_value=False)
@click.option("--min-member-num", hidden=True, expose_value=False)
@click.option("--iterations", hidden=True, expose_value=False)
def select_members(
    ensemble_files: list[str],
    tolerance_files: list[str],
    selected_members_file_name: str | None,
    member_type: str,
    max_member_count: int,
    total_member_count: int,
    min_factor: float,
    max_factor: float,
    enable_check_only: bool,
    factor: float,
) -> None:
    """Select members, and write them with their factor and their tolerances.

    By default at most 15 of 50 members are selected, with a factor from 5 to 50.
    """
    from ...science.ensemble import selection
    from ...science.ensemble.tables import read_stats, write_table

    template, target = pairs.only_pair(
        ensemble_files=ensemble_files, tolerance_files=tolerance_files
    )
    files = stats_files(template, range(1, total_member_count + 1), member_type)
    if enable_check_only:
        raise SystemExit(0 if _all_pass(files, Path(target), factor) else 1)
    if max_member_count >= total_member_count:
        raise ProbworksError("max_member_count must be smaller than total_member_count.")
    if not selected_members_file_name:
        raise click.UsageError("Missing option '--selected-members-file-name'.")
    spare_ensemble(files, target, selected_members_file_name)
    found = selection.select_members(
        read_stats(files[0]),
        map(read_stats, files[1:]),
        most=max_member_count,
        min_factor=min_factor,
        max_factor=max(min_factor, max_factor),
    )
    warn_of_unperturbed(found.spread.unperturbed, total_member_count)
    for member, passing in zip(found.members, found.passing, strict=True):
        log.info(
            f"adding member {member} ... {passing} member(s) out of {total_member_count} pass."
        )
    members = ",".join(map(str, sorted(found.members)))
    spelt = repr(found.factor).removesuffix(".0")
    log.info(f"Writing tolerance file to {target}")
    write_table(Path(target), found.spread.tolerances)
    log.info(
        f"Writing selected members {members} with tolerance factor {spelt} "
        f"to file {selected_members_file_name}"
    )
    write_text(Path(selected_members_file_name), f"{members}\nexport FACTOR={spelt}")
