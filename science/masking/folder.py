"""A folder of results in AtmoRep's layout, whoever wrote it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError
from .description import read_description
from .stores import Store

_PREDICTIONS = re.compile(r"results_id(.+)_epoch(\d{5,9})_pred\.zarr")
_LEAF = re.compile(r"([^/]+)/sample=(\d{1,9})(?:/ml=(\d{1,18}))?")


def configuration_path(folder: Path, run: str) -> Path:
    return folder / f"model_id{run}.json"


def store_path(folder: Path, run: str, store: str, epoch: int = 0) -> Path:
    return folder / f"results_id{run}_epoch{epoch:05}_{store}.zarr"


@dataclass(frozen=True)
class Leaf:
    """One sample of one field: all levels in the cube layout, one level in the token layout."""

    sample: int
    level: int | None
    group: str


@dataclass(frozen=True)
class Axes:
    datetime: NDArray[np.datetime64]
    lat: NDArray[np.floating]
    lon: NDArray[np.floating]


class Results:
    """The stores of one evaluation, found to be complete and to belong together."""

    def __init__(self, folder: Path, run: str, epoch: int, stack: ExitStack) -> None:
        self.folder, self.run, self.epoch = folder, run, epoch
        self.described = read_description(configuration_path(folder, run))
        self.own, self.strategy = self.described.probworks, self.described.strategy
        self._levels = {name: levels for name, _, levels in self.described.fields}
        self._stack = stack
        self._stores: dict[str, Store] = {}
        self.leaves = self._leaves()
        self._require_whole([name for (name,) in self.described.fields_prediction])
        with_members = self.store("ens").leaves if self.has("ens") else set()
        self.with_ensemble = {group.partition("/")[0] for group in with_members}

    def fault(self, cause: str) -> ProbworksError:
        return ProbworksError(f"Cannot score {self.folder}: {cause}.")

    def has(self, store: str) -> bool:
        return store_path(self.folder, self.run, store, self.epoch).exists()

    def store(self, name: str) -> Store:
        if name not in self._stores:
            if not self.has(name):
                raise self.fault(f"it has no {name} store")
            path = store_path(self.folder, self.run, name, self.epoch)
            self._stores[name] = Store(path, self._stack)
        return self._stores[name]

    def _leaves(self) -> dict[str, list[Leaf]]:
        groups, leaves = self.store("pred").leaves, defaultdict(list)
        for lone in sorted(groups ^ self.store("target").leaves)[:1]:
            raise self.fault(f"the {'target' if lone in groups else 'pred'} store lacks {lone}")
        for group in sorted(groups, key=lambda group: (len(group), group)):
            if not (match := _LEAF.fullmatch(group)):
                raise self.fault(f"{group!r} is no group of AtmoRep's layout")
            level = None if match[3] is None else int(match[3])
            leaves[match[1]].append(Leaf(int(match[2]), level, group))
        return dict(sorted(leaves.items()))

    def _require_whole(self, predicted: list[str]) -> None:
        if not self.leaves:
            raise self.fault("its stores hold no sample")
        numbers = [leaf.sample for leaves in self.leaves.values() for leaf in leaves]
        first, stop = self.own.samples or (min(numbers), max(numbers) + 1)
        self.samples = range(first, stop)
        for field in {*predicted, *self.leaves}:
            present = {leaf.sample for leaf in self.leaves.get(field, ())}
            if (absent := next((n for n in self.samples if n not in present), None)) is not None:
                raise self.fault(f"its stores lack sample {absent} of {field!r}")
            counts = Counter(leaf.level for leaf in self.leaves.get(field, ()))
            # AtmoRep may hide nothing on a level of one sample.
            least = len(present) if self.own.samples else 1
            for level in self.levels(field) if None not in counts else ():
                if counts[level] < least:
                    raise self.fault(f"its stores lack level {level} of {field!r}")

    def axes(self, group: str, store: str = "pred") -> Axes:
        axes = Axes(*(self.store(store).read(group, name) for name in ("datetime", "lat", "lon")))
        if (
            axes.datetime.dtype.kind != "M"
            or not np.isfinite([axes.lat.sum(), axes.lon.sum()]).all()
        ):
            raise self.fault(f"{group} has no valid times and positions in the {store} store")
        return axes

    def levels(self, field: str) -> list[int]:
        """Give the levels of a field."""
        # AtmoRep labels every field with the levels of the first, so the stored `ml` is no use.
        if field not in self._levels:
            raise self.fault(f"its JSON file has no field {field!r}")
        return self._levels[field]

    def lead_hours(self, times: NDArray[np.datetime64]) -> list[float]:
        """Give the hours from a forecast's last input to each of its valid times."""
        hours = (times - times[0]) / np.timedelta64(1, "h")
        stated = self.own.step_hours or self.described.time_sampling
        return [*map(float, hours + (hours[1] if len(hours) > 1 else stated))]

    def values(self, field: str, leaf: Leaf) -> dict[str, NDArray[Any]]:
        """Read a leaf's target, pred and any ens, with members along the first axis."""
        stores = ["target", "pred", *(["ens"] if field in self.with_ensemble else [])]
        values = {store: self.store(store).read(leaf.group, "data") for store in stores}
        if "ens" in values and leaf.level is not None and values["ens"].ndim > 1:
            values["ens"] = values["ens"].swapaxes(0, 1)
        axes, other = vars(self.axes(leaf.group)), vars(self.axes(leaf.group, "target"))
        if not all(np.array_equal(axes[name], other[name]) for name in axes):
            raise self.fault(f"pred and target give {leaf.group} different times or positions")
        count = axes["lat"].shape[:1] if leaf.level is not None else [len(self.levels(field))]
        shape = (*count, *(size for axis in axes.values() for size in axis.shape[-1:]))
        for store, array in values.items():
            if array.shape[store == "ens" :] != shape or len(shape) != 4 or array.dtype.kind == "M":
                raise self.fault(
                    f"{leaf.group} has the shape {array.shape} in the {store} store, but its "
                    f"levels and coordinates make {shape}"
                )
        return values


def _find(folder: Path, epoch: int | None) -> tuple[Path, str, int]:
    if not folder.is_dir():
        raise ProbworksError(f"There is no folder {folder}.")
    for below in ("", "[!.]*/", "[!.]*/[!.]*/"):
        runs = defaultdict(list)
        for path in folder.glob(f"{below}results_id*_pred.zarr"):
            if match := _PREDICTIONS.fullmatch(path.name):
                runs[path.parent, match[1]].append(int(match[2]))
        if len(runs) > 1:
            listed = ", ".join(sorted(f"{home} (id {run})" for home, run in runs)[:10])
            raise ProbworksError(f"{folder} holds {len(runs)} evaluations; name one of: {listed}.")
        for (home, run), epochs in runs.items():
            if epoch is None and len(epochs) == 1:
                return home, run, epochs[0]
            if epoch is None or epoch not in epochs:
                raise ProbworksError(f"{home} holds the epochs {sorted(epochs)}; name one of them.")
            return home, run, epoch
    raise ProbworksError(f"{folder} holds no results_id*_epoch*_pred.zarr, nor do its subfolders.")


@contextmanager
def open_results(folder: Path, epoch: int | None = None) -> Iterator[Results]:
    """Open a folder of results, or a parent that holds exactly one."""
    with ExitStack() as stack:
        yield Results(*_find(folder, epoch), stack)
