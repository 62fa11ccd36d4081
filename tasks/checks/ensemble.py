"""The `ensemble` check: does each build stay within the perturbed ensemble of the reference?"""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from ...reports.blocks import Block
from ...reports.ensemble import ensemble_section
from ...science.errors import ProbworksError
from ...science.settings import mistake
from ...science.verdict.options import ALPHA, LARGEST_ALPHA, require_enough_members
from ...suites.record import ScoreRecord
from ..check import Check, Experiment
from ..step import Step
from . import ensemble_steps


def _reference(experiment: Experiment) -> str:
    if experiment.reference is None:
        raise ProbworksError("The ensemble check needs `reference:`, the build that is perturbed.")
    return experiment.reference


def stats_step(
    experiment: Experiment, build: str, member: int = 0, *, projections: bool = True
) -> Step:
    """The step that writes `stats.csv` for one run."""
    return Step(
        f"{build}/member-{member}/stats" if member else f"{build}/stats",
        ensemble_steps.write_stats,
        {"outputs": list(experiment.outputs), "projections": projections},
        needs={"run": [experiment.run(build, member)]},
        build=build,
        keep=build == experiment.reference,
    )


def tolerance_step(
    experiment: Experiment, *, projections: bool = True, alpha: float = ALPHA, minimum: float = 0.0
) -> Step:
    """The step that writes probtest's `tolerance.csv` and the calibrated limits."""
    reference, members = _reference(experiment), list(experiment.member_ids)
    if not members:
        raise ProbworksError("The ensemble check needs `ensemble: {members: ...}`.")
    stats = [stats_step(experiment, reference, n, projections=projections) for n in (0, *members)]
    return Step(
        "tolerance",
        ensemble_steps.write_tolerance,
        {"members": members, "amplitude": experiment.amplitude, "alpha": alpha, "minimum": minimum},
        needs={"reference": stats[:1], "members": stats[1:]},
    )


class EnsembleCheck(Check):
    """Both rules are always worked out and reported; `rule` says which one decides."""

    rule: Literal["calibrated", "probtest"] = "calibrated"
    alpha: float = Field(ALPHA, gt=0, le=LARGEST_ALPHA)
    """The calibrated rule's false-alarm rate, over all variables together."""
    factor: float | None = Field(None, gt=0)
    """Multiplies probtest's tolerances; 5 unless given."""
    minimum_tolerance: float = Field(0.0, ge=0)
    projections: bool = True
    build_only: bool = False
    """Judge no build, only the ensemble itself: for a campaign that becomes a baseline."""

    @model_validator(mode="after")
    def _no_idle_options(self) -> Self:
        for key in ("factor", "minimum_tolerance"):
            if self.rule != "probtest" and getattr(self, key):
                raise mistake(f"{key} has an effect only with `rule: probtest`", key)
        return self

    def plan(self, experiment: Experiment) -> Sequence[Step]:
        reference = _reference(experiment)
        if self.build_only and experiment.judged:
            raise ProbworksError(
                f"With `build_only: true` nothing would judge {', '.join(experiment.judged)}. "
                "Remove that option, or all builds but the reference."
            )
        if not self.build_only and not experiment.judged:
            raise ProbworksError(
                f"The reference {reference!r} is the only build, so the ensemble check has nothing "
                "to judge. Add a build, or write `ensemble: {build_only: true}` under `checks:` "
                "to make an ensemble for `probworks baseline save`."
            )
        if self.rule == "calibrated":
            require_enough_members(
                experiment.members, "`ensemble.members`", "Add members, or use `rule: probtest`"
            )
        tolerance = tolerance_step(
            experiment,
            projections=self.projections,
            alpha=self.alpha,
            minimum=self.minimum_tolerance,
        )
        params = {"rule": self.rule, "factor": self.factor or 5.0}
        needs = {"tolerance": [tolerance], "reference": tolerance.needs["reference"]}
        if self.build_only:
            score = ensemble_steps.score_ensemble
            return [Step(f"{reference}/ensemble", score, params, needs, build=reference)]
        # The runs are only for the map of a difference. A baseline keeps no fields.
        fields = [] if experiment.baseline else [experiment.run(reference)]
        return [
            Step(
                f"{build}/ensemble",
                ensemble_steps.score_build,
                {**params, "outputs": list(experiment.outputs)},
                needs={
                    **needs,
                    "stats": [stats_step(experiment, build, projections=self.projections)],
                    "runs": fields and [*fields, experiment.run(build)],
                },
                build=build,
            )
            for build in experiment.judged
        ]

    @staticmethod
    def section(score: ScoreRecord) -> Sequence[Block]:
        return ensemble_section(score)
