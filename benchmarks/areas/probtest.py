"""probtest's commands on stats and feedback files, beside probtest (the variable PROBTEST)."""

import json
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np

from probworks.science.ensemble.feedback_check import read_feedback_tolerances
from probworks.science.ensemble.tables import (
    STATISTICS,
    Table,
    read_stats,
    read_tolerances,
    write_table,
)
from probworks.science.ensemble.tolerance import derive_tolerances

from ..harness import PROBWORKS, Case, Setting, peer

MEMBERS = 50
_MODEL = """\
seed=0
mkdir -p out_wave
awk -v seed=$seed 'BEGIN { srand(seed); print "step,mass"
  for (n = 1; n < 9; n++) printf "%d,%.17g\\n", n, n + 1e-12 * rand() }' > out_wave/sums.csv
"""


def write_ensemble(folder: Path, rng, variables: int, levels: int, steps: int) -> None:
    """Write stats whose members stray further at each step, each variable at its own pace."""
    rows = [("NetCDF:*.nc", f"v{v}", float(h)) for v in range(variables) for h in range(levels)]
    sizes = np.repeat(10 ** rng.uniform(-4, 5, variables), levels)[:, None, None]
    reference = sizes * rng.normal(1, 0.2, (len(rows), steps, 3))
    write_table(folder / "stats_ref.csv", Table(rows, STATISTICS, reference))
    for member in range(1, MEMBERS + 1):
        pace = np.repeat(rng.lognormal(0, 0.6, variables), levels)[:, None, None]
        noise = 1e-13 * pace * 2.0 ** np.arange(steps)[:, None] * rng.normal(size=reference.shape)
        stats = Table(rows, STATISTICS, reference * (1 + noise))
        write_table(folder / f"stats_{member}.csv", stats)


def write_feedback(path: Path, seed: int, reports: int, member: int) -> None:
    """Write the same observations each time, with the reports in the member's own order."""
    rng, own = np.random.default_rng(seed), np.random.default_rng([seed, member])
    lengths = rng.integers(1, 40, reports)
    order, count = own.permutation(reports), int(lengths.sum())
    starts = np.cumsum(lengths) - lengths
    within = np.arange(count) - np.repeat(
        np.cumsum(lengths[order]) - lengths[order], lengths[order]
    )
    rows = np.repeat(starts[order], lengths[order]) + within
    names = np.array([f"S{n}" for n in range(reports)], "S10").view("S1").reshape(reports, 10)
    header = {"l_body": lengths.astype("i4"), "statid": names}
    header |= {name: rng.uniform(-90, 90, reports).astype("f4") for name in ("lat", "lon")}
    for name in ("time_nomi", "codetype", "obstype", "r_state", "r_check"):
        header[name] = rng.integers(0, 200, reports, "i2")
    body = {
        name: rng.uniform(0, 1e5, count).astype("f4") for name in ("level", "obs", "e_o", "bcor")
    }
    body |= {name: rng.integers(0, 9, count, "i2") for name in ("varno", "state", "check", "flags")}
    values = rng.normal(280, 10, count) * (1 + 1e-14 * own.uniform(-1, 1, count))
    path.parent.mkdir()
    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.n_hdr, file.n_body = reports, count
        for name, size in (("d_hdr", reports), ("d_body", count), ("d_veri", 1), ("char10", 10)):
            file.createDimension(name, size)
        for name, column in header.items():
            dimensions = ("d_hdr", "char10")[: column.ndim]
            file.createVariable(name, column.dtype, dimensions)[:] = column[order]
        for name, column in body.items():
            file.createVariable(name, column.dtype, ("d_body",))[:] = column[rows]
        file.createVariable("veri_data", "f8", ("d_veri", "d_body"))[:] = values[rows]


def _case(name: str, line: str, target: float, agree, *, with_peer: bool = True, **more) -> Case:
    """Both sides get the same line; WHO in it tells their files apart."""

    def arguments(who: str) -> list[str]:
        return ["--log-file", f"{who}.log", *line.replace("WHO", who).split()]

    peers = {"probtest": peer("PROBTEST", *arguments("probtest"))} if with_peer else {}
    return Case(name, [*PROBWORKS, *arguments("ours")], peers, lambda _: agree(), target, **more)


def _chain(folder: Path) -> Iterator[Case]:
    """A campaign beside probtest's four commands. The model takes no time."""
    (folder / "wave.run").write_text(_MODEL)
    (folder / "embedded.yaml").write_text("host: null\n")
    for who in ("ours", "probtest"):
        keys = {
            "run_dir": str(folder),
            "run_script_name": "wave.run",
            "perturbed_run_script_name": "wave_{member_id}.run",
            "experiment_name": "wave",
            "perturbed_experiment_name": "wave_{member_id}",
            "lhs": ["seed"],
            "rhs_new": ["{seed}"],
            "submit_command": "sh",
            "parallel": True,
            "model_output_dir": "out_wave",
            "perturbed_model_output_dir": "out_wave_{member_id}",
            "file_id": [["sums", "sums.csv"]],
            "file_specification": [{"sums": {"format": "csv", "parser_args": {"index_col": 0}}}],
            "ensemble": True,
            "stats_file_name": "sums_{member_id}.csv",
            "ensemble_files": "sums_{member_id}.csv",
            "tolerance_files": f"{who}_sums.csv",
            "reference_files": "sums_ref.csv",
            "current_files": "sums_1.csv",
            "factor": 5,
        }
        (folder / f"{who}_chain.json").write_text(json.dumps({"default": keys}))

    def agree(_: str) -> None:
        ours, theirs = (read_tolerances(folder / f"{who}_sums.csv") for who in ("ours", "probtest"))
        np.testing.assert_allclose(ours.values, theirs.values, rtol=0, atol=1e-15)

    theirs = peer("PROBTEST")
    loop = "for step in run-ensemble stats tolerance check; do {} $step || exit; done"
    chain = theirs and [
        "env",
        "PROBTEST_CONFIG=probtest_chain.json",
        "sh",
        "-c",
        loop.format(shlex.join(theirs)),
    ]
    ours = ["env", f"PROBWORKS_HOME={folder / 'home'}", *PROBWORKS, "-l", folder / "embedded.yaml"]
    try:
        run = [*ours, "run", "ours_chain.json"]
        yield Case("run probtest.json, 10 members", run, {"probtest": chain}, agree)
    finally:
        subprocess.run([*ours, "db", "stop"], capture_output=True)


def cases(setting: Setting) -> Iterator[Case]:
    folder, rng = setting.folder, np.random.default_rng(setting.seed)
    if setting.large:
        shape = int(setting.scale * rng.integers(62, 69)), int(rng.integers(57, 64)), 13
    else:
        shape = int(rng.integers(5, 10)), int(rng.integers(8, 12)), 4
    write_ensemble(folder, rng, *shape)
    reports = int((50_000 * setting.scale if setting.large else 200) * rng.uniform(0.9, 1.1))
    for member, name in enumerate(("run", "run1", "run2")):
        write_feedback(folder / name / "fofTEMP.nc", setting.seed, reports, member)

    def both(name: str) -> list[Path]:
        return [folder / name.replace("WHO", who) for who in ("ours", "probtest")]

    def same_numbers(name: str, read) -> None:
        # probtest's reader is off by up to 3e-16 on this scale.
        np.testing.assert_allclose(*map(read, both(name)), rtol=0, atol=1e-15)

    def same_lines(start: str, name: str = "WHO.log") -> None:
        ours, theirs = (
            [line for line in path.read_text().splitlines() if line.startswith(start)]
            for path in both(name)
        )
        assert ours == theirs != [], (ours, theirs)

    def drawn() -> None:
        assert all(path.stat().st_size for path in both("WHO/check_plot.png"))

    yield Case(
        "--help", [*PROBWORKS, "--help"], {"probtest": peer("PROBTEST", "--help")}, target=10
    )
    line = "init --config WHO.json --experiment-name x --file-id NetCDF *.nc"
    yield _case("init", line, 2, lambda: same_lines('    "model_output_dir"', "WHO.json"))
    (folder / "x.run").write_text(
        "echo x\nfolder=${base}/x\n&nml\n lev = 1, 2 ! levels\n/\n" * 300 + "&nml\n seed = 0\n/\n"
    )
    line = (
        f"run-ensemble --dry --run-dir {folder} --run-script-name x.run"
        " --lhs seed --rhs-new {seed}"
        " --perturbed-run-script-name WHO_{member_id}.run --experiment-name x --member-ids "
        + ",".join(map(str, range(1, 121 if setting.large else 11)))
        + " --perturbed-experiment-name x_{member_id}"
    )
    yield _case("run-ensemble --dry", line, 2, lambda: same_lines("", "WHO_7.run"))

    ensemble = "--ensemble-files stats_{member_id}.csv"
    line = f"tolerance {ensemble} --tolerance-files WHO.csv"
    yield _case(
        "tolerance, 10 members",
        line,
        3,
        lambda: same_numbers("WHO.csv", lambda p: read_tolerances(p).values),
    )
    stats = (read_stats(folder / f"stats_{name}.csv") for name in ("ref", *range(1, 11)))
    write_table(folder / "tolerance.csv", derive_tolerances(next(stats), stats).tolerances)
    files = "--reference-files stats_ref.csv --current-files stats_20.csv"
    files += " --tolerance-files tolerance.csv"
    for name, factor, code in (("check that passes", 50, 0), ("check that fails", 0.2, 1)):
        line = f"check {files} --factor {factor}"
        yield _case(name, line, 3, lambda: same_lines("RESULT"), exit_codes=[code])
    yield _case("check-plot", f"check-plot {files} --factor 2 --savedir WHO", 2, drawn)
    for members in (12, MEMBERS):
        line = (
            f"select-members {ensemble} --total-member-count {members} --max-member-count 10 "
            "--tolerance-files WHO_chosen.csv --selected-members-file-name WHO.txt"
        )
        name, target = f"select-members, {members} members", 50 if setting.large else 2
        yield _case(name, line, target, lambda: same_lines("", "WHO.txt"), with_peer=members == 12)

    line = "fof-compare --file1 run/fof{fof_type}.nc --file2 run1/fof{fof_type}.nc --fof-types TEMP"
    yield _case("fof-compare", line, 3, lambda: same_lines("Files are"))
    for member in (1, 2):
        (folder / f"run_member_id_{member}").symlink_to(f"run{member}")
    line = (
        "tolerance --ensemble-files run{member_type}{member_id}/fofTEMP.nc --member-ids 1,2 "
        "--tolerance-files WHO_obs.csv"
    )
    yield _case(
        "tolerance, feedback files",
        line,
        3,
        lambda: same_numbers("WHO_obs.csv", read_feedback_tolerances),
    )
    if not setting.large:
        yield from _chain(folder)
