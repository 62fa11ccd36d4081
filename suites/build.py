"""One run of a build, as a model that tests can judge."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..science.errors import ProbworksError
from .capabilities import ProducesFields, ProducesStats, ProducesTimers
from .models import Model

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def _is_dataset(path: Path) -> bool:
    from ..science.fields.reader import field_format

    return path.suffix in (".nc", ".nc4", ".zarr") or field_format(path) not in (None, "grib")


class Build(Model, ProducesFields, ProducesStats, ProducesTimers):
    """What a run left in its directory. Inherit from it to add capabilities of your own.

    `outputs` are wildcard patterns, or the entries of a campaign's `outputs:`. Without them the
    build has no fields and no stats; without `timers`, in seconds by name, it has no timers.
    """

    def __init__(
        self,
        directory: str | Path,
        outputs: str | Sequence[str | Mapping[str, Any]] = (),
        *,
        name: str | None = None,
        timers: Mapping[str, float] | None = None,
        log: Path | None = None,
        experiment: str = "",
    ) -> None:
        self.directory, self.log, self.experiment = Path(directory).absolute(), log, experiment
        entries = [outputs] if isinstance(outputs, str) else outputs
        self.outputs = [{"pattern": e} if isinstance(e, str) else e for e in entries]
        self._timers = dict(timers or {})
        self.extra_capability_checks = {
            ProducesFields: "_has_outputs",
            ProducesStats: "_has_outputs",
            ProducesTimers: "timers",
            **(self.extra_capability_checks or {}),
        }
        super().__init__(name or str(directory))

    def _has_outputs(self) -> bool:
        return bool(self.outputs)

    def _matches(self, pattern: str | None) -> Iterator[list[Path]]:
        if not pattern and not self.outputs:
            raise ProbworksError(f"{self} has no outputs: name them, or give a pattern.")
        for entry in [{"pattern": pattern}] if pattern else self.outputs:
            matches = sorted(self.directory.glob(entry["pattern"]))
            if not matches and not entry.get("optional"):
                raise ProbworksError(f"No file in {self.directory} matches {entry['pattern']!r}.")
            yield matches

    def files(self, pattern: str | None = None) -> list[Path]:
        """The output files, or those that `pattern` matches. Each pattern must match."""
        return list(dict.fromkeys(chain.from_iterable(self._matches(pattern))))

    def fields(self, pattern: str | None = None, **options: Any) -> "xr.Dataset":
        """The files as one dataset, joined by coordinate. `options` go to `xarray.open_dataset`."""
        import xarray as xr

        # Tables and logs are passed over by the pattern, so that a damaged file never is.
        groups = (group for group in self._matches(pattern) if any(map(_is_dataset, group)))
        if not (paths := dict.fromkeys(chain.from_iterable(groups))):
            raise ProbworksError(f"No output of {self} is NetCDF or Zarr.")
        parts = [
            xr.open_dataset(path, **{"engine": "zarr" if path.is_dir() else "netcdf4", **options})
            for path in paths
        ]
        if len(parts) == 1:
            return parts[0]
        joined = xr.combine_by_coords(
            parts,
            data_vars="minimal",
            coords="minimal",
            compat="equals",
            join="outer",
            combine_attrs="drop_conflicts",
        )
        assert isinstance(joined, xr.Dataset)
        return joined

    def stats(self) -> "pd.DataFrame":
        """Mean, max and min, indexed by variable, height and step; `file_id` is a column."""
        import pandas as pd

        from ..science.fields.summary import summarise

        table = summarise(self.directory, self.outputs).stats
        labels = [(*row, step) for row in table.rows for step in range(table.steps)]
        frame = pd.DataFrame(labels, columns=["file_id", "variable", "height", "step"])
        frame[list(table.statistics)] = table.values.reshape(len(labels), -1)
        return frame.set_index(["variable", "height", "step"])

    def timers(self) -> Mapping[str, float]:
        """Seconds by timer. A nested timer's name is its path, such as `total/dynamics`."""
        return self._timers
