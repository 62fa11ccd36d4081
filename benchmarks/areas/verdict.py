"""`judge` beside probtest's `tolerance` and `check` (the variable PROBTEST), and the demo."""

import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from probworks.science.ensemble.tables import STATISTICS, Table, write_table
from probworks.science.fields.projections import PROJECTIONS, projections_path

from ..harness import PROBWORKS, Case, Setting, peer


def _judging(folder: Path, rng, members: int, variables: int, levels: int, steps: int) -> Case:
    """Both sides must pass the port. Ours also reads the projections."""
    rows = [("NetCDF:*.nc", f"v{v}", float(h)) for v in range(variables) for h in range(levels)]
    sizes = np.repeat(10 ** rng.uniform(-4, 5, variables), levels)[:, None, None]
    reference = sizes * rng.normal(1, 0.2, (len(rows), steps, 11))
    ids = [str(n) for n in range(1, members + 1)]
    for name, spread in {"ref": 0, "port": 1e-14, **dict.fromkeys(ids, 1e-13)}.items():
        noise = spread * 2.0 ** np.arange(steps)[:, None] * rng.normal(size=reference.shape)
        values, path = reference + sizes * noise, folder / f"{name}.csv"
        write_table(path, Table(rows, STATISTICS, values[..., :3]))
        write_table(projections_path(path), Table(rows, PROJECTIONS, values[..., 3:]))

    ours = ["--reference", folder / "ref.csv", "--members", folder / "[0-9]*", folder / "port.csv"]
    lines = (
        f"tolerance --ensemble-files {{member_id}}.csv --member-ids {','.join(ids)}",
        "check --reference-files ref.csv --current-files port.csv --factor 5",
    )
    theirs = [peer("PROBTEST", *line.split(), "--tolerance-files", "t.csv") for line in lines]
    chain = theirs[0] and ["env", "-C", folder, "sh", "-c", " && ".join(map(shlex.join, theirs))]
    return Case(f"judge, {members} members", [*PROBWORKS, "judge", *ours], {"probtest": chain})


def _demo(folder: Path) -> Iterator[Case]:
    (folder / "embedded.yaml").write_text("host: null\n")
    ours = ["env", f"PROBWORKS_HOME={folder / 'home'}", *PROBWORKS, "-l", folder / "embedded.yaml"]
    try:
        yield Case(
            "demo", [*ours, "demo"], prepare=lambda: shutil.rmtree(folder / "probworks-demo", True)
        )
    finally:
        subprocess.run([*ours, "db", "stop"], capture_output=True)


def cases(setting: Setting) -> Iterator[Case]:
    folder, rng = setting.folder, np.random.default_rng(setting.seed)
    small = int(rng.integers(5, 10)), int(rng.integers(8, 12)), 4
    if setting.large:
        large = int(setting.scale * rng.integers(62, 69)), int(rng.integers(57, 64)), 13
        yield _judging(folder / "wide", rng, 20, *large)
        yield _judging(folder / "many", rng, int(1000 * setting.scale), *small)
    else:
        yield _judging(folder / "small", rng, 20, *small)
        yield from _demo(folder)
