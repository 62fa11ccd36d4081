"""Evaluating masked-token models from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ProbworksError
from ..settings import unknown_name, validate
from .capability import Batch, Cubes, FillsMaskedTokens, Prediction
from .evaluation import Evaluation, ModelName, Paths, RunId
from .folder import open_results
from .model import load_model
from .options import Mode
from .run import run_evaluation
from .scores import RULES, OverlapRule, Scores
from .scoring import score_results

if TYPE_CHECKING:
    import xarray as xr

__all__ = ["Batch", "Cubes", "FillsMaskedTokens", "Prediction", "Scores", "evaluate", "score"]


class _Call(Evaluation):
    model: ModelName | None
    data: Paths
    id: RunId | None


def evaluate(
    model: object,
    data: "xr.Dataset | str | Path | Sequence[str | Path]",
    mode: Mode,
    options: Mapping[str, Any] | None = None,
    *,
    fields: Sequence[Any] | None = None,
    configuration: str | Path | None = None,
    overlap_rule: OverlapRule = "last",
    results: str | Path = "results",
    id: str | None = None,
) -> Scores:
    """Evaluate a model, write `results/id{id}` and give its scores.

    `model` is an object with `predict(batch)`, such a function, a baseline's name or
    `module:object`. The other arguments are the keys of the file that `evaluate run` reads.
    """
    name = model if isinstance(model, str) else None
    given: dict[str, Any] = {"model": name, "mode": mode, "options": options or {}, "id": id}
    given |= {"fields": fields, "configuration": configuration, "overlap_rule": overlap_rule}
    given |= {"data": data if isinstance(data, Path | Sequence) else []}
    call = validate(_Call, given, source="evaluate()", folder=Path.cwd())
    predict = load_model(call.model or model, {}, Path.cwd())
    source = call.data if isinstance(data, Path | Sequence) else data
    about = {"model": name or getattr(model, "__name__", type(model).__name__)}
    return run_evaluation(call, predict, source, Path(results), run=call.id, about=about)


def score(
    folder: str | Path,
    *,
    overlap_rule: OverlapRule | None = None,
    weighted: bool = True,
    stitch_to: str | Path | None = None,
    epoch: int | None = None,
) -> Scores:
    """Score a folder in AtmoRep's layout, or a parent that holds one.

    A global forecast is stitched by `overlap_rule`, into NetCDF files if `stitch_to` names a
    folder, and is weighted by area unless `weighted` is false.
    """
    if overlap_rule and overlap_rule not in RULES:
        raise ProbworksError(unknown_name("overlap rule", overlap_rule, RULES))
    with open_results(Path(folder), epoch) as results:
        target = Path(stitch_to) if stitch_to else None
        return score_results(
            results, overlap_rule=overlap_rule, weighted=weighted, stitch_to=target
        )
