"""Comparisons against cdo, xarray and a pandas merge, and suites against SciUnit."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd

from ..harness import PROBWORKS, Case, Command, Setting

LIMIT = "1e-3"
KEYS = "year,row,col"

MERGE = """
import json, sys
import pandas as pd
read = pd.read_parquet if sys.argv[1].endswith("parquet") else pd.read_csv
keys, (reference, current) = ["year", "row", "col"], map(read, sys.argv[1:3])
both = reference.merge(current, on=keys, how="outer", validate="1:1", suffixes=("", "_new"))
found = {}
for name in reference.columns.drop(keys):
    error = (both[name] - both[name + "_new"]).abs()
    assert error.notna().all()
    by_year = error.groupby(both["year"]).agg(["max", "mean"])
    found[name] = [error.max(), error.mean(), int(error.idxmax()), by_year.to_dict()]
json.dump(found, open("merge.json", "w"))
"""

XARRAY = """
import json, sys
import xarray as xr
reference, current = (xr.open_zarr(name, chunks=None) for name in sys.argv[1:3])
found = {}
for name in reference.data_vars:
    steps = (abs(a - b) for a, b in zip(reference[name], current[name], strict=True))
    found[name] = [(float(error.max()), float(error.mean())) for error in steps]
json.dump({name: max(steps)[0] for name, steps in found.items()}, open("xarray.json", "w"))
"""

SUITE = """
import json, random
import {package} as su
from {package}.capabilities import ProducesNumber
from {package}.converters import RangeToBoolean
from {package}.scores import ZScore

class Constant(su.Model, ProducesNumber):
    def produce_number(self):
        return self.params["value"]

class Near(su.Test):
    required_capabilities = (ProducesNumber,)
    converter = RangeToBoolean(-2, 2)
    def generate_prediction(self, model):
        return model.produce_number()
    def compute_score(self, observation, prediction):
        return ZScore.compute(observation, prediction)

draw = random.Random({seed}).gauss
models = [Constant(f"model {{n}}", value=draw(0, 1)) for n in range({models})]
tests = [Near({{"mean": draw(0, 1), "std": 1.0}}, f"test {{n}}") for n in range({tests})]
suite = su.TestSuite(tests)
if __name__ == "__main__":
    matrix = suite.judge(models)
    print(matrix)
    json.dump([score.score for row in matrix.values for score in row], open("{package}.json", "w"))
"""

ON_BUILDS = """
from probworks.suites import Test

class Wrote(Test):
    def generate_prediction(self, model):
        return model.files()[0].stat().st_size > self.params["size"]

tests = [Wrote(size=10**n) for n in range(4)]
"""


def _ours(folder: Path, command: Command) -> dict:
    return json.loads(subprocess.run([*command, "--json"], cwd=folder, capture_output=True).stdout)


def _write_fields(setting: Setting, megabytes: float, **options: object) -> None:
    """Write a reference and a run that differs in every cell, but for a mask of missing ones."""
    rng = np.random.default_rng(setting.seed)
    shape = [int(rng.integers(low, low * 5 // 4)) for low in (20, 180, 360)]
    shape[0] = shape[0] if setting.large else 2
    steps = max(2, round(megabytes * 1e6 / (3 * 4 * np.prod(shape))))
    base, noise = rng.standard_normal((2, *shape), np.float32)
    land = rng.random(shape[1:]) < 0.3
    for side, amplitude in (("reference", 0), ("current", 1e-5)):
        with netCDF4.Dataset(setting.folder / f"fields-{side}.nc", "w") as file:
            axes = {"time": "hours since 2000-01-01", "lev": "Pa", "lat": "degrees_north"}
            axes["lon"] = "degrees_east"
            for (name, units), size in zip(axes.items(), (steps, *shape), strict=True):
                file.createDimension(name, None if name == "time" else size)
                file.createVariable(name, "f8", name).units = units
                file[name][:] = np.arange(size) / (1 if name == "time" else 4)
            for number, name in enumerate(("t", "u", "sst")):
                fill = -9e33 if name == "sst" else None
                chunks = (1, 1, *shape[1:])
                field = file.createVariable(
                    name, "f4", tuple(axes), fill_value=fill, chunksizes=chunks, **options
                )
                for step in range(steps):
                    values = base + np.float32(step + number) + np.float32(amplitude) * noise
                    field[step] = np.where(land, np.float32(fill), values) if fill else values


def _fields(setting: Setting, stem: str, megabytes: float, **options: object) -> Iterator[Case]:
    _write_fields(setting, megabytes, **options)
    files = ["fields-reference.nc", "fields-current.nc"]
    ours = [*PROBWORKS, "compare", *files, "--max-abs-error", LIMIT]
    cdo = ["cdo", "-s", "diffn", *files] if shutil.which("cdo") else None

    def agree(_: str) -> None:
        listing = subprocess.run(["cdo", "diffn", *files], cwd=setting.folder, capture_output=True)
        rows = [line.split() for line in listing.stdout.decode().splitlines() if " : " in line]
        for name, column in _ours(setting.folder, ours)["columns"].items():
            theirs = max(float(row[-4]) for row in rows if row[-1] == name)
            np.testing.assert_allclose(column["max_abs_error"], theirs, rtol=1e-4)

    yield Case(f"compare {stem}", ours, {"cdo diffn": cdo}, agree, exit_codes=(0, 1))
    for name in files:
        (setting.folder / name).unlink()


def _zarr(setting: Setting, megabytes: float) -> Iterator[Case]:
    import xarray as xr

    _write_fields(setting, megabytes)
    stores = ["fields-reference.zarr", "fields-current.zarr"]
    for store in (setting.folder / name for name in stores):
        with xr.open_dataset(store.with_suffix(".nc")) as data:
            chunks = {name: {"chunks": (1, *data[name].shape[1:])} for name in data.data_vars}
            data.drop_encoding().to_zarr(store, zarr_format=2, encoding=chunks)
    ours = [*PROBWORKS, "compare", *stores, "--max-abs-error", LIMIT]

    def agree(_: str) -> None:
        columns = _ours(setting.folder, ours)["columns"]
        for name, theirs in json.loads((setting.folder / "xarray.json").read_text()).items():
            np.testing.assert_allclose(columns[name]["max_abs_error"], theirs, rtol=1e-4)

    yield Case("compare Zarr", ours, {"xarray": [sys.executable, "-c", XARRAY, *stores]}, agree)


def _tables(setting: Setting) -> Iterator[Case]:
    import pyarrow.csv

    rng, folder = np.random.default_rng(setting.seed), setting.folder
    cells = int(rng.uniform(0.9, 1.1) * (150_000 * setting.scale if setting.large else 6_500))
    row, col = np.divmod(np.sort(rng.choice(2 * cells, cells, replace=False)), 500)
    years = np.arange(2008, 2015)
    keys = {"year": years.repeat(cells), "row": np.tile(row, 7), "col": np.tile(col, 7)}
    reference = pd.DataFrame(keys | {f"c{n}": rng.random(7 * cells).round(12) for n in range(6)})
    current = reference.copy()
    current.iloc[:, 3:] = (current.iloc[:, 3:] + rng.normal(0, 1e-7, (7 * cells, 6))).round(12)
    for side, frame in {
        "reference": reference,
        "current": current.sample(frac=1, random_state=rng),
    }.items():
        table = pyarrow.Table.from_pandas(frame, preserve_index=False)
        pyarrow.csv.write_csv(table, folder / f"{side}.csv")
        frame.to_parquet(folder / f"{side}.parquet", index=False)
        subprocess.run(["gzip", "-1k", f"{side}.csv"], cwd=folder, check=True)

    def case(name: str, ours: Command, suffix: str) -> Case:
        def agree(_: str) -> None:
            answer = _ours(folder, ours)
            columns = (answer["scores"][0]["details"] if "scores" in answer else answer)["columns"]
            for column, theirs in json.loads((folder / "merge.json").read_text()).items():
                mine = [columns[column]["max_abs_error"], columns[column]["mae"]]
                np.testing.assert_allclose(mine, theirs[:2], rtol=1e-6)

        merge = [sys.executable, "-c", MERGE, f"reference.{suffix}", f"current.{suffix}"]
        return Case(name, ours, {"pandas merge": merge}, agree)

    for suffix in ("csv", "csv.gz", "parquet"):
        files = (f"reference.{suffix}", f"current.{suffix}")
        ours = [*PROBWORKS, "compare", *files, "--keys", KEYS, "--max-abs-error", LIMIT]
        yield case(f"compare {suffix}", ours, suffix)
    scenario = {"golden": "reference.csv", "output": "out.csv", "keys": KEYS, "max_abs_error": 1e-3}
    scenario["command"] = 'ln "$PROBWORKS_PARITY_DIR"/current.csv out.csv'
    settings = {"source": {"folder": "."}, "scenarios": {"only": scenario}}
    (folder / "parity.yaml").write_text(json.dumps(settings))
    subprocess.run([*PROBWORKS, "parity", "pin", "parity.yaml"], cwd=folder, capture_output=True)
    yield case("parity run", [*PROBWORKS, "parity", "run", "parity.yaml"], "csv")


def _suites(setting: Setting) -> Iterator[Case]:
    folder = setting.folder
    tests = int((40 + setting.seed % 7) * setting.scale) if setting.large else 3
    sizes = {"seed": setting.seed, "tests": tests, "models": 25 if setting.large else 3}
    for name, package in {"ours": "probworks.suites", "theirs": "sciunit"}.items():
        (folder / f"{name}.py").write_text(SUITE.format(package=package, **sizes))
    # SciUnit writes its configuration into the home directory.
    peers = {"sciunit": ["env", f"HOME={folder}", sys.executable, "theirs.py"]}
    command = [*PROBWORKS, "suite", "ours.py"]

    def passes(package: str) -> list[bool]:
        return json.loads((folder / f"{package}.json").read_text())

    def library_agrees(_: str) -> None:
        assert passes("probworks.suites") == passes("sciunit")

    def command_agrees(_: str) -> None:
        scores = _ours(folder, command)["scores"]
        assert [score["outcome"] == "pass" for score in scores] == passes("sciunit")

    yield Case("suite, Python", [sys.executable, "ours.py"], peers, library_agrees)
    yield Case("suite, command", command, peers, command_agrees, exit_codes=(0, 1))


def _campaign(setting: Setting) -> Iterator[Case]:
    """Both checks as tasks, on the golden that `_tables` pinned. No peer runs campaigns."""
    folder = setting.folder
    (folder / "embedded.yaml").write_text("host: null\n")
    (folder / "tests.py").write_text(ON_BUILDS)
    build = {"command": 'cp "$PROBWORKS_CAMPAIGN_DIR"/current.csv out.csv'}
    campaign = {"name": "parity", "builds": {"only": build}, "outputs": ["out.csv"]}
    campaign["checks"] = {"golden": "parity.yaml", "suite": "tests.py"}
    (folder / "campaign.yaml").write_text(json.dumps(campaign))
    ours = ["env", f"PROBWORKS_HOME={folder / 'home'}", *PROBWORKS, "-l", folder / "embedded.yaml"]
    try:
        yield Case("campaign of a golden and 4 tests", [*ours, "run", "campaign.yaml"])
    finally:
        subprocess.run([*ours, "db", "stop"], capture_output=True)


def cases(setting: Setting) -> Iterator[Case]:
    yield from _suites(setting)
    yield from _tables(setting)
    yield from _campaign(setting)
    yield from _zarr(setting, 250 * setting.scale if setting.large else 5)
    if setting.large:
        yield from _fields(setting, "NetCDF", 2000 * setting.scale)
        yield from _fields(setting, "NetCDF deflated", 250 * setting.scale, zlib=True, complevel=1)
    else:
        yield from _fields(setting, "NetCDF", 5)
