"""Running an evaluation from start to finish."""

import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ProbworksError
from .archive import Data, open_archive
from .evaluation import Evaluation
from .folder import open_results
from .model import Predict
from .recording import Recorder
from .sampling import places
from .scores import Scores
from .scoring import score_results

Progress = Callable[[int, int], object]
"""Is told how many samples are done, and how many there are."""


def run_evaluation(
    evaluation: Evaluation,
    predict: Predict,
    data: Data,
    results: Path,
    *,
    run: str | None = None,
    share: range | None = None,
    about: Mapping[str, Any] | None = None,
    progress: Progress = lambda done, total: None,
) -> Scores:
    """Evaluate a `share` of the dates or samples, or all, into `results/id{run}`, and score it.

    The folder appears only once it is whole. `about` is noted in its JSON file.
    """
    design, run = evaluation.design, run or os.urandom(4).hex()
    folder, share = results / f"id{run}", share or range(design.size)
    if folder.exists():
        raise ProbworksError(f"{folder} exists already. Remove it, or choose another id.")
    with open_archive(data, design.fields) as archive:
        total, cubes = places(design, archive, share)
        results.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=results) as scratch:
            draft = Path(scratch, folder.name)
            draft.mkdir()
            recorder = Recorder(design, archive, draft, run)
            recorder.record(predict, cubes, lambda done: progress(done, total))
            step = archive.step * design.options.time_sampling / np.timedelta64(1, "h")
            own = {
                "data": archive.name,
                "step_hours": step,
                "overlap_rule": evaluation.overlap_rule,
            }
            recorder.describe(evaluation.saved, share, {**(about or {}), **own})
            with open_results(draft) as written:
                scores = score_results(written, stitch_to=draft)
            draft.rename(folder)
    return replace(scores, folder=str(folder))
