"""The `golden` check: what each build wrote, against pinned reference files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from ...db.home import cache
from ...reports import parity
from ...reports.blocks import Block
from ...science.errors import ProbworksError
from ...science.parity.settings import Names, ParityFile, Scenario
from ...science.settings import RelativePath
from ...suites.record import ScoreRecord
from ..check import Experiment
from ..step import Job, Result, Sample, Step
from .filecheck import FileCheck


def hold_against_golden(job: Job) -> Result:
    from ...science.parity.pins import References
    from ...science.parity.running import Run
    from ...science.parity.scenarios import judge_run

    params, run = job.params, job.one("run")
    finding = judge_run(
        params["name"],
        Scenario.model_validate_json(params["scenario"]),
        References(Path(params["root"]), dict(params["hashes"])),
        Run(run.directory, run.log),
        draw=True,
    )
    followed = [] if finding.value is None else [finding.value]
    samples = [Sample(f"golden/{finding.name}", value, unit="") for value in followed]
    return Result(scores=[ScoreRecord(**vars(finding))], samples=samples)


class GoldenCheck(FileCheck):
    """`golden: parity.yaml`, or the same under `file:` beside further options.

    Each build's own run is judged; the parity file's `command` and `function` are not run.
    """

    scenarios: Names | None = Field(None, min_length=1)
    """By default the one named like the experiment, or else all but the controls."""
    folder: RelativePath | None = None
    """A local copy of the goldens, instead of their source."""

    def _chosen(self, settings: ParityFile, experiment: str) -> dict[str, Scenario]:
        if self.scenarios or experiment in settings.scenarios:
            return settings.chosen(self.scenarios or [experiment])
        chosen = {name: s for name, s in settings.scenarios.items() if s.expect != "fails"}
        if max(Counter(s.output for s in chosen.values()).values(), default=0) != 1:
            raise ProbworksError(
                f"golden: which scenario of {self.file} does the experiment {experiment!r} run? "
                f"Name it under `scenarios:`, of {', '.join(settings.scenarios)}."
            )
        return chosen

    def plan(self, experiment: Experiment) -> Sequence[Step]:
        from ...science.parity.pins import lock_path
        from ...science.parity.project import Project
        from ...science.parity.scenarios import check_provenance

        project, steps = Project.open(self.file, cache(), self.folder), []
        for file in (self.file, lock_path(self.file)):
            experiment.freeze(file)
        for name, scenario in self._chosen(project.settings, experiment.name).items():
            references = project.references(name)  # now, as compute nodes may have no network
            if broken := check_provenance(name, scenario, references):
                raise ProbworksError(f"golden: scenario {name}: {broken.summary}")
            params = {
                "name": name,
                "scenario": scenario.model_dump_json(exclude={"env"}),
                "root": str(references.root),
                "hashes": [*map(list, references.hashes.items())],
            }
            steps += [
                Step(
                    f"{build}/golden/{name}",
                    hold_against_golden,
                    params,
                    needs={"run": [experiment.run(build)]},
                    build=build,
                )
                for build in self.chosen_builds(experiment)
            ]
        return steps

    @staticmethod
    def section(score: ScoreRecord) -> Sequence[Block]:
        return parity.section(score.details)
