"""Folders of labelled runs: `labels.csv`, and `stats_RUN.csv` with its projections for each run.

A label says how a run was made, never how it was judged.
"""

import csv
import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from probworks.science.demo.model import Model, Parameters, initial_state, integrate
from probworks.science.demo.output import write_fields
from probworks.science.ensemble.seeds import member_seed
from probworks.science.fields.perturb import perturb_file
from probworks.science.fields.summary import summarise

EXAMPLE = Path(__file__).parents[2] / "examples" / "veros"


@dataclass(frozen=True)
class Label:
    run: str
    kind: str
    size: float | None = None
    expected: str = "pass"


Plan = Iterator[tuple[Label, Callable[[Path], object]]]
"""Each run's label, and what writes its `*.nc` into a folder."""


def record(plan: Plan, folder: Path) -> None:
    """Make the runs that the folder does not hold yet."""
    labels = []
    for label, write in plan:
        labels.append(asdict(label))
        if not (path := folder / f"stats_{label.run}.csv").exists():
            with tempfile.TemporaryDirectory() as scratch:
                write(Path(scratch))
                summarise(Path(scratch), ["*.nc"], projections=True).write(path)
    with (folder / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, labels[0])
        writer.writeheader()
        writer.writerows(labels)


def _ladder(kind: str, digits: range) -> Iterator[Label]:
    return (Label(f"bug_{kind}_1e-{k}", kind, 10.0**-k, "fail") for k in digits)


@dataclass(frozen=True)
class Regime:
    amplitude: float = 1e-14
    every: int = 6
    compute: str = "float64"
    write: str = "float64"
    digits: range = range(8, 15)


REGIMES = {
    "short": Regime(),
    "chaotic": Regime(every=24),
    "switches": Regime(1e-6, digits=range(1, 8)),
    "float32-model": Regime(1e-6, compute="float32", write="float32", digits=range(1, 7)),
    "float32-output": Regime(1e-8, write="float32", digits=range(1, 8)),
}


def demo_plan(regime: Regime, members: int, seed: int) -> Plan:
    plain, start = Parameters(), initial_state()
    integrate(Model(plain), start, 1, 20 + seed)
    ulp = float(np.finfo(regime.compute).eps)

    def run(parameters=plain, *, noise=0.0, member=0, regrouped=False, snow=0.0):
        def write(folder: Path) -> None:
            shake = np.random.default_rng([seed, member]).uniform(-noise, noise, start.shape)
            state = (start * (1 + shake)).astype(regime.compute)
            output = integrate(Model(parameters, regrouped=regrouped), state, 12, regime.every)
            output["snow"][5, 3, 4] += snow
            stored = {name: field.astype(regime.write) for name, field in output.items()}
            write_fields(folder / "out.nc", stored, range(12))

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
    yield Label("bug_snow", "snow_1e-20", expected="fail"), run(snow=1e-20)


def veros_plan(folder: Path, members: int) -> Plan:
    """Run examples/veros with the `veros` on PATH, which needs JAX beside it."""
    setup = folder.absolute() / "setup"
    if not (setup / "start.h5").exists():
        shutil.copytree(EXAMPLE, setup, dirs_exist_ok=True)
        subprocess.run([setup / "spin_up.sh"], check=True)
    constants = {"A_h": 2e6, "r_bot": 1e-5, "eke_c_k": 0.4, "c_eps": 0.7, "grav": 9.81}

    def run(settings: Mapping[str, float] = {}, member: int = 0, **environment: str):
        def write(scratch: Path) -> None:
            start = Path(shutil.copy(setup / "start.h5", scratch))
            if member:
                fields = [f"core/{name}" for name in ("temp", "salt", "u", "v", "tke", "eke")]
                perturb_file(start, start, fields, seed=member_seed(member), amplitude=1e-14)
            command = ["veros", "run", setup / "channel.py", "--loglevel", "warning"]
            for name, value in {"restart_input_filename": start.name, **settings}.items():
                command += ["-s", name, str(value)]
            subprocess.run(command, cwd=scratch, env=os.environ | environment, check=True)

        return write

    yield Label("ref", "reference"), run()
    for n in range(1, members + 1):
        yield Label(f"member_all_{n}", "member_all", 1e-14), run(member=n)
    yield Label("benign_jax", "benign_jax"), run(VEROS_BACKEND="jax")
    for name, way in (("up", math.inf), ("down", 0)):
        moved = {key: math.nextafter(value, way) for key, value in constants.items()}
        yield Label(f"benign_{name}", "benign_one_ulp"), run(moved)
    ladders = {
        "viscosity": ("A_h", range(11, 14)),
        "bottom_drag": ("r_bot", range(11, 14)),
        "eddy_coefficient": ("eke_c_k", range(9, 13)),
        "tke_dissipation": ("c_eps", range(9, 13)),
    }
    for kind, (name, digits) in ladders.items():
        for label in _ladder(kind, digits):
            yield label, run({name: constants[name] * (1 + label.size)})
