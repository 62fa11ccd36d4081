"""Carrying out a verification file: scoring, inference, the verdict and the files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import ProbworksError
from .config import Averaging, Source, Verification, VerifyFile
from .engine import Evaluation, Progress
from .field import Field
from .inference import estimates
from .judging import Finding, judge
from .results import read_state, write_result, write_state
from .state import State, add_states


@dataclass(frozen=True)
class Outcome:
    """What came of one aggregation."""

    name: str
    state: State
    files: Sequence[Path]
    inference: Mapping[str, Field] = field(default_factory=dict)
    findings: Mapping[str, Finding] = field(default_factory=dict)


def share_of(evaluation: Evaluation, number: int, of: int) -> slice:
    """The starts of share `number`, counted from 1. With few starts, some shares are empty."""
    size = evaluation.starts.size
    return slice(size * (number - 1) // of, size * number // of)


def baseline_evaluation(
    config: Verification, baseline: Source, averaging: Averaging, forecast: Evaluation
) -> Evaluation:
    """A baseline with times of its own is judged on those, so that a short forecast shows."""
    own = isinstance(baseline, dict) and baseline["kind"] == "forecast"
    own = own and "latency" not in baseline and config.judged
    return config.evaluation(baseline, averaging, None if own else forecast)


def verdicts(config: Verification, state: State, reference: State) -> dict[str, Finding]:
    method, alpha, _ = config.method()
    margins = {"margin": config.margin or 0.0, "absolute_margins": config.absolute_margins}
    return judge(state, reference, method, alpha=alpha, **margins)  # type: ignore[arg-type]


def _named(path: Path | None, name: str) -> Path | None:
    return path.with_stem(f"{path.stem}_{name}") if path and name else path


def _require_writable(outputs: Sequence[Path], read: Sequence[Path | None]) -> None:
    inputs = {path.resolve() for path in read if path}
    for path in outputs:
        if inputs & {path.resolve(), *path.resolve().parents}:
            raise ProbworksError(f"{path} is an input, and would be overwritten.")
        if path.is_dir() and path.suffix != ".zarr":
            raise ProbworksError(f"{path} is a folder; name a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ProbworksError("The result, the state and the statistics each need their own file.")


def _share(path: Path, evaluation: Evaluation, terms: Mapping[str, str]) -> State:
    """Read a state, unless it was left by another job."""
    state = read_state(path, evaluation.metrics)
    for key, text in terms.items():
        if state.about.get(key) != text:
            raise ProbworksError(f"{path} was scored with another `{key}`; score that share anew.")
    if state.units.keys() != {subject.name for subject in evaluation.subjects}:
        raise ProbworksError(f"{path} was scored with other `variables`; score that share anew.")
    return state


def _run(
    config: VerifyFile,
    name: str,
    share: tuple[int, int] | None,
    states: Sequence[Path],
    progress: Progress | None,
) -> Outcome:
    averaging = config.aggregations.get(name, config.aggregation)
    evaluations = [evaluation := config.evaluation(config.forecast, averaging)]
    tested = bool(config.baseline or config.inference) and not share
    if config.baseline and tested:
        evaluations.append(baseline_evaluation(config, config.baseline, averaging, evaluation))
    method, alpha, null_value = config.method()
    if tested:
        method.require(evaluations[-1].starts)
    result, state_file, points = (
        _named(path, name) for path in (config.output, config.state, config.statistics)
    )
    result, points = (None, None) if share else (result, points)
    files = [path for path in (result, state_file, points) if path]
    _require_writable(files, [config.static, *(p for each in evaluations for p in each.paths)])

    by_start = True if config.baseline or config.inference else None
    terms = {"aggregation": averaging.model_dump_json(), "levels": str(config.levels or "all")}
    if states:
        own = [path for path in states if not name or path.stem.endswith(f"_{name}")]
        terms |= {"forecast": evaluation.forecast.name, "truth": evaluation.truth.name}
        state = add_states(_share(path, evaluation, terms) for path in own)
        state.require_whole(evaluation.starts, evaluation.leads)
    else:
        starts = share_of(evaluation, *share) if share else slice(None)
        state = evaluation.state(by_start=by_start, starts=starts, progress=progress)
        state = replace(state, about={**state.about, **terms})
    others = [other.state(by_start=True, progress=progress) for other in evaluations[1:]]
    findings = verdicts(config, state, *others) if others and config.judged else {}
    groups = {"baseline": others[0].values()} if others else {}
    about = {"baseline": others[0].about["forecast"]} if others else {}
    about |= {"name": config.name} if config.name else {}
    if tested and all(finding.cells for finding in findings.values()):
        groups["inference"] = estimates(state, method, *others, alpha=alpha, null_value=null_value)
        about["inference"] = f"{method.name}, alpha {alpha:g}, null value {null_value:g}"
    if result:
        write_result(result, state, groups, about | {"configuration": config.model_dump_json()})
    if state_file:
        write_state(state_file, state)
    if points:
        from .unreduced import write_statistics

        write_statistics(points, evaluation, progress)
    return Outcome(name, state, files, groups.get("inference", {}), findings)


def run(
    config: VerifyFile,
    *,
    share: tuple[int, int] | None = None,
    states: Sequence[Path] = (),
    progress: Progress | None = None,
) -> list[Outcome]:
    """Score everything, or one `share` of the starts into a state, or add up such `states`."""
    if share and not config.state:
        raise ProbworksError("A share of the work needs --state, the file that it goes to.")
    return [_run(config, name, share, states, progress) for name in config.aggregations or [""]]
