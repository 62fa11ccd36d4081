"""Run recorded verification cases: python verification.py CASES_DIR [NAME ...].

Each case is put into the words of a configuration file and given to `probworks verify`.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import atmorep
import numpy as np
import xarray as xr
from click.testing import CliRunner

from probworks.cli.main import program

_SIDES = {"predictions": "forecast", "targets": "truth", "both": "both"}
_SAME = ("variables", "levels", "init_times")


def probworks(*arguments):
    done = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output


def _source(folder, given):
    entry = {"kind": given["kind"], "path": str(folder / given["path"])}
    entry |= {k: given[k] for k in ("years", "time_column", "closest_report_only") if k in given}
    if names := given.get("rename_dimensions", {}) | given.get("rename_variables", {}):
        entry["rename"] = names
    if "latency_hours" in given:
        entry["latency"] = given["latency_hours"]
    if "tolerance_minutes" in given:
        entry["tolerance"] = f"{given['tolerance_minutes']}min"
    entry["interpolation"] = [
        step | {"step": "to_truth"} if step["step"] == "to_stations" else step
        for step in given.get("interpolation", [])
    ]
    return entry


def _aggregation(given):
    missing = "mask" if given.get("mask_missing_truth") else "propagate"
    bins = [dict(entry) for entry in given.get("bins", [])]
    for entry in bins:
        if entry["by"] in ("sets", "time_unit_sets", "land_sea"):
            entry["with_global"] = True
        if entry["by"] == "sets":
            entry["with_complements"] = True
    return {
        "reduce": given["reduce"],
        "weights": given.get("weights", []),
        "bins": bins,
        "missing": "skip" if given.get("skip_missing") else missing,
    }


def _configuration(folder, case):
    config = {key: case[key] for key in _SAME if key in case}
    config |= {k: str(folder / case[k]) for k in ("climatology", "static") if k in case}
    config |= {k: _source(folder, case[k]) for k in ("forecast", "truth", "baseline") if k in case}
    metrics = {
        name: m | {"transforms": [t | {"on": _SIDES[t["on"]]} for t in m.get("transforms", [])]}
        for name, m in case["metrics"].items()
    }
    aggregation = _aggregation(case["aggregation"])
    if "inference" in case:
        aggregation["reduce"] = [*aggregation["reduce"], case["inference"]["unit"]]
    return config | {
        "lead_times": case["lead_hours"],
        "metrics": metrics,
        "aggregation": aggregation,
    }


def _verify(config, scratch, group=None):
    (scratch / "verify.yaml").write_text(json.dumps(config))
    probworks("verify", scratch / "verify.yaml", "--output", scratch / "ours.nc")
    return xr.load_dataset(scratch / "ours.nc", group=group, decode_timedelta=True)


def _by_label(ours, expected):
    assert set(ours.dims) == set(expected.dims), f"{expected.name} has {ours.dims}"
    assert dict(ours.sizes) == dict(expected.sizes), f"{expected.name} has {dict(ours.sizes)}"
    return ours.sel({d: expected[d].values for d in expected.indexes}).transpose(*expected.dims)


def _close(ours, expected, rtol, atol):
    same = np.isclose(_by_label(ours, expected), expected, rtol, atol, equal_nan=True)
    assert same.all(), f"{expected.name} differs in {np.count_nonzero(~same)} of {same.size} values"


def _compare(ours, path, tolerance):
    expected = xr.load_dataset(path, decode_timedelta=True)
    assert set(ours) == set(expected), f"the variables differ: {set(ours) ^ set(expected)}"
    for name in expected:
        _close(ours[name], expected[name], tolerance["rtol"], tolerance["atol"])


def _check_inference(folder, case, scratch):
    expected, tolerance = (
        xr.load_dataset(folder / case["expected"], decode_timedelta=True),
        case["tolerance"],
    )
    shared = {key: case["inference"][key] for key in ("alpha", "null_value")}
    found = {}
    for label, given in case["inference"]["methods"].items():
        method = given | shared | {"method": given["method"].removesuffix("_ewc")}
        if "cluster" in method:
            method["cluster"] = {"calendar day of init_time": "date"}[method["cluster"]]
        found[label] = _verify(
            _configuration(folder, case) | {"inference": method}, scratch, "inference"
        )
    for name in expected:
        label, quantity, score = name.split(".", 2)
        rtol, atol = tolerance["rtol"], tolerance["atol"]
        if "p_value_atol" in tolerance:
            error = expected[f"{label}.standard_error.{score}"].transpose(*expected[name].dims)
            bounds = rtol, tolerance["bounds_atol_in_standard_errors"] * error.values
            rtol, atol = {
                "standard_error": (tolerance["standard_error_rtol"], atol),
                "p_value": (rtol, tolerance["p_value_atol"]),
                "lower": bounds,
                "upper": bounds,
            }.get(quantity, (rtol, atol))
        _close(found[label][f"{quantity}.{score}"], expected[name], rtol, atol)


def _check_command(folder, case, scratch):
    outputs = [case[key] for key in ("expected", "expected_state") if key in case]
    arguments = [
        f"{flag}={scratch / value}" if value in outputs else f"{flag}={value}"
        for flag, value in (argument.split("=", 1) for argument in case["arguments"])
    ]
    with contextlib.chdir(folder):
        probworks("verify", *arguments)
    for name in outputs:
        _compare(
            xr.load_dataset(scratch / name, decode_timedelta=True), folder / name, case["tolerance"]
        )


def check(folder, scratch):
    case = json.loads((folder / "case.json").read_text())
    if case.get("kind") == "atmorep_output":
        atmorep.check(folder)
    elif case.get("kind") == "command":
        _check_command(folder, case, scratch)
    elif case.get("kind") == "combine":
        folders = ["--input_dir", folder / case["input_dir"], "--output_dir", scratch]
        probworks("verify", "combine", *folders, "--mode", case["mode"])
        ours = xr.load_dataset(scratch / f"{case['mode']}.zarr", engine="zarr")
        _compare(ours, folder / case["expected"], case["tolerance"])
    elif "inference" in case:
        _check_inference(folder, case, scratch)
    else:
        ours = _verify(_configuration(folder, case), scratch)
        _compare(ours, folder / case["expected"], case["tolerance"])


def main(cases, *names):
    folders = sorted(path.parent for path in Path(cases).absolute().glob("*/case.json"))
    folders, failed = [f for f in folders if not names or f.name.startswith(names)], 0
    for folder in folders:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                check(folder, Path(scratch))
            except Exception as error:
                failed += 1
                print(f"FAIL {folder.name}: {type(error).__name__}: {error}")
    print(f"{len(folders) - failed} passed, {failed} failed")
    return int(failed > 0 or not folders)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
