"""The `performance` check: is a build slower than its own history, or than the reference?"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple
from statistics import median
from typing import Any, Literal

from pydantic import Field

from ...reports.blocks import Block, Paragraph, Table
from ...reports.history_plots import limit_plot
from ...science.errors import ProbworksError
from ...science.settings import Text, unknown_name
from ...science.timing.judging import TOLERANCE, Expectation, Reading, Rule, chosen, culprit, judge
from ...science.timing.runs import indented, tree_order
from ...suites.record import Outcome, ScoreRecord
from ..check import Check, Experiment
from ..step import Done, Job, Result, Step

_MAX_ROWS = 200
_FACTOR, _UNCERTAINTY = 1.1, 2.0


def _measured(runs: Sequence[Done]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for run in runs:
        for sample in run.samples:
            if sample.unit == "s":
                found.setdefault(sample.name, []).append(sample.value)
    return found


def _machine(runs: Sequence[Done]) -> str:
    machines = sorted({run.machine for run in runs})
    if len(machines) > 1:
        raise ProbworksError(
            f"performance: the runs of one build were made on {' and '.join(machines)}. Give its "
            "`resources` a partition or constraint with one kind of node."
        )
    return machines[0]


def keep_timers(job: Job) -> Result:
    """Hold the reference's timers where a baseline can keep them."""
    runs = job.needs["runs"]
    machines = " and ".join(sorted({run.machine for run in runs}))
    return Result({"machine": machines, "timers": list(_measured(runs).items())})


def _score(
    job: Job, expected: Mapping[str, Expectation], against: str, *, doubtful: bool = False
) -> tuple[Outcome, str, list[Reading]]:
    """Judge the runs. With `doubtful`, being far faster than expected means another machine."""
    names = job.params["timers"]
    medians = {timer: median(values) for timer, values in _measured(job.needs["runs"]).items()}
    readings, obstacle = judge(medians, expected, Rule(*job.params["rule"]), names)
    if slow := sum(reading.too_slow for reading in readings):
        count = f"{slow} of {len(readings)} timers over their limit"
        return "fail", f"{culprit(readings)} against {against}; {count}", readings
    if obstacle:
        return "n/a", f"{obstacle}, against {against}", readings
    main = readings[0]
    if doubtful and -main.excess > main.limit - main.level:
        return "n/a", f"{main}: too fast for {against} to be of this machine", readings
    unmatched = 0 if names else len(medians.keys() ^ expected.keys())
    left = f" ({unmatched} more are new or gone)" if unmatched else ""
    count = f"{len(readings)} timer{'s' * (len(readings) != 1)} within limits against {against}"
    return "pass", f"{count}{left}: {main}", readings


def _result(
    outcome: Outcome, summary: str, readings: Sequence[Reading] = (), **details: Any
) -> Result:
    shown = sorted(readings, key=lambda reading: not reading.too_slow)[:_MAX_ROWS]
    main = culprit(readings) if outcome == "fail" else next(iter(readings), None)
    ratio = main.value / main.level if main and main.level else None
    details["timers"] = [astuple(reading) for reading in shown]
    return Result(scores=[ScoreRecord(outcome, summary, value=ratio, details=details)])


def against_history(job: Job) -> Result:
    machine, needed = _machine(job.needs["runs"]), job.params["min_history"]
    pasts = {past["machine"]: past for past in job.params["pasts"]}
    usable = [pasts[key] for key in (machine, "") if pasts.get(key, {}).get("timers")]
    if not usable:
        chosen(dict.fromkeys(_measured(job.needs["runs"]), 0.0), job.params["timers"])
        points = pasts.get(machine, {}).get("points", 0)
        others = ", ".join(key or "an unnamed machine" for key in pasts if key != machine)
        summary = f"too little history: {points} of {needed} earlier points on {machine}"
        return _result("n/a", summary + (f"; that on {others} is not used" if others else ""))
    past = usable[0]
    tracks = {each["timer"]: each for each in past["timers"]}
    expected = {timer: Expectation(*each["expected"]) for timer, each in tracks.items()}
    foreign = past["machine"] != machine
    against = f"{past['points']} earlier points" + " imported from an unnamed machine" * foreign
    outcome, summary, readings = _score(job, expected, against, doubtful=foreign)
    drawn = readings[:1] + ([culprit(readings)] if outcome == "fail" else [])
    charts = [
        {"revisions": past["revisions"], **tracks[reading.timer], **asdict(reading)}
        for reading in dict.fromkeys(drawn[::-1])
        if "past" in tracks[reading.timer]
    ]
    return _result(outcome, summary, readings, charts=charts, left_out=past["left_out"])


def against_reference(job: Job) -> Result:
    from ...science.timing.expectation import expect_like

    kept, machine = job.one("reference").value, _machine(job.needs["runs"])
    against = job.params["reference"]
    if kept["machine"] != machine:
        against += f", which ran on {kept['machine']} and not on {machine}"
        if not job.params["across_machines"]:
            return _result("n/a", f"not held against {against}; see `across_machines`")
    expected = {timer: expect_like(values) for timer, values in kept["timers"]}
    return _result(*_score(job, expected, against))


class PerformanceCheck(Check):
    """Holds each build against its own history, or against the reference or its baseline."""

    against: Literal["history", "baseline", "reference"] = "history"
    timers: list[Text] = Field(default_factory=list)
    builds: list[Text] | None = Field(None, min_length=1)
    runs: int = Field(1, ge=1, le=1000)
    rule: Literal["noise", "fixed"] = "noise"
    tolerance: float = Field(TOLERANCE, ge=0)
    factor: float = Field(_FACTOR, gt=0)
    uncertainty: float = Field(_UNCERTAINTY, ge=0)
    min_history: int = Field(5, ge=1, le=50)
    branch: Text | None = None
    accept: Text | None = Field(None, min_length=1)
    across_machines: bool = False

    def _builds(self, experiment: Experiment) -> Sequence[str]:
        own = self.against == "history"
        possible = experiment.builds if own and not experiment.baseline else experiment.judged
        for build in self.builds or ():
            if build not in possible:
                raise ProbworksError(f"performance: {unknown_name('build', build, possible)}")
        if not own and experiment.reference is None:
            raise ProbworksError(f"performance: `against: {self.against}` needs a `reference:`.")
        if self.rule == "noise" and (self.factor, self.uncertainty) != (_FACTOR, _UNCERTAINTY):
            raise ProbworksError("performance: `factor` and `uncertainty` go with `rule: fixed`.")
        if own and self.rule == "noise" and self.min_history < 3:
            raise ProbworksError("performance: noise cannot be told from fewer than 3 points.")
        return self.builds or possible

    def plan(self, experiment: Experiment) -> Sequence[Step]:
        from .performance_history import pasts_of

        def runs(build: str) -> list[Step]:
            return [experiment.run(build, member) for member in range(self.runs)]

        kept = []
        if name := experiment.reference:
            kept = [Step(f"{name}/timers", keep_timers, {}, {"runs": runs(name)}, name, keep=True)]
        rule = [self.rule, self.tolerance, self.factor, self.uncertainty]
        steps = []
        for build in self._builds(experiment):
            params: dict[str, Any] = {"rule": rule, "timers": self.timers}
            needs = {"runs": runs(build)}
            if self.against == "history":
                function = against_history
                params["pasts"] = pasts_of(self, experiment, build)
                params["min_history"] = self.min_history
                if build == name:
                    needs["reference"] = kept  # so that a baseline saved from it has the timers
            else:
                function, needs["reference"] = against_reference, kept
                params["reference"] = (
                    f"baseline {experiment.baseline}" if experiment.baseline else name
                )
                params["across_machines"] = self.across_machines
            steps.append(Step(f"{build}/performance", function, params, needs, build))
        return steps

    @staticmethod
    def section(score: ScoreRecord) -> Sequence[Block]:
        readings = {row[0]: Reading(*row) for row in score.details.get("timers", ())}
        order = tree_order(readings)
        rows: list[Sequence[str | float | None]] = []
        for name, r in zip(indented(order, "· "), map(readings.__getitem__, order), strict=True):
            change = f"{r.excess / r.level:+.1%}" if r.level else None
            rows.append((name, r.value, r.level, change, r.limit, "too slow" * r.too_slow))
        header = ("Timer", "Seconds", "Expected", "Change", "Limit", "Verdict")
        blocks: list[Block] = [Table("The timer tree", header, rows)] if rows else []
        blocks += map(limit_plot, score.details.get("charts", ()))
        if count := score.details.get("left_out"):
            blocks.append(
                Paragraph(f"Left out of the history: {count} campaign(s) that were too slow.")
            )
        if score.outcome == "fail" and "charts" in score.details:
            blocks.append(
                Paragraph("If the new speed is intended, give its revision as `accept:`.")
            )
        return blocks
