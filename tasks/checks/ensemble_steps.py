"""The steps of the `ensemble` check. Planning imports this file, so NumPy waits inside them."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from ...science.errors import ProbworksError
from ...suites.record import Outcome, ScoreRecord
from ..step import Job, Result, Sample

if TYPE_CHECKING:
    from ...science.verdict.calibrated import Calibration
    from ...science.verdict.distances import Reference

STATS, LAYOUT = "stats.csv", "layout.json"
TOLERANCE, CALIBRATION = "tolerance.csv", "calibration.npz"
LISTED = 500


def write_stats(job: Job) -> Result:
    from ...science.fields.summary import summarise
    from ...science.verdict.layout import Layout

    params = job.params
    summary = summarise(
        job.one("run").directory, params["outputs"], projections=params["projections"]
    )
    summary.write(job.directory / STATS)
    layout = Layout(summary.variables, summary.times, summary.axes, summary.skipped)
    layout.write(job.directory / LAYOUT)
    return Result({"projections": params["projections"]}, sorted(job.directory.iterdir()))


def write_tolerance(job: Job) -> Result:
    from ...science.ensemble.tables import write_table
    from ...science.ensemble.tolerance import derive_tolerances
    from ...science.verdict.calibrated import calibrate
    from ...science.verdict.distances import Reference
    from ...science.verdict.layout import Layout
    from ...science.verdict.members import unfit_member
    from ...science.verdict.stored import read_run

    params, base, members = job.params, job.one("reference"), job.needs["members"]
    numbered = zip(params["members"], members, strict=True)
    folders = {f"member-{n}": done.directory for n, done in numbered}
    layout = Layout.read(base.directory / LAYOUT)
    moving: set[tuple[str, str]] = set()
    for name, folder in folders.items():
        other = Layout.read(folder / LAYOUT)
        if shifted := layout.other_times(other):
            raise unfit_member(name, shifted[0])
        moving.update(layout.other_cells(other))

    projections = all(done.value["projections"] for done in (base, *members))
    reference = Reference(read_run(base.directory / STATS, projections=projections))
    calibration = calibrate(
        reference,
        {
            name: partial(read_run, folder / STATS, projections=projections)
            for name, folder in folders.items()
        },
        amplitude=params["amplitude"],
        alpha=params["alpha"],
        storage=layout.storage(),
    )
    calibration.save(job.directory / CALIBRATION)
    stats = (read_run(folder / STATS, projections=False).stats for folder in folders.values())
    spread = derive_tolerances(reference.run.stats, stats, minimum=params["minimum"])
    write_table(job.directory / TOLERANCE, spread.tolerances)
    value = {
        "projections": projections,
        "moving": sorted(moving),
        "obstacle": calibration.diagnosis.obstacle,
    }
    return Result(value, [job.directory / TOLERANCE, job.directory / CALIBRATION])


def _about_the_ensemble(job: Job, calibration: "Calibration") -> dict[str, Any]:
    from ...science.verdict.layout import Layout

    skipped = Layout.read(job.one("reference").directory / LAYOUT).skipped
    return {
        "rule": job.params["rule"],
        **calibration.record(),
        "visible": calibration.diagnosis.visible[:LISTED],
        "not_compared": skipped[:LISTED],
    }


def score_ensemble(job: Job) -> Result:
    """Say whether the ensemble could judge a build."""
    from ...science.verdict.calibrated import Calibration

    calibration = Calibration.load(job.one("tolerance").directory / CALIBRATION)
    diagnosis = calibration.diagnosis
    fault = diagnosis.obstacle or diagnosis.shortage() * (job.params["rule"] == "calibrated")
    found = [finding["message"] for finding in diagnosis.findings] or ["no fault found"]
    sound = f"no build was judged; the ensemble of {diagnosis.members:,} members is usable"
    summary = fault or "; ".join([sound, *found])
    details = _about_the_ensemble(job, calibration)
    return Result(scores=[ScoreRecord("error" if fault else "pass", summary, details=details)])


def _map(job: Job, reference: "Reference", first: Mapping[str, Any]) -> dict[str, Any]:
    from ...science.fields.slices import read_slice
    from ...science.verdict.evidence import difference_map

    if not job.needs.get("runs"):
        return {"absent": "a baseline keeps the reference's statistics, not its fields"}
    variable = (first["file_id"], first["variable"])
    level = [row[2] for row in reference.rows if row[:2] == variable].index(first["level"])
    try:
        ours, theirs = (
            read_slice(done.directory, job.params["outputs"], *variable, level, first["step"])
            for done in job.needs["runs"]
        )
    except (ProbworksError, OSError):  # a text table has no map; the verdict stands without one
        return {}
    if ours.values.shape != theirs.values.shape or ours.values.size < 2:
        return {"absent": "the runs have no grid in common"}
    return difference_map(theirs.values - ours.values, ours.lat, ours.lon)


def score_build(job: Job) -> Result:
    """Apply both rules to one build; the chosen one gives the score."""
    from ...science.ensemble.check import check_stats
    from ...science.ensemble.coverage import some
    from ...science.ensemble.tables import read_tolerances
    from ...science.verdict.calibrated import Calibration
    from ...science.verdict.distances import Reference
    from ...science.verdict.evidence import curves
    from ...science.verdict.judgement import judge
    from ...science.verdict.layout import Layout
    from ...science.verdict.stored import read_run

    params, tolerance = job.params, job.one("tolerance")
    folders = [job.one(need).directory for need in ("reference", "stats")]
    projections = tolerance.value["projections"] and job.one("stats").value["projections"]
    base, run = (read_run(folder / STATS, projections=projections) for folder in folders)
    layout, other = (Layout.read(folder / LAYOUT) for folder in folders)
    gaps = layout.gaps(other, [tuple(variable) for variable in tolerance.value["moving"]])
    reference, calibration = Reference(base), Calibration.load(tolerance.directory / CALIBRATION)

    calibrated = judge(reference, calibration, run, gaps)
    tolerances = read_tolerances(tolerance.directory / TOLERANCE)
    probtest = check_stats(base.stats, run.stats, tolerances, factor=params["factor"])
    outcome: Outcome = "pass" if probtest.passed and not gaps else "fail"
    summary = "; ".join([probtest.summary] * (not (gaps and probtest.passed)) + gaps)
    diagnosis = calibration.diagnosis
    unreached = not diagnosis.members and not gaps and not probtest.gaps
    if diagnosis.obstacle and (outcome == "pass" or unreached):
        outcome, summary = "error", diagnosis.obstacle
    first = probtest.first and {**asdict(probtest.first), "level": probtest.first.height}
    rules: dict[str, dict[str, Any]] = {
        "calibrated": calibrated.record(),
        "probtest": {
            "outcome": outcome,
            "summary": summary,
            "ratio": probtest.worst and probtest.worst.ratio,
            "first": first,
            "factor": params["factor"],
        },
    }

    chosen = rules[params["rule"]]
    details = _about_the_ensemble(job, calibration) | {"rules": rules}
    details["curves"] = curves(reference, calibration, calibrated)
    if chosen["outcome"] == "fail" and chosen["first"]:
        details["map"] = _map(job, reference, chosen["first"])
    parts = [chosen["summary"]]
    if chosen["outcome"] == "pass":
        left_out = [
            entry["variable"] or entry["file_id"]
            for entry in layout.skipped
            if entry["reason"] != "a coordinate"
        ]
        parts += [f"not compared: {some(left_out)}"] * bool(left_out)
        parts += layout.other_units(other)[:3]
        if params["rule"] == "probtest":
            parts += probtest.warnings
            parts += ["the calibrated rule would fail it"] * (calibrated.outcome == "fail")
    complete = not calibrated.gaps and chosen["outcome"] != "error"
    ratio = chosen["ratio"] if complete else None
    samples = [] if ratio is None else [Sample("ensemble/ratio", ratio, unit="")]
    score = ScoreRecord(chosen["outcome"], "; ".join(parts), value=ratio, details=details)
    return Result(scores=[score], samples=samples)
