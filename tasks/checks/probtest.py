"""The `probtest` check: probtest's rule, with its files written to and read from fixed paths."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from ...reports.blocks import Block, Paragraph, Table
from ...science.ensemble.configuration import for_member
from ...science.errors import NoVerdictError, ProbworksError
from ...science.files import replacing
from ...science.settings import RelativePath, Text
from ...suites.record import ScoreRecord
from ..check import Check, Experiment
from ..step import Job, Result, Step
from .ensemble import EnsembleCheck, stats_step, tolerance_step
from .ensemble_steps import STATS, TOLERANCE


def _copy(source: Path, target: Path) -> None:
    try:
        with replacing(target) as scratch:
            shutil.copyfile(source, scratch)
    except OSError as error:
        raise ProbworksError(f"Cannot write {target}: {error.strerror}.") from None


def publish(job: Job) -> Result:
    """Put the stats and the tolerances where probtest would write them."""
    params, tolerance = job.params, job.one("tolerance")
    for member, done in zip(params["members"], job.needs["stats"], strict=True):
        _copy(done.directory / STATS, Path(for_member(params["stats"], member, params["type"])))
    for path in params["also"]:
        _copy(job.needs["stats"][0].directory / STATS, Path(path))
    if not tolerance.value["obstacle"]:  # stored tolerances are not replaced by useless ones
        _copy(tolerance.directory / TOLERANCE, Path(params["tolerance"]))
    return Result()


def score_files(job: Job) -> Result:
    """Do what `check` does. A file is a stored one, or the result of the step of its role."""
    from ...science.ensemble.check import check_stats
    from ...science.ensemble.tables import read_stats, read_tolerances

    params = job.params
    if obstacle := params["obstacle"] or job.one("ensemble").value["obstacle"]:
        raise NoVerdictError(obstacle)

    def file(role: str, name: str) -> Path:
        return job.one(role).directory / name if role in job.needs else Path(params[role])

    result = check_stats(
        read_stats(file("reference", STATS)),
        read_stats(file("current", STATS)),
        read_tolerances(file("tolerance", TOLERANCE)),
        factor=params["factor"],
    )
    score = ScoreRecord(
        "pass" if result.passed else "fail",
        "; ".join([f"{params['title']}: {result.summary}", *result.warnings]),
        name=params["name"],
        value=result.worst.ratio if result.worst and not result.gaps else None,
        details={"rule": "probtest", "factor": params["factor"], "comparison": result.details()},
    )
    return Result(scores=[score])


def _lacking(role: str, path: Path, *, unperturbed: Path) -> str:
    advice = f"; to start from this run, copy {unperturbed} there" if role == "reference" else ""
    return f"stats and tolerances are written, but there is no {role} file {path} to check{advice}"


class ProbtestCheck(Check):
    """Builds are judged as by the ensemble check with `rule: probtest`, and so are the files."""

    factor: float = Field(5.0, gt=0)
    minimum_tolerance: float = Field(0.0, ge=0)
    member_type: Text = ""
    held_out: list[PositiveInt] = Field(default_factory=list)
    """Members that are run and reduced, but do not count for the tolerances."""
    write_stats: RelativePath
    """Where each run's stats go; with `{member_id}`."""
    write_unperturbed: list[RelativePath] = Field(default_factory=list)
    """Further places for the stats of the unperturbed run."""
    write_tolerance: RelativePath
    reference: RelativePath | None = None
    """Stored stats, against which the unperturbed run is held."""
    current: RelativePath | None = None
    """A member's stats, or stats made elsewhere, to be held against the reference."""
    tolerance: RelativePath | None = None
    """Stored tolerances for those two checks, instead of the ensemble's."""

    def _builds(self, experiment: Experiment, after: Step) -> list[Step]:
        """Judge the builds. They may share the reference's output folder, so they run in turn."""
        shared = self.model_dump(include={"factor", "minimum_tolerance"})
        rule = EnsembleCheck(rule="probtest", projections=False, **shared)
        steps = []
        for step in rule.plan(experiment) if experiment.judged else ():
            run = replace(experiment.run(step.build), needs={"after": [after]})
            steps.append(replace(step, needs={"run": [run], **step.needs}))
            after = step.needs["stats"][0]
        return steps

    def _files(self, experiment: Experiment, stats: dict[int, Step], ensemble: Step) -> list[Step]:
        """Hold the unperturbed run against `reference`, and `current` against either."""
        own = {
            Path(for_member(str(self.write_stats), n, self.member_type)): stats[n] for n in stats
        }
        pairs: list[tuple[str, Path | None]] = [("run", None)] if self.reference else []
        if self.current:
            pairs.append(("file", self.current))
        steps = []
        for name, current in pairs:
            needs = {"ensemble": [ensemble]}
            this_run = "the unperturbed run"
            title = f"{current or this_run} against {self.reference or this_run}"
            params: dict[str, Any] = {"factor": self.factor, "title": title, "obstacle": ""}
            params["name"] = current.name if current else ""
            for role, path, fresh in (
                ("reference", self.reference, stats[0]),
                ("current", current, stats[0]),
                ("tolerance", self.tolerance, ensemble),
            ):
                if path is None or path in own:
                    needs[role] = [own[path] if path else fresh]
                elif path.is_file():
                    params[role] = str(experiment.freeze(path))
                else:
                    params["obstacle"] = _lacking(role, path, unperturbed=next(iter(own)))
            build = stats[0].build
            steps.append(Step(f"{build}/check-{name}", score_files, params, needs, build=build))
        return steps

    def plan(self, experiment: Experiment) -> Sequence[Step]:
        if "{member_id}" not in str(self.write_stats):
            raise ProbworksError(f"The stats file name {self.write_stats} needs {{member_id}}.")
        ensemble = tolerance_step(experiment, projections=False, minimum=self.minimum_tolerance)
        members = [0, *experiment.member_ids, *self.held_out]
        build = ensemble.needs["reference"][0].build
        stats = {n: stats_step(experiment, build, n, projections=False) for n in members}
        params = {
            "members": list(stats),
            "type": self.member_type,
            "stats": str(self.write_stats),
            "also": list(map(str, self.write_unperturbed)),
            "tolerance": str(self.write_tolerance),
        }
        needs = {"stats": list(stats.values()), "tolerance": [ensemble]}
        published = Step("publish", publish, params, needs)
        steps = [*self._builds(experiment, stats[0]), *self._files(experiment, stats, ensemble)]
        return [replace(step, needs={**step.needs, "published": [published]}) for step in steps]

    @staticmethod
    def section(score: ScoreRecord) -> Sequence[Block]:
        if "comparison" not in score.details:
            return EnsembleCheck.section(score)
        found = score.details["comparison"]
        rows = [
            (
                row["variable"],
                row["file_id"],
                row["ratio"],
                ", ".join(map(str, row["failing_steps"])),
            )
            for row in found["variables"]
        ]
        header = ("Variable", "File", "Largest share of what is allowed", "Failing steps")
        caption = f"probtest's rule, with the factor {score.details['factor']:g}"
        return [*map(Paragraph, found["gaps"]), Table(caption, header, rows)]
