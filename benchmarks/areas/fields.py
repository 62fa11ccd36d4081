"""`stats`, `perturb` and `cdo-table` beside probtest (the variable PROBTEST)."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import netCDF4
import numpy as np

from probworks.science.ensemble.tables import read_tolerances

from ..harness import PROBWORKS, Case, Setting, peer

TYPES = {
    "cells": {"format": "netcdf", "time_dim": "time", "horizontal_dims": ["ncells"]},
    "masked": {
        "format": "netcdf",
        "time_dim": "time",
        "horizontal_dims": ["lat:lon"],
        "fill_value_key": "_FillValue",
    },
}
NAMES = ("temp", "u", "v", "qv", "pres", "w")

IN_PYTHON = """
from pathlib import Path
from probworks.science.fields.summary import summarise
summarise(Path("run"), [{"pattern": "*.nc", "type": "cells"}]).write(Path("ours.csv"))
"""
AS_TASK = """
from pathlib import Path
from probworks.tasks.checks.ensemble_steps import write_stats
from probworks.tasks.step import Done, Job
params = {"outputs": [{"pattern": "*.nc", "type": "cells"}], "projections": True}
write_stats(Job(Path("step"), params, {"run": [Done(Path("run"), Path("log"), {})]}))
Path("step/stats.csv").replace("ours.csv")
"""
AS_MEMBERS = """
from pathlib import Path
from probworks.science.fields.perturb import perturb_file
from probworks.science.fields.summary import summarise
for seed in range(1000):
    perturb_file(Path("run/0.nc"), Path("m/0.nc"), ["temp", "u"], seed=seed, amplitude=1e-14)
    summarise(Path("m"), ["*.nc"], projections=True).write(Path("ours.csv"))
"""


@dataclass(frozen=True)
class Layout:
    """A run's output: one file per step, each with six variables."""

    files: int
    levels: int
    grid: dict[str, int]
    dtype: str = "f4"
    format: str = "NETCDF4"
    storage: dict = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return "masked" if "lat" in self.grid else "cells"

    def write(self, folder: Path, seed: int, error: float = 0) -> None:
        """Fields are smooth with some noise, and deflate to about half, as real ones do."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        rng, shape = np.random.default_rng(seed), (self.levels, *self.grid.values())
        land = rng.random(shape[1:]) < np.linspace(0, 0.6, shape[-1])
        storage = self.storage if self.format == "NETCDF4" else {}
        with netCDF4.Dataset(folder / "0.nc", "w", format=self.format) as file:
            for name, size in {"time": None, "height": self.levels, **self.grid}.items():
                file.createDimension(name, size)
            file.createVariable("time", "f8", ["time"])[0] = 0
            file.createVariable("height", "f8", ["height"])[:] = np.arange(self.levels) + 1
            for n, name in enumerate(NAMES):
                fill = {"fill_value": -9e33} if self.kind == "masked" else {}
                dims = ["time", "height", *self.grid]
                variable = file.createVariable(name, self.dtype, dims, **storage, **fill)
                wave = 20 * np.sin(np.arange(shape[-1]) / 900 + n) + 90 * n
                values = (wave + rng.random(shape, np.float32)).astype(self.dtype)
                values *= 1 + error * np.cos(np.arange(shape[-1])) if error else 1
                variable[0] = np.where(land, -9e33, values) if fill else values
        for step in range(1, self.files):
            shutil.copy(folder / "0.nc", folder / f"{step}.nc")
            with netCDF4.Dataset(folder / f"{step}.nc", "r+") as file:
                file["time"][0] = step
        os.sync()


def _case(name: str, arguments: list[str], **options) -> Case:
    """`@` in an argument becomes "ours" or "theirs"; probtest has no --projections."""
    ours = [text.replace("@", "ours") for text in arguments]
    theirs = [text.replace("@", "theirs") for text in arguments if text != "--projections"]
    return Case(name, [*PROBWORKS, *ours], {"probtest": peer("PROBTEST", *theirs)}, **options)


def _stats(folder: Path, name: str, layout: Layout, target: float, *flags: str) -> Case:
    def agree(_: str) -> None:
        for theirs in folder.glob("theirs*.csv"):
            ours = theirs.with_name(theirs.name.replace("theirs", "ours"))
            assert ours.read_bytes() == theirs.read_bytes(), name
            theirs.unlink()

    stats = "@_{member_id}.csv" if "--ensemble" in flags else "@.csv"
    arguments = ["stats", "--file-id", layout.kind, "*.nc", "--stats-file-name", stats, *flags]
    return _case(f"stats, {name}", arguments, agree=agree, target=target)


def _stats_cases(setting: Setting, plain: Layout) -> Iterator[Case]:
    folder, cells = setting.folder, plain.grid["ncells"]
    few = replace(plain, files=max(1, plain.files // 3))
    chunks = {"chunksizes": (1, 1, cells)}
    deflated = {"zlib": True, "complevel": 1, **chunks}
    spanning = {"chunksizes": (1, plain.levels, cells // 7)}
    layouts = {
        "NetCDF4": (replace(plain, storage=chunks), 8),
        "classic": (replace(plain, format="NETCDF3_64BIT_OFFSET"), 8),
        "deflated": (replace(plain, storage=deflated), 6),
        "float64": (replace(few, dtype="f8", storage=chunks), 2),
        "masked lat-lon": (replace(few, grid={"lat": cells // 360, "lon": 360}), 2),
        "chunks of all levels": (replace(few, storage={"chunksizes": (1, plain.levels, cells)}), 2),
        "chunks that split rows": (replace(few, storage=spanning), 2),
        "deflated, default chunks": (replace(few, storage={"zlib": True, "complevel": 1}), 2),
        "300 small files": (Layout(300, 10, {"ncells": 500}), 2),
    }
    for name, (layout, target) in layouts.items():
        if setting.large or name in ("NetCDF4", "classic"):
            layout.write(folder / "run", setting.seed)
            case = _stats(folder, name, layout, target if setting.large else 2)
            yield case
            if name == "NetCDF4":
                yield replace(case, name="stats in Python", ours=[sys.executable, "-c", IN_PYTHON])
                case = _stats(folder, "projections", layout, min(4, case.target), "--projections")
                yield case
                yield replace(case, name="stats as a task", ours=[sys.executable, "-c", AS_TASK])


def _ensemble_cases(setting: Setting, layout: Layout) -> Iterator[Case]:
    folder, target = setting.folder, 3 if setting.large else 2
    layout.write(folder / "run", setting.seed)
    layout.write(folder / "member_1", setting.seed, error=1e-6)
    for member in range(2, 6):
        (folder / f"member_{member}").symlink_to("member_1")
    yield _stats(folder, "ensemble of 5", layout, target, "--ensemble")

    def same_tables(_: str) -> None:
        ours, theirs = (read_tolerances(folder / f"{side}.csv") for side in ("ours", "theirs"))
        np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-12)

    table = ["cdo-table", "--file-id", "cells", "*.nc", "--cdo-table-file", "@.csv"]
    yield _case("cdo-table", table, agree=same_tables, target=target)

    def same_inputs(_: str) -> None:
        paths = [folder / f"{side}_input_5/0.nc" for side in ("ours", "theirs")]
        with netCDF4.Dataset(paths[0]) as ours, netCDF4.Dataset(paths[1]) as theirs:
            assert all(np.array_equal(ours[name][:], theirs[name][:]) for name in NAMES)

    def remove_inputs() -> None:
        """Keep the last of each side, and leave no pages for the next run to write back."""
        for made in folder.glob("*_input_[1-4]"):
            shutil.rmtree(made)
        os.sync()

    perturb = ["perturb", "--perturbed-model-input-dir", "@_input_{member_id}"]
    for dtype in ("f4", "f8"):
        replace(layout, files=1, dtype=dtype).write(folder / "run", setting.seed)
        name = f"perturb, 5 members, {np.dtype(dtype)}"
        yield _case(name, perturb, agree=same_inputs, prepare=remove_inputs, target=target)


def cases(setting: Setting) -> Iterator[Case]:
    rng = np.random.default_rng(setting.seed)
    defaults = {
        "file_specification": [TYPES],
        "member_ids": [1, 2, 3, 4, 5],
        "model_output_dir": "run",
        "perturbed_model_output_dir": "member_{member_id}",
        "model_input_dir": "run",
        "files": ["0.nc"],
        "variable_names": ["temp", "qv"],
        "perturb_amplitude": 1e-14,
    }
    (setting.folder / "probtest.json").write_text(json.dumps({"default": defaults}))
    layout = Layout(3, int(rng.integers(8, 12)), {"ncells": int(rng.integers(1000, 2000))})
    if setting.large:
        levels, cells = int(rng.integers(55, 66)), int(rng.integers(75_000, 90_000))
        files = round(setting.scale * 2e9 / (len(NAMES) * levels * cells * 4))
        layout = Layout(max(1, files), levels, {"ncells": cells})
    yield from _stats_cases(setting, layout)
    yield from _ensemble_cases(setting, replace(layout, files=max(2, layout.files // 5)))
    if not setting.large:
        Layout(1, 3, {"ncells": 50}, "f8").write(setting.folder / "run", setting.seed)
        yield Case("perturb and stats of 1,000 tiny members", [sys.executable, "-c", AS_MEMBERS])
