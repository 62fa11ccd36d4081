"""Judging one scenario: provenance first, then alignment, then the criteria."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..errors import NoVerdictError
from . import series
from .comparison import compare_files
from .differences import Comparison, Limits
from .manifests import content_problems, origin_problems, read_json
from .pins import References
from .running import Run
from .settings import Bounds, Scenario
from .transcription import transcription_problems

MAX_STEPS = 200
_MAX_KEPT_STEPS = 10_000


@dataclass(frozen=True)
class Finding:
    """The fields of a score, as far as this method fills them."""

    outcome: Literal["pass", "fail", "error"]
    summary: str
    name: str
    value: float | None = None
    details: dict[str, Any] = field(default_factory=dict)


def text_of(path: Path) -> str:
    """Read a script or a log, in which only names and numbers matter."""
    return path.read_text(encoding="utf-8", errors="replace")


def _limits(bounds: Bounds) -> Limits:
    return Limits(bounds.max_abs_error, bounds.mae, bounds.exact)


def criterion(scenario: Scenario) -> str:
    parts = [str(_limits(scenario))]
    for name, limit in scenario.series_limits.items():
        parts.append(f"{name} within {limit:g} relative" if limit else f"{name} exact")
    bounds = f"; bounds: {_limits(scenario.bounds)}" if scenario.bounds else ""
    return ", ".join(parts) + bounds


def _finding(
    name: str, scenario: Scenario, status: str, failures: list[str], said: str, **details: Any
) -> Finding:
    more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
    summary = f"{status}: {failures[0] if failures else said}{more}"
    details |= {"status": status, "failures": failures[:MAX_STEPS]}
    details |= {"expect": scenario.expect, "criterion": criterion(scenario)}
    outcome: Literal["pass", "fail"] = "fail" if failures else "pass"
    # The error of those cells that align would look like a good run in the history.
    value = None if status == "misaligned" else details.get("max_abs_error")
    return Finding(outcome, summary, name, value, details)


def check_provenance(name: str, scenario: Scenario, references: References) -> Finding | None:
    """Follow the chain from the pins through the manifest and the script to the parameters."""
    root, problems = references.root, references.problems(scenario.pinned)
    if not problems and scenario.manifest:
        problems += origin_problems(
            read_json(root / scenario.manifest), scenario, references.hashes
        )
    if not problems and scenario.script:
        script = root / scenario.script
        declared = scenario.parameters, scenario.numbers
        problems += transcription_problems(text_of(script), script.suffix, *declared)
    return _finding(name, scenario, "provenance failed", problems, "") if problems else None


def _series(
    scenario: Scenario, root: Path, manifest: dict[str, Any], run: Run, record: dict[str, Any]
) -> dict[str, dict[str, series.Series]]:
    """Give each series that a criterion names or the run supplies, on both sides."""
    ours, theirs = {}, {}
    if scenario.log and scenario.log_pattern:
        ours = series.logged(text_of(root / scenario.log), scenario.log_pattern)
    if pattern := scenario.run_log_pattern or scenario.log_pattern:
        theirs = series.logged(text_of(run.log), pattern)
    if isinstance(recorded := record.get("series"), dict):
        theirs |= {name: series.stated(values) for name, values in recorded.items()}
    return {
        name: {
            "reference": series.stated(manifest.get(f"{name}_per_year")) or ours.get(name, {}),
            "current": theirs.get(name, {}),
        }
        for name in {**scenario.series_limits, **theirs}
    }


def _expectation(
    scenario: Scenario, comparison: Comparison, misses: list[str]
) -> tuple[str, list[str]]:
    """Give the status of a run that aligns with its golden, and why it fails if it does."""
    if scenario.expect == "match":
        return "mismatch" if misses else "match", misses
    if not misses and scenario.bounds:
        return "now matches", ["it was expected to differ; if that is fixed, set `expect: match`"]
    if not misses:
        return "control matched", ["a run that is wrong on purpose meets the criteria"]
    if not scenario.bounds:
        return "fails, as a control must", []
    beyond = comparison.misses(_limits(scenario.bounds))
    return "beyond its bounds" if beyond else "differs, by design", beyond


def judge_run(
    name: str, scenario: Scenario, references: References, run: Run, *, draw: bool
) -> Finding:
    """Hold what a run wrote against the golden. Raises if there is nothing to compare."""
    if broken := check_provenance(name, scenario, references):
        return broken
    root = references.root
    golden, output = root / (scenario.golden or ""), run.directory / (scenario.output or "")
    if not output.exists():
        raise NoVerdictError(f"the run wrote no {scenario.output} in {run.directory}")
    if output.samefile(golden):
        raise NoVerdictError(f"{output} is a link to the golden, not a result")
    comparison = compare_files(
        golden, output, keys=scenario.keys, step=scenario.step, ignore=scenario.ignore
    )
    manifest = read_json(root / scenario.manifest) if scenario.manifest else {}
    record = read_json(path) if (path := run.directory / "record.json").exists() else {}
    problems = comparison.problems or content_problems(manifest, comparison)
    if comparison.rows and not scenario.allow_nan:
        problems += [
            f"{c.name} is NaN on both sides in {c.absent:,} rows; if that is meant, set `allow_nan`"
            for c in comparison.columns
            if c.absent
        ]
    misses = [] if problems else comparison.misses(_limits(scenario))
    both = _series(scenario, root, manifest, run, record)
    for key, relative in scenario.series_limits.items():
        if gap := series.gap(key, **both[key]):
            problems.append(gap)
        elif miss := series.miss(key, **both[key], relative=relative):
            misses.append(miss)
    if problems:
        status, failures = "misaligned", problems
    else:
        status, failures = _expectation(scenario, comparison, misses)
    steps = comparison.steps
    details = comparison.as_json(max_steps=_MAX_KEPT_STEPS // max(len(comparison.columns), 50))
    details |= {
        "golden": {"path": scenario.golden, "sha256": references.hashes.get(scenario.golden or "")},
        "made_by": {key: manifest[key] for key in ("engine", "generator") if key in manifest},
        "rows_per_step": comparison.rows_per_step,
        "steps": list(dict.fromkeys(steps[:1] + steps[-1:])),
        "series": {
            key: {side: list(values.items())[:MAX_STEPS] for side, values in sides.items()}
            | {"equal": sides["reference"] == sides["current"]}
            for key, sides in both.items()
        },
        "versions": record.get("versions", {}),
        "map": comparison.thumbnail() if draw else {},
    }
    return _finding(name, scenario, status, failures, comparison.figures(), **details)
