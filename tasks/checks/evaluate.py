"""The `evaluate` check: each build's masked-token model, on shares of the dates or samples."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ...reports.blocks import Block, Paragraph, Table
from ...reports.masking import lead_plot, maps_plot, score_table
from ...science.errors import ProbworksError
from ...science.masking.criteria import judge
from ...science.masking.evaluation import Evaluation, ModelName, Paths
from ...science.masking.options import Number
from ...science.masking.scores import CELL, METRICS, Scores
from ...science.settings import unknown_name, validate
from ...suites.record import ScoreRecord
from ..check import Check, Experiment
from ..step import Done, Job, Result, Sample, Step

MAX_TASKS = 2000


class EvaluateCheck(Check, Evaluation):
    model: ModelName | dict[str, ModelName]
    """One for all builds, which then differ by their `env`, or one for each build."""
    arguments: dict[str, dict[str, Any]] = Field({})
    """By build: what its model is made with."""
    data: Paths = Field(min_length=1)
    per_task: Annotated[int, Field(ge=1), Number] | None = None
    """Dates or samples in one task; else 1 date, or 32 samples."""
    margin: Annotated[float, Field(gt=-1), Number] | None = None
    """By what share a build's RMSE may exceed the reference's."""

    def plan(self, experiment: Experiment) -> Sequence[Step]:
        from ...science.masking.archive import open_archive
        from ...science.masking.model import model_file
        from ...science.masking.sampling import places

        design, models = self.design, self._models(experiment)
        with open_archive(self.data, design.fields) as archive:
            places(design, archive, range(design.size))
        size = self.per_task or (1 if design.tiled else 32)
        if design.size > size * MAX_TASKS:
            raise ProbworksError(f"evaluate: over {MAX_TASKS} tasks for a build; raise per_task.")
        settings = self.model_dump(mode="json", include=set(Evaluation.model_fields))
        if self.configuration:
            settings["configuration"] = str(experiment.freeze(self.configuration))
        shared = {"settings": settings, "data": list(map(str, self.data))}
        shared["folder"] = str(experiment.folder)
        files = {model: model_file(model, experiment.folder) for model in models.values()}
        frozen = {model: str(experiment.freeze(file)) for model, file in files.items() if file}
        parts = {
            build: [
                Step(
                    f"{build}/evaluate/part-{first // size}",
                    evaluate_part,
                    {
                        **shared,
                        "model": model,
                        "frozen": frozen.get(model),
                        "arguments": self.arguments.get(build, {}),
                        "share": [first, min(first + size, design.size)],
                    },
                    build=build,
                    as_build=True,
                    isolated=True,
                )
                for first in range(0, design.size, size)
            ]
            for build, model in models.items()
        }
        steps = []
        for build in models:
            needs = {"parts": parts[build]}
            if self.margin is not None and experiment.reference and build in experiment.judged:
                needs["reference"] = parts[experiment.reference]
            params = {"limits": self.limits, "margin": self.margin or 0.0}
            steps.append(Step(f"{build}/evaluate", score_parts, params, needs, build=build))
        return steps

    def _models(self, experiment: Experiment) -> dict[str, str]:
        builds = experiment.builds
        models = self.model if isinstance(self.model, dict) else dict.fromkeys(builds, self.model)
        for name in sorted({*models, *self.arguments}.difference(builds))[:1]:
            raise ProbworksError(f"evaluate: {unknown_name('build', name, builds)}")
        for name in [build for build in builds if build not in models][:1]:
            raise ProbworksError(f"evaluate: `model` names none for the build {name!r}.")
        if self.margin is not None and not (experiment.reference and experiment.judged):
            raise ProbworksError("evaluate: `margin` needs a `reference` build and one to judge.")
        if self.margin is not None and experiment.baseline:
            raise ProbworksError("evaluate: `margin` needs the reference to run, not a baseline.")
        return models

    @staticmethod
    def section(score: ScoreRecord) -> Sequence[Block]:
        details = score.details
        if "levels" not in details:
            return ()
        blocks: list[Block] = [
            Paragraph(details["description"]),
            score_table("Scores", details["levels"]),
        ]
        if details["reference"]:
            blocks.append(score_table("Scores of the reference", details["reference"]))
        if details["leads"]:
            blocks.append(lead_plot(details["leads"], details["view"]["units"]))
        folders = Table(
            "Results in AtmoRep's layout", ["folder"], [[f] for f in details["folders"]]
        )
        return [*blocks, maps_plot(details["view"]), folders]


def evaluate_part(job: Job) -> Result:
    """Evaluate one share into a folder of AtmoRep's layout, and hand on its sums."""
    from ...science.masking.model import ModelError, load_model
    from ...science.masking.run import run_evaluation

    params, folder = job.params, Path(job.params["folder"])
    evaluation = validate(Evaluation, params["settings"], source="evaluate", folder=folder)
    data, share = [Path(path) for path in params["data"]], range(*params["share"])
    predict = load_model(params["model"], params["arguments"], folder, params["frozen"])
    try:
        scores = run_evaluation(
            evaluation, predict, data, job.directory, share=share, about={"model": params["model"]}
        )
    except ModelError as error:
        raise RuntimeError(str(error)) from None  # a device that failed may work next time
    written = Path(scores.folder)
    value = vars(scores) | {"by_sample": [], "folder": written.name}
    return Result(value, sorted(written.iterdir()))


def _scores(parts: Sequence[Done]) -> list[Scores]:
    return [Scores(**{**p.value, "folder": str(p.directory / p.value["folder"])}) for p in parts]


def score_parts(job: Job) -> Result:
    """Add up a build's parts, and give a score for each field."""
    from ...science.masking.views import thumbnails

    parts, others = _scores(job.needs["parts"]), _scores(job.needs.get("reference", ()))
    scores, reference = reduce(add, parts), reduce(add, others) if others else None
    levels, pictures = scores.by("field", "level"), thumbnails(Path(scores.folder))
    tables = {
        "levels": levels,
        "leads": [row for row in scores.by(*CELL) if row["lead_hours"] is not None],
        "reference": reference.by("field", "level") if reference else [],
    }
    about = {"description": scores.description, "folders": [part.folder for part in parts[:200]]}
    overall = {row["field"]: row["rmse"] for row in scores.by("field")}
    records = []
    for finding in judge(scores, job.params["limits"], reference, job.params["margin"]):
        field = finding.field
        own = {name: [r for r in rows if r["field"] == field] for name, rows in tables.items()}
        details = {**own, **about, "view": pictures[field]}
        value = overall[field] if math.isfinite(overall[field]) else None
        records.append(ScoreRecord(finding.outcome, finding.summary, field, value, details))
    samples = [
        Sample(
            f"evaluate/{scores.mode}/{row['field']}/{row['level']}/{metric}",
            row[metric],
            pictures[row["field"]]["units"] or "1",
        )
        for row in levels
        for metric in METRICS
        if math.isfinite(row.get(metric, math.nan))
    ]
    return Result(scores=records, samples=samples)
