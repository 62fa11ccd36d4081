"""Runs of a make-believe model, reduced by plain NumPy from the definitions."""

import hashlib
from functools import partial

import numpy as np

from probworks.science.ensemble.tables import Table, write_table
from probworks.science.verdict.calibrated import calibrate
from probworks.science.verdict.distances import Reference, Run
from probworks.science.verdict.judgement import judge

STEPS, LEVELS, CELLS = 6, 4, 60
_STREAM = hashlib.shake_128(b"probworks").digest(CELLS)
_SIGNS = np.array([[-1 if byte >> k & 1 else 1 for k in range(8)] for byte in _STREAM])


def fields(**more):
    """Give `[level, step, cell]` of a large, a signed and a tiny variable."""
    noise = np.random.default_rng(0).normal(size=(3, LEVELS, STEPS, CELLS))
    return {"T": 280 + 5 * noise[0], "u": 10 * noise[1], "q": 1e-12 * np.exp(noise[2]), **more}


def shaken(given, seed, spread=1e-14):
    """`spread` is a number, one for each step, or a mapping of variables to either."""
    rng, found = np.random.default_rng(seed), {}
    for name, values in given.items():
        size = spread.get(name, 1e-14) if isinstance(spread, dict) else spread
        found[name] = values * (1 + np.reshape(size, (-1, 1)) * rng.uniform(-1, 1, values.shape))
    return found


def members_of(given, count=20, spread=1e-14):
    return [shaken(given, seed, spread) for seed in range(1, count + 1)]


def scaled(given, name, error, where=...):
    values = given[name].copy()
    values[where] *= 1 + error
    return given | {name: values}


def as_float32(given):
    return {name: values.astype(np.float32).astype(float) for name, values in given.items()}


def run(given, projections=True):
    rows = [("NetCDF:*.nc", name, 10 * n) for name in given for n in range(len(given[name]))]
    values = np.concatenate(list(given.values()))
    stats = np.dstack([values.mean(axis=2), values.max(axis=2), values.min(axis=2)])
    sums = Table(rows, [f"p{k}" for k in range(8)], values @ _SIGNS / np.sqrt(CELLS))
    return Run(Table(rows, ("mean", "max", "min"), stats), sums if projections else None)


def write(path, given, projections=True):
    made = run(given)
    write_table(path, made.stats)
    if projections:
        write_table(path.with_suffix(".projections.csv"), made.projections)


class Ensemble:
    def __init__(self, given, members, *, amplitude=1e-14, projections=True, **options):
        self._run = partial(run, projections=projections)
        self.reference = Reference(self._run(given))
        readers = {f"m{n}": partial(self._run, each) for n, each in enumerate(members, 1)}
        self.calibration = calibrate(self.reference, readers, amplitude=amplitude, **options)
        diagnosis = self.calibration.diagnosis
        self.findings = {each["kind"]: each["names"] for each in diagnosis.findings}
        self.visible = {each["variable"]: each for each in diagnosis.visible}

    def judge(self, given):
        return judge(self.reference, self.calibration, self._run(given))
