"""What a stats file leaves out: times, places, units, numbers of valid cells and stored types."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..ensemble.coverage import some
from ..ensemble.tables import Variable
from ..errors import ProbworksError
from ..files import write_text
from .scales import Storage

FORMAT = 1


@dataclass(frozen=True)
class Layout:
    """The like-named parts of a run's summary."""

    variables: Sequence[Mapping[str, Any]]
    times: Mapping[str, Mapping[str, Any]]
    axes: Mapping[str, Mapping[str, Sequence[float]]]
    skipped: Sequence[Mapping[str, Any]]

    def write(self, path: Path) -> None:
        write_text(path, json.dumps({"format": FORMAT, **vars(self)}))

    @staticmethod
    def read(path: Path) -> "Layout":
        stored = json.loads(path.read_bytes())
        if stored.pop("format") > FORMAT:
            raise ProbworksError(f"{path} was written by a newer version of probworks.")
        return Layout(**stored)

    def _each(self, key: str) -> dict[Variable, Any]:
        return {(entry["file_id"], entry["variable"]): entry[key] for entry in self.variables}

    def storage(self) -> dict[Variable, Storage]:
        scales, storage = self._each("scale"), {}
        for variable, name in self._each("dtype").items():
            if (kind := np.dtype(name)).kind == "f":
                storage[variable] = Storage(float(np.finfo(kind).eps))
            elif scales[variable] not in (None, 1):
                storage[variable] = Storage(absolute=abs(scales[variable]))
        return storage

    def other_times(self, run: "Layout") -> list[str]:
        """Say where the steps that both runs wrote are not at the same times."""
        gaps = []
        for file_id in self.times.keys() & run.times.keys():
            ours, theirs = self.times[file_id], run.times[file_id]
            if (step := _first_other_time(ours, theirs)) is not None:
                found, wanted = (
                    f"{axis['values'][step]} {axis['units'] or ''}".strip()
                    for axis in (theirs, ours)
                )
                gaps.append(
                    f"the time axis of {file_id} is shifted: step {step} is at {found}, "
                    f"but at {wanted} in the reference"
                )
        return sorted(gaps)

    def other_places(self, run: "Layout") -> list[str]:
        """Name the horizontal coordinates that differ by more than float32's rounding."""
        return [
            f"the grid of {file_id} is another: the first, middle and last {name} are {found}, "
            f"but {wanted} in the reference"
            for file_id, axes in self.axes.items()
            for name, wanted in axes.items()
            if (found := run.axes.get(file_id, {}).get(name))
            and not np.allclose(found, wanted, 0, 1e-6 * np.fmax.reduce(np.abs(wanted)), True)
        ]

    def other_units(self, run: "Layout") -> list[str]:
        theirs = run._each("units")
        return [
            f"{variable[1]} is labelled {found!r}, but {wanted!r} in the reference"
            for variable, wanted in self._each("units").items()
            if (found := theirs.get(variable, wanted)) != wanted
        ]

    def other_cells(self, run: "Layout") -> dict[Variable, tuple[int, int, int]]:
        """Give the first step at which a variable's valid cells differ in number, and both."""
        found, theirs = {}, run._each("cells")
        for variable, ours in self._each("cells").items():
            for step, (wanted, count) in enumerate(
                zip(ours, theirs.get(variable, ()), strict=False)
            ):
                if count != wanted:
                    found[variable] = (step, count, wanted)
                    break
        return found

    def gaps(self, run: "Layout", moving: Iterable[Variable]) -> list[str]:
        """Say what forbids a pass. In `moving` variables the members' missing cells vary too."""
        gaps, other = self.other_times(run) + self.other_places(run), self.other_cells(run)
        if masked := sorted((other[variable], variable[1]) for variable in other.keys() - moving):
            (step, count, wanted), name = masked[0]
            also = f"; likewise {some(name for _, name in masked[1:])}" * (len(masked) > 1)
            gaps.append(
                f"at step {step} {name} has {count:,} valid cells, but {wanted:,} in the reference "
                f"(NaN, fill values or another grid){also}"
            )
        return gaps


def _first_other_time(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> int | None:
    """Times may differ by rounding: a millionth of the shortest interval."""
    count = min(len(ours["values"]), len(theirs["values"]))
    if ours == theirs or not count:
        return None
    if ours["units"] != theirs["units"]:
        return 0
    wanted, found = np.array(ours["values"][:count]), np.array(theirs["values"][:count])
    other = wanted != found
    if wanted.dtype.kind in "iuf" and found.dtype.kind in "iuf":
        interval = np.abs(np.diff(wanted)).min() if count > 1 else 0
        other = ~np.isclose(found, wanted, rtol=1e-15, atol=1e-6 * interval, equal_nan=True)
    return int(other.argmax()) if other.any() else None
