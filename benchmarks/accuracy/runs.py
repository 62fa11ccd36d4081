"""Folders of labelled runs: `labels.csv`, and `stats_RUN.csv` with its projections for each run.

A label says how a run was made, never how it was judged.
"""

import csv
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import netCDF4
import numpy as np

from probworks.science.demo.model import Model, Parameters, initial_state, integrate
from probworks.science.demo.output import write_fields
from probworks.science.ensemble.seeds import member_seed
from probworks.science.fields.perturb import perturb_file
from probworks.science.fields.summary import summarise

EXAMPLE = Path(__file__).parents[2] / "examples" / "veros"
OUTPUT, FIELDS = "out.nc", "fields/ref.nc"


@dataclass(frozen=True)
class Label:
    run: str
    kind: str
    size: float | None = None
    expected: str = "pass"


Plan = Iterator[tuple[Label, Callable[[Path], object]]]
"""Each run's label, and what writes its `OUTPUT` into a folder."""


def record(plan: Plan, folder: Path) -> None:
    """Make the runs that the folder does not hold yet. The reference's fields are kept."""
    labels = []
    for label, write in plan:
        labels.append(asdict(label))
        if not (path := folder / f"stats_{label.run}.csv").exists():
            with tempfile.TemporaryDirectory() as scratch:
                write(Path(scratch))
                if label.kind == "reference":
                    (folder / FIELDS).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(Path(scratch, OUTPUT), folder / FIELDS)
                summarise(Path(scratch), [OUTPUT], projections=True).write(path)
    with (folder / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, labels[0])
        writer.writeheader()
        writer.writerows(labels)


def _ladder(kind: str, digits: range) -> Iterator[Label]:
    return (Label(f"bug_{kind}_1e-{k}", kind, 10.0**-k, "fail") for k in digits)


def _edited(folder: Path, name: str, where: slice, change: Callable) -> Callable[[Path], None]:
    """Write the reference's output with the levels `where` of one variable changed."""

    def write(scratch: Path) -> None:
        with netCDF4.Dataset(shutil.copy(folder / FIELDS, scratch / OUTPUT), "a") as file:
            file[name][:, where] = change(file[name][:, where])

    return write


def _shifted(folder: Path, name: str) -> tuple[Label, Callable[[Path], None]]:
    label = Label("bug_shifted", "shifted_field", expected="fail")
    return label, _edited(folder, name, slice(None), partial(np.roll, shift=1, axis=-1))


@dataclass(frozen=True)
class Regime:
    amplitude: float = 1e-14
    every: int = 6
    compute: str = "float64"
    write: str = "float64"
    digits: range = range(9, 15)
    saturation: float = Parameters.saturation


_SINGLE = Regime(1e-6, compute="float32", write="float32", digits=range(1, 7))
REGIMES = {
    "short": Regime(),
    "chaotic": Regime(every=60),  # until the spread has saturated
    "switches": Regime(1e-6, digits=range(1, 7)),  # rain starts a step early in some members
    "float32-dry": replace(_SINGLE, saturation=1.0),
    "float32-switches": _SINGLE,
    "float32-output": Regime(every=24, write="float32", digits=range(4, 13)),
}


def demo_plan(folder: Path, regime: Regime, members: int, seed: int) -> Plan:
    plain, start = Parameters(saturation=regime.saturation), initial_state()
    start[1:4] += np.random.default_rng(seed).normal(0, 0.3, start[1:4].shape)
    integrate(Model(plain), start, 1, 24)
    ulp = float(np.finfo(regime.compute).eps)

    def run(parameters=plain, *, noise=0.0, member=0, regrouped=False, snow=0.0):
        def write(scratch: Path) -> None:
            shake = np.random.default_rng([seed, member]).uniform(-noise, noise, start.shape)
            state = (start * (1 + shake)).astype(regime.compute)
            output = integrate(Model(parameters, regrouped=regrouped), state, 12, regime.every)
            output["snow"][5, 3, 4] += snow
            stored = {name: field.astype(regime.write) for name, field in output.items()}
            write_fields(scratch / OUTPUT, stored, range(12))

        return write

    def scaled(name: str, error: float) -> Parameters:
        return replace(plain, **{name: getattr(plain, name) * (1 + error)})

    yield Label("ref", "reference"), run()
    for n in range(1, members + 1):
        label = Label(f"member_all_{n}", "member_all", regime.amplitude)
        yield label, run(noise=regime.amplitude, member=n)
    yield Label("benign_regrouped", "benign_regrouped"), run(regrouped=True)
    for name in ("gravity", "coriolis", "viscosity", "saturation", "gust_rate"):
        yield Label(f"benign_{name}", "benign_one_ulp"), run(scaled(name, ulp), regrouped=True)
    for name in ("viscosity", "drag", "evaporation"):
        for label in _ladder(name, regime.digits):
            yield label, run(scaled(name, label.size), regrouped=True)
    yield Label("bug_snow", "snow_of_1e-20", expected="fail"), run(snow=1e-20)
    yield _shifted(folder, "h")


CONSTANTS = {
    "viscosity": ("A_h", 2e6),
    "drag": ("r_bot", 1e-5),
    "eddy_coefficient": ("eke_c_k", 0.4),
    "tke_dissipation": ("c_eps", 0.7),
}
PHYSICS = {"enable_superbee_advection": True, "enable_noslip_lateral": True}


def veros_plan(folder: Path, members: int, precision: str) -> Plan:
    """Run examples/veros with a flux limiter and no-slip walls."""
    setup = folder.absolute().parent / "veros-setup"
    if not (setup / "start.h5").exists():
        shutil.copytree(EXAMPLE, setup, dirs_exist_ok=True)
        subprocess.run([setup / "spin_up.sh"], check=True)
    double = precision == "float64"
    amplitude, digits = (1e-14, range(9, 14)) if double else (1e-6, range(1, 6))

    def run(settings: Mapping[str, float] = {}, member: int = 0, backend: str = "numpy"):
        def write(scratch: Path) -> None:
            start = Path(shutil.copy(setup / "start.h5", scratch))
            if member:
                fields = [f"core/{name}" for name in ("temp", "salt", "u", "v", "tke", "eke")]
                perturb_file(start, start, fields, seed=member_seed(member), amplitude=amplitude)
            command = ["veros", "run", setup / "channel.py", "--loglevel", "warning"]
            command += ["--backend", backend, "--float-type", precision]
            for name, value in {
                "restart_input_filename": start.name,
                **PHYSICS,
                **settings,
            }.items():
                command += ["-s", name, str(value)]
            subprocess.run(command, cwd=scratch, check=True)
            (scratch / "channel.snapshot.nc").rename(scratch / OUTPUT)

        return write

    yield Label("ref", "reference"), run()
    for n in range(1, members + 1):
        yield Label(f"member_all_{n}", "member_all", amplitude), run(member=n)
    yield Label("benign_jax", "benign_jax"), run(backend="jax")
    constants = dict(CONSTANTS.values(), grav=9.81)
    for name, way in (("up", 1), ("down", -1)):
        ulp = way * float(np.finfo(precision).eps)
        moved = {key: value * (1 + ulp) for key, value in constants.items()}
        yield Label(f"benign_{name}", "benign_one_ulp"), run(moved)
    for kind, (name, value) in CONSTANTS.items():
        for label in _ladder(kind, digits):
            yield label, run({name: value * (1 + label.size)})
    for label in _ladder("small_variable", range(1, 14) if double else digits):
        yield label, _edited(folder, "tke_diss", slice(2, 3), partial(np.multiply, 1 + label.size))
    yield _shifted(folder, "temp")
