"""The `skill` check: is a build's forecast significantly worse than the reference's?"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ...reports.blocks import Block
from ...reports.skill import skill_section
from ...science.errors import ProbworksError
from ...science.settings import Text, unknown_name
from ...science.verification.catalogue import is_users
from ...science.verification.config import Source, Verification, source
from ...science.verification.times import instant, series
from ...suites.record import ScoreRecord
from ..check import Check, Experiment
from ..step import Step
from . import skill_steps


def _frozen(value: Any, experiment: Experiment) -> Any:
    """Point every `file.py:function` at the campaign's own copy of the file."""
    if isinstance(value, dict):
        return {key: _frozen(item, experiment) for key, item in value.items()}
    if isinstance(value, list):
        return [_frozen(item, experiment) for item in value]
    if isinstance(value, str) and is_users(value):
        file, _, function = value.rpartition(":")
        return f"{experiment.freeze(Path(file))}:{function}"
    return value


class SkillCheck(Check, Verification):
    forecast: Annotated[Source, source("forecast", in_run=True)] = Field({}, validate_default=True)
    """In each run's directory; by default the experiment's `outputs`."""
    forecasts: dict[Text, Annotated[Source, source("forecast")]] = Field({})
    """By build: forecasts that exist already, so that the build need not run."""
    chunks: Annotated[int, Field(ge=1, le=2000, strict=True)] = 4
    """The tasks among which each build's starts are shared."""

    def _try_out(self, experiment: Experiment) -> None:
        """Refuse now what would fail only after the model has run."""
        for build in self.forecasts.keys() - set(experiment.builds):
            raise ProbworksError(f"skill: {unknown_name('build', build, experiment.builds)}")
        against = self.baseline or (experiment.reference and experiment.judged)
        if against and not self.judged:
            raise ProbworksError(
                "skill: state the `margin` by which a build may be worse, such as 0.01 for 1%."
            )
        if self.judged and not against:
            raise ProbworksError(
                "skill: a margin needs a `reference` build and one to judge, or a `baseline` "
                "forecast. Without a margin, scores are only recorded."
            )
        metrics = self.made_metrics()
        if against and all(metric.best is None for metric in metrics.values()):
            raise ProbworksError("skill: no metric has a better and a worse; add one such as rmse.")
        self.made_aggregation(self.aggregation)
        for given in filter(None, (self.truth, self.climatology, self.baseline)):
            self.loader(given)
        if against and self.init_times is not None:
            self.method()[0].require(series(self.init_times, instant))

    def plan(self, experiment: Experiment) -> Sequence[Step]:
        self._try_out(experiment)
        stated = self.model_dump(include=set(Verification.model_fields) - {"forecast"})
        frozen = _frozen(stated, experiment)
        isolated = frozen != stated
        # What must be alike for two sets of sums to be compared, wherever the campaign lies.
        alike = {k: stated[k] for k in ("truth", "climatology", "static", "aggregation")}
        terms = json.dumps(alike, default=str).replace(json.dumps(str(experiment.folder))[1:-1], "")

        def sums(label: str, build: str, given: Source, *, like: Source | None = None) -> Step:
            """The step that adds up a forecast's chunks."""
            own = _frozen({"forecast": given, "baseline": like}, experiment)
            params = {"settings": json.dumps(frozen | own, default=str), "terms": terms}
            params["label"] = "baseline" if like else build
            runs = build not in self.forecasts
            needs = {"run": [experiment.run(build)]} if runs else {}
            common: Any = {"build": build, "isolated": isolated or own["forecast"] != given}
            chunks = [
                Step(
                    f"{build}/{label}/chunk-{number}",
                    skill_steps.score_chunk,
                    params | {"share": [number, self.chunks]},
                    needs,
                    **common,
                )
                for number in range(1, self.chunks + 1)
            ]
            keep = build == experiment.reference and not self.baseline
            name, needs = f"{build}/{label}/sums", {"chunks": chunks}
            return Step(name, skill_steps.add_chunks, params, needs, keep=keep, **common)

        def own(build: str) -> Source:
            return self.forecasts.get(build, self.forecast)

        steps = []
        for build in experiment.builds:
            if experiment.baseline and build == experiment.reference:
                continue
            needs = {"own": [sums("skill", build, own(build))]}
            if self.baseline:
                needs["reference"] = [sums("skill-baseline", build, own(build), like=self.baseline)]
            elif experiment.reference and build != experiment.reference:
                needs["reference"] = [
                    sums("skill", experiment.reference, own(experiment.reference))
                ]
            first = needs["own"][0]
            judge = skill_steps.judge_build
            steps.append(
                Step(f"{build}/skill", judge, first.params, needs, build, isolated=first.isolated)
            )
        return steps

    @staticmethod
    def section(score: ScoreRecord) -> Sequence[Block]:
        return skill_section(score.details)
