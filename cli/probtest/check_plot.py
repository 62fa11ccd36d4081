"""`check-plot`: draw a check."""

from pathlib import Path

import click

from . import log, pairs
from .check import compare_stats
from .command import probtest_command


@probtest_command("check-plot")
@pairs.reference_files_option
@pairs.current_files_option
@pairs.tolerance_files_option
@pairs.factor_option
@pairs.short_run_option
@click.option("--savedir", type=Path, default=".", help="The folder for check_plot.png.")
def check_plot(
    reference_files: list[str],
    current_files: list[str],
    tolerance_files: list[str],
    factor: float,
    allow_short_run: bool,
    savedir: Path,
) -> None:
    """Plot each variable's deviation beside its tolerance, failing variables first.

    It takes the flags of check, and exits with 0 whatever the verdict.
    """
    from ...reports.check_plot import comparison_plot
    from ...reports.figures import save_plot

    names = pairs.only_pair(
        reference_files=reference_files,
        current_files=current_files,
        tolerance_files=tolerance_files,
    )
    result = compare_stats(list(map(Path, names)), factor, allow_short_run)
    path = savedir / "check_plot.png"
    save_plot(comparison_plot(result, f"{names[1]} against {names[0]}, factor {factor:g}"), path)
    log.info(f"saving figure to {path}")
