"""The `suite` check: each of a user's tests on each build, one task a pair."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...reports.blocks import Block, Listing, Paragraph, Table
from ...science.errors import ProbworksError
from ...suites import loading
from ...suites.judging import judge_entry, unused_record
from ...suites.record import ScoreRecord
from ..check import Experiment
from ..step import Job, Result, Sample, Step
from .filecheck import FileCheck


def _listing(path: Path) -> dict[str, list[str]]:
    """List a file's tests in another process, so that its code cannot disturb this one."""
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "listing.json")
        command = [sys.executable, "-P", "-m", loading.__name__, str(path), str(target)]
        done = subprocess.run(command, cwd=scratch, stdin=subprocess.DEVNULL, capture_output=True)
        if not target.exists():
            said = done.stderr.decode(errors="replace")[-2000:]
            raise ProbworksError(f"Python ended with {done.returncode} loading {path}.\n{said}")
        listing: dict[str, list[str]] = json.loads(target.read_text())
    if "error" in listing:
        raise ProbworksError(listing["error"])
    return listing


def judge_build(job: Job) -> Result:
    """Apply one test to one build's run."""
    params, run = job.params, job.one("run")
    found = loading.load_suite_file(Path(params["file"]), dict(params["frozen"]))
    if (name := params["test"]) not in found.tests:
        raise ProbworksError(f"{params['file']} made the test {name!r} at submission, but not now.")
    build = found.build(
        run.directory,
        params["outputs"],
        name=params["build"],
        timers={sample.name: sample.value for sample in run.samples if sample.unit == "s"},
        log=run.log,
        experiment=params["experiment"],
    )
    score = judge_entry(name, found.tests[name], build)
    samples = [] if score.value is None else [Sample(f"suite/{name}", score.value, unit="")]
    return Result(scores=[score, *map(unused_record, params["unused"])], samples=samples)


class SuiteCheck(FileCheck):
    """`suite: tests.py`, or the same under `file:` beside the `builds:` that take the tests."""

    def plan(self, experiment: Experiment) -> Sequence[Step]:
        listing = _listing(self.file)
        shared = {
            "file": str(self.file),
            "frozen": [[file, str(experiment.freeze(Path(file)))] for file in listing["code"]],
            "outputs": list(experiment.outputs),
            "experiment": experiment.name,
        }
        return [
            Step(
                f"{build}/suite/{test}",
                judge_build,
                {**shared, "build": build, "test": test, "unused": [] if n else listing["unused"]},
                needs={"run": [experiment.run(build)]},
                build=build,
                isolated=True,
            )
            for build in self.chosen_builds(experiment)
            for n, test in enumerate(listing["tests"])
        ]

    @staticmethod
    def section(score: ScoreRecord) -> Sequence[Block]:
        details = score.details
        keys = ("score", "norm_score", "weight", "observation", "prediction", "related_data")
        rows = [(key.replace("_", " "), details[key]) for key in keys if key in details]
        blocks: list[Block] = []
        if details.get("description"):
            blocks.append(Paragraph(details["description"]))
        if rows:
            blocks.append(Table("The score", ("Item", "Value"), rows))
        if details.get("traceback"):
            blocks.append(Listing(details["traceback"]))
        return blocks
