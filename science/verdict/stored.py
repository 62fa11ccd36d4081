"""The calibrated rule on stats files, with the projections that lie beside them."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

from ..cores import usable_cores
from ..ensemble.tables import read_stats
from ..errors import ProbworksError
from ..fields.projections import projections_path
from .calibrated import Calibration, calibrate
from .distances import Reference, Run
from .judgement import Judgement, judge
from .options import require_enough_members


def read_run(path: Path, *, projections: bool) -> Run:
    return Run(read_stats(path), read_stats(projections_path(path)) if projections else None)


def stats_files(paths: Iterable[Path]) -> list[Path]:
    """Drop the projections that a wildcard picks up, and files that are named twice."""
    distinct = {path.resolve(): path for path in paths}.values()
    beside = {projections_path(path) for path in distinct}
    return [path for path in distinct if path not in beside]


def find_members(patterns: Sequence[str]) -> list[Path]:
    found = []
    for pattern in patterns:
        text = str(Path(pattern).expanduser()).replace("{member_id}", "*")
        matches = [text] if Path(text).is_file() else glob.glob(text, recursive=True)  # noqa: PTH207
        if not matches:
            raise ProbworksError(f"No file matches {pattern!r}, the pattern of the members.")
        found += sorted(map(Path, matches))
    return stats_files(found)


def judge_files(
    reference: Path,
    members: Sequence[Path],
    candidates: Sequence[Path],
    *,
    amplitude: float,
    alpha: float,
) -> Iterator[tuple[Judgement, Calibration]]:
    """Judge each candidate. One that is among the members is held against the others."""
    places = {path.resolve(): path for path in members}
    places.pop(reference.resolve(), None)
    available = all(projections_path(path).exists() for path in (reference, *places.values()))

    # Candidates that are members each need an ensemble of their own, from the same files.
    shared = sum(path.resolve() in places for path in candidates) > 1
    read = lru_cache(256 * shared)(read_run)

    @lru_cache(4)
    def ensemble(projections: bool, without: Path | None) -> tuple[Reference, Calibration]:
        readers = {
            str(path): partial(read, path, projections=projections)
            for place, path in places.items()
            if place != without
        }
        require_enough_members(len(readers), "the pattern", "Is it in quotes? If so, add members")
        base = Reference(read_run(reference, projections=projections))
        return base, calibrate(
            base,
            readers,
            amplitude=amplitude,
            alpha=alpha,
            processes=1 if shared else usable_cores(),
            # A pattern may catch runs of another build, and step 0 may be the initial state.
            earliest_switch=2,
        )

    for path in candidates:
        projections = available and projections_path(path).exists()
        run = read_run(path, projections=projections)
        base, calibration = ensemble(
            projections, path.resolve() if path.resolve() in places else None
        )
        yield judge(base, calibration, run), calibration
