"""`check`: hold stats or feedback files against a reference and its tolerances."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...science.errors import ProbworksError
from ...suites.record import ScoreRecord
from ..options import json_option, print_json
from . import log, pairs
from .command import called_with_old_names, probtest_command
from .fof_compare import log_differences

if TYPE_CHECKING:
    from ...science.ensemble.check import Comparison

_SHOWN_VARIABLES, _SHOWN_STEPS = 20, 3


def compare_stats(files: Sequence[Path], factor: float, allow_short: bool) -> "Comparison":
    """Check a reference, a current and a tolerance file."""
    from ...science.ensemble.check import check_stats
    from ...science.ensemble.tables import read_stats, read_tolerances

    tables = read_stats(files[0]), read_stats(files[1]), read_tolerances(files[2])
    return check_stats(*tables, factor=factor, allow_short=allow_short)


def _log_tables(result: "Comparison", verbose: bool) -> None:
    """Show the failing variables, worst first, at the steps where they fail."""
    failing = result.failing
    steps = sorted(set(result.outside.nonzero()[1].tolist()))
    rows = failing if verbose else failing[:_SHOWN_VARIABLES]
    shown = steps if verbose else steps[:_SHOWN_STEPS]
    names = ["  ".join(result.variables[n]) for n in rows]
    width = max(map(len, names), default=0)
    head = "".join(f"{f'{step}:{name}':>10}" for step in shown for name in result.statistics)
    for title, values in (
        ("Differences", result.deviations),
        ("\nTolerances", result.tolerances),
        ("\nError relative to tolerance", result.ratios),
    ):
        lines = [
            f"{name:{width}}" + "".join(f"{value:10.2e}" for value in values[n, shown].flat)
            for name, n in zip(names, rows, strict=True)
        ]
        if lines:
            log.info("\n".join([title, f"{'step:statistic':>{width}}{head}", *lines]))
    if (rows, shown) != (failing, steps):
        log.info(
            f"\n--verbose shows all {len(failing)} variables and {len(steps)} steps that fail."
        )


def _announce(name: str, passed: bool, summary: str, *, incomplete: bool) -> None:
    """Keep probtest's line as it is, unless the failure is one that probtest does not know."""
    line = f"RESULT: check {'PASSED' if passed else 'FAILED'} for {name}"
    log.result(f"{line}: {summary}" if incomplete else f"{line}\n{summary}")


def _check_pair(
    names: Sequence[str],
    factor: float,
    rules: Mapping[str, Sequence[float]],
    allow_short: bool,
    verbose: bool,
) -> ScoreRecord:
    reference, current, tolerances = files = list(map(Path, names))
    log.info(f"checking {current} against {reference} using tolerances from {tolerances}")
    if reference.samefile(current):
        log.warning("the current file is the reference itself")
    if pairs.is_feedback(reference) != pairs.is_feedback(current):
        raise ProbworksError(f"One of {reference} and {current} is a feedback file, one is not.")
    result: Any
    if pairs.is_feedback(reference):
        from ...science.ensemble.feedback_check import check_feedback, read_feedback_tolerances

        limits = read_feedback_tolerances(tolerances)
        result = check_feedback(reference, current, limits, factor=factor, rules=rules)
        _announce(names[1], result.passed, result.summary, incomplete=False)
        log_differences(result, reference)
    else:
        result = compare_stats(files, factor, allow_short)
        _announce(names[1], result.passed, result.summary, incomplete=bool(result.gaps))
        _log_tables(result, verbose)
    for warning in result.warnings:
        log.warning(warning)
    return ScoreRecord(
        "pass" if result.passed else "fail", result.summary, details=result.details()
    )


@probtest_command("check")
@pairs.reference_files_option
@pairs.current_files_option
@pairs.tolerance_files_option
@pairs.factor_option
@pairs.fof_types_option
@pairs.rules_option
@pairs.short_run_option
@click.option("--verbose", is_flag=True, help="Print every variable and step that fails.")
@json_option
@click.option("--junit", type=Path, help="Also write the results as JUnit XML.")
def check(
    factor: float,
    fof_types: list[str],
    rules: dict[str, list[float]],
    allow_short_run: bool,
    verbose: bool,
    as_json: bool,
    junit: Path | None,
    reference_files: list[str],
    current_files: list[str],
    tolerance_files: list[str],
) -> None:
    """Say whether runs stay within the tolerances of their references; exit with 1 if not.

    Example: probworks check --reference-files ref.csv --current-files gpu.csv --tolerance-files
    tol.csv
    """
    jobs = pairs.paired(
        fof_types,
        reference_files=reference_files,
        current_files=current_files,
        tolerance_files=tolerance_files,
    )
    log.info(f"applying a factor of {factor} to the spread")
    scores = []
    for names in jobs:
        try:
            score = _check_pair(names, factor, rules, allow_short_run, verbose)
        except (ProbworksError, OSError) as error:
            cause = (
                f"Cannot read {error.filename}: {error.strerror}."
                if isinstance(error, OSError)
                else error
            )
            score = ScoreRecord("error", str(cause))
            _announce(names[1], False, score.summary, incomplete=True)
        scores.append(replace(score, check="check", name=names[1]))
    passed = all(score.outcome == "pass" for score in scores)
    if passed and called_with_old_names():
        log.result("RESULT: check PASSED!")
    if junit:
        from ...reports.junit import write_junit

        write_junit(junit, "probtest", scores)
    if as_json:
        results = [
            dict(zip(("reference", "current", "tolerance"), names, strict=True))
            | {"outcome": score.outcome, "summary": score.summary, **score.details}
            for names, score in zip(jobs, scores, strict=True)
        ]
        print_json({"passed": passed, "factor": factor, "results": results})
    raise SystemExit(0 if passed else 1)
