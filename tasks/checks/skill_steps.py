"""The tasks of the `skill` check: score a chunk of starts, add the chunks up, and judge."""

import glob
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...science.errors import ProbworksError
from ...science.fields.reader import field_format
from ...science.settings import validate
from ...science.verification.config import Source, Verification
from ...science.verification.field import LEAD, Field
from ...science.verification.judging import Finding, cell_name
from ...science.verification.results import attributes, read_state, write_result, write_state
from ...science.verification.running import baseline_evaluation, share_of, verdicts
from ...science.verification.state import State, add_states
from ...science.verification.times import HOUR
from ...suites.record import ScoreRecord
from ..step import Done, Job, Result, Sample

STATE, SCORES = "state.nc", "scores.nc"
MAX_SAMPLES = 2000
"""Values of a build in the history. Beyond it, each score is filed as its mean for each lead."""
_ROWS, _CURVES = 40, 6


def _config(job: Job) -> Verification:
    """The settings, with the forecast's path unset or relative until `_in_run` completes it."""
    given = json.loads(job.params["settings"])
    own = given["forecast"]
    config = validate(Verification, given | {"forecast": "."}, source="skill", folder=Path())
    return config.model_copy(update={"forecast": own})


def _in_run(given: Source, run: Done) -> Any:
    if isinstance(given, list):
        return [_in_run(entry, run) for entry in given]
    if "path" in given:
        return given | {"path": f"{glob.escape(str(run.directory))}/{given['path']}"}
    # A Zarr store is listed file by file.
    kind, found = cache(lambda name: field_format(run.directory / name)), {}
    for name in map(Path, run.value["outputs"]):
        found[next(filter(kind, [*name.parents[-2::-1], name]), None)] = True
    if not (paths := [run.directory / name for name in found if name]):
        raise ProbworksError("skill: name the `forecast` that a run writes, or list `outputs`.")
    return given | {"path": paths}


def score_chunk(job: Job) -> Result:
    """Write the sums of one share of the starts: the forecast's, or else its baseline's."""
    config = _config(job)
    forecast = _in_run(config.forecast, job.one("run")) if "run" in job.needs else config.forecast
    evaluation = config.evaluation(forecast, config.aggregation)
    if config.baseline:
        evaluation = baseline_evaluation(config, config.baseline, config.aggregation, evaluation)
    share = share_of(evaluation, *job.params["share"])
    if share.start == share.stop:
        return Result({"empty": True})
    write_state(job.directory / STATE, evaluation.state(by_start=True, starts=share))
    return Result(files=[Path(STATE)])


def _samples(state: State) -> Iterator[Sample]:
    values, attrs = state.values(), attributes(state)
    few = sum(field.values.size for field in values.values()) <= MAX_SAMPLES
    for name, field in values.items():
        if not few:
            field = field.reduce(np.mean, *(dim for dim in field.dims if dim != LEAD))
        for at in np.flatnonzero(np.isfinite(field.values)):
            place = cell_name(field, int(at)).replace("/", "-").replace(", ", "/")
            path = "/".join(filter(None, ("skill", name, "" if few else "mean", place)))
            yield Sample(path, float(field.values.flat[at]), attrs[name].get("units", "1"))


def add_chunks(job: Job) -> Result:
    """Write the build's state and result files, and put its scores into the history."""
    config = _config(job)
    metrics, chunks = config.made_metrics(), job.needs["chunks"]
    state = add_states(read_state(c.directory / STATE, metrics) for c in chunks if not c.value)
    write_state(job.directory / STATE, state)
    about = {"name": job.params["label"], "configuration": job.params["settings"]}
    write_result(job.directory / SCORES, state, about=about)
    samples = [] if config.baseline else list(_samples(state))
    return Result({"terms": job.params["terms"]}, [Path(STATE), Path(SCORES)], samples=samples)


def _numbers(values: Any) -> Any:
    return [value if np.isfinite(value) else None for value in values.tolist()]


def _details(cells: dict[str, Field]) -> dict[str, Any]:
    """The cells that matter most, as rows and as curves against lead time."""
    score = cells["score"]
    order = np.arange(score.values.size)
    if "excess" in cells:
        with np.errstate(all="ignore"):
            size = cells["excess"].values / np.abs(cells["reference"].values)
        order = np.lexsort(
            (-np.nan_to_num(size, nan=-np.inf).ravel(), ~cells["failed"].values.ravel())
        )
    shown = order[:_ROWS]
    columns = {name: _numbers(field.values.ravel()[shown] * 1.0) for name, field in cells.items()}
    found = {"cells": [cell_name(score, at) for at in shown], "size": order.size, **columns}
    if score.sizes.get(LEAD, 0) > 1:
        rest = score.take(LEAD, 0)
        place = rest.like(np.arange(rest.values.size).reshape(rest.values.shape))
        chosen = list(dict.fromkeys(place.spread_over(score.sizes).ravel()[order[:5000]]))[:_CURVES]
        lines = {
            n: f.laid_out([*rest.dims, LEAD]).reshape(rest.values.size, -1)
            for n, f in cells.items()
        }
        found["hours"] = (score.labels(LEAD) / HOUR).tolist()
        found["curves"] = [
            {"label": cell_name(rest, at), **{n: _numbers(v[at] * 1.0) for n, v in lines.items()}}
            for at in chosen
        ]
    return found


def judge_build(job: Job) -> Result:
    """Give a score for each `{metric}.{variable}`. Without a reference they are only recorded."""
    config, own = _config(job), job.one("own")
    metrics, findings = config.made_metrics(), dict[str, Finding]()
    state = read_state(own.directory / STATE, metrics)
    values, attrs = state.values(), attributes(state)
    about = {key: attrs[""][key] for key in ("period", "start_count", "grid", "truth")}
    about["file"] = str(own.directory / SCORES)
    if "reference" in job.needs:
        reference = job.one("reference")
        if reference.value["terms"] != own.value["terms"]:
            raise ProbworksError(
                "The baseline has another truth, climatology or aggregation; save it anew."
            )
        findings = verdicts(config, state, read_state(reference.directory / STATE, metrics))
        method, alpha, _ = config.method()
        about |= {"method": method.name, "alpha": alpha, "margin": config.margin or 0.0}
        about["absolute_margins"] = config.absolute_margins
    records = []
    for name in values | findings:
        finding: Any = findings.get(name) or Finding("n/a", "recorded, not judged")
        cells = dict(finding.cells) or ({"score": values[name]} if name in values else {})
        details = about | {"name": name, "units": attrs.get(name, {}).get("units", "")}
        details |= _details(cells) if cells else {}
        mean = float(np.mean(values[name].values)) if name in values else np.nan
        value = mean if np.isfinite(mean) else None
        records.append(ScoreRecord(finding.outcome, finding.summary, name, value, details))
    return Result(scores=records)
