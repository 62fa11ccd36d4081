"""Draw random ensembles from labelled runs, and count what each rule rejects."""

import csv
import hashlib
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from probworks.science.ensemble.check import check_stats
from probworks.science.ensemble.tolerance import derive_tolerances
from probworks.science.fields.projections import projections_path
from probworks.science.verdict.calibrated import calibrate
from probworks.science.verdict.distances import Reference, Run
from probworks.science.verdict.judgement import judge
from probworks.science.verdict.stored import read_run

from .runs import Label

RULES = ("calibrated", "probtest")
SWAPS = 300
Outcomes = dict[Label, list[str]]


def _swaps(fields: Path, reference: Run) -> Iterator[tuple[Label, Run]]:
    """Exchange two unequal cells of one level at one step. That moves only the projections.

    Cells that differ by under 1,000 units in the last place of their variable count apart.
    """
    rng, data = np.random.default_rng(0), xr.load_dataset(fields, decode_times=False)
    rows, made = reference.stats.rows, 0
    while made < SWAPS:
        row, step = rng.integers(len(rows)), rng.integers(reference.stats.steps)
        name = rows[row][1]
        level = [other for other in rows if other[1] == name].index(rows[row])
        cells = data[name].values[step].reshape(-1, np.prod(data[name].shape[-2:]))[level]
        valid = np.flatnonzero(np.isfinite(cells))
        pair = rng.choice(valid, 2, replace=False)
        rounding = 1000 * np.finfo(cells.dtype).eps * float(abs(data[name]).max())
        change = np.zeros(len(cells))
        change[pair] = cells[pair[::-1]] - cells[pair]
        if change.any():
            values = reference.projections.values.copy()
            stream = np.frombuffer(hashlib.shake_128(b"probworks").digest(len(cells)), np.uint8)
            signs = 1.0 - 2 * np.unpackbits(stream[:, None], axis=1, bitorder="little")
            values[row, step] += change @ signs / np.sqrt(len(valid))
            run = Run(reference.stats, replace(reference.projections, values=values))
            kind = "two_cells_swapped" if abs(change).max() > rounding else "nearly_equal_swapped"
            yield Label(f"swap_{(made := made + 1)}", kind, expected="fail"), run


def read_runs(folder: Path) -> dict[Label, Run]:
    """Read a folder whose files may be packed in `*.tar.xz`, as `projections_RUN.csv`."""
    runs = {}
    with tempfile.TemporaryDirectory() as scratch, (folder / "labels.csv").open() as file:
        place = folder
        for archive in folder.glob("*.tar.xz"):
            with tarfile.open(archive) as packed:
                packed.extractall(place := Path(scratch), filter="data")
        for path in list(Path(scratch).glob("projections_*.csv")):
            path.rename(projections_path(path.with_name(path.name.replace("projections", "stats"))))
        for row in csv.DictReader(file):
            path = place / f"stats_{row['run']}.csv"
            label = Label(row["run"], row["kind"], float(row["size"] or 0), row["expected"])
            runs[label] = read_run(path, projections=projections_path(path).exists())
    for fields in folder.glob("fields/ref.*nc"):
        runs |= dict(_swaps(fields, _reference(runs)))
    return runs


def _reference(runs: dict[Label, Run]) -> Run:
    return next(run for label, run in runs.items() if label.kind == "reference")


def outcomes(
    runs: dict[Label, Run], pool: str, members: int, draws: int
) -> tuple[dict[str, Outcomes], float]:
    """Judge the other members of the pool, and all builds, by each of `draws` ensembles.

    Also gives the mean of the false-alarm rates that these ensembles state.
    """
    base, rng = _reference(runs), np.random.default_rng(2027)
    own = [label for label in runs if label.kind == pool]
    own = [label for label in own if runs[label].projections or not base.projections]
    builds = [
        label for label in runs if label.kind.startswith("benign") or label.expected == "fail"
    ]
    found: dict[str, Outcomes] = {rule: defaultdict(list) for rule in RULES}
    stated = []
    for _ in range(draws):
        shuffled = [own[n] for n in rng.permutation(len(own))]
        chosen = {label.run: runs[label] for label in shuffled[:members]}
        tolerances = derive_tolerances(base.stats, (run.stats for run in chosen.values()))
        readers = {name: partial(chosen.get, name) for name in chosen}
        ensembles = {}
        for reference in map(Reference, (base, Run(base.stats))):
            calibration = calibrate(reference, readers, amplitude=own[0].size)
            ensembles[bool(reference.projections)] = (reference, calibration)
        stated.append(ensembles[bool(base.projections)][1].false_alarm_rate)
        for label in (*shuffled[members:], *builds):
            run = runs[label]
            found["calibrated"][label].append(judge(*ensembles[bool(run.projections)], run).outcome)
            passed = check_stats(base.stats, run.stats, tolerances.tolerances, factor=5).passed
            found["probtest"][label].append("pass" if passed else "fail")
    return found, float(np.mean(stated))


def _share(found: Outcomes, labels: Sequence[Label], outcome: str = "fail") -> float:
    return 100 * float(np.mean([each == outcome for label in labels for each in found[label]]))


def column(found: Outcomes) -> dict[str, str]:
    """Give false alarms, and for each ladder the smallest error from which 90 % catch all."""
    cells = {}
    for title, prefix in (("members", "member"), ("benign builds", "benign")):
        labels = [label for label in found if label.kind.startswith(prefix)]
        cells[f"{title} rejected, %"] = f"{_share(found, labels):.1f}"
        cells[f"{title} without verdict, %"] = f"{_share(found, labels, 'error'):.1f}"
    kinds = defaultdict(list)
    for label in found:
        if label.expected == "fail":
            kinds["f32_constants" if label.kind.startswith("f32") else label.kind].append(label)
    for kind, labels in kinds.items():
        if kind == "f32_constants" or not labels[0].size:
            kind, cell = f"{kind}, % caught", f"{_share(found, labels):.0f}"
        else:
            cell = "none"
            for label in sorted(labels, key=lambda label: -label.size):
                if _share(found, [label]) < 90:
                    break
                cell = f"1e{round(np.log10(label.size))}"
        cells[kind.replace("_", " ")] = cell
    return cells
