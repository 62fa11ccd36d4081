"""Hold `evaluate score` to results that AtmoRep's own writer stored."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from probworks.science.masking.api import score
from probworks.science.masking.folder import open_results
from probworks.science.masking.stitching import Mosaic


def check(folder: Path) -> None:
    """Raise AssertionError unless a case of the kind `atmorep_output` is reproduced."""
    case = json.loads((folder / "case.json").read_text())
    compare = _compare_tokens if case["expected"].endswith(".csv") else _compare_stitched
    compare(folder / case["path"], folder / case["expected"], case["tolerance"])


def _compare_tokens(results, expected, tolerance):
    ours = pd.DataFrame(score(results).by_sample).rename(columns={"level": "ml"})
    theirs = pd.read_csv(expected)
    np.testing.assert_allclose(ours[theirs.columns], theirs, **tolerance)


def _compare_stitched(results, expected, tolerance):
    theirs = xr.load_dataset(expected).rename(ml="level")
    for rule, name in ("last", "pred_last_tile"), ("mean", "pred_mean_of_tiles"):
        with tempfile.TemporaryDirectory() as scratch:
            score(results, overlap_rule=rule, stitch_to=scratch)
            truth = xr.load_dataarray(Path(scratch, "truth.nc"))
            forecast = xr.load_dataarray(Path(scratch, "forecast.nc")).squeeze("time")
        valid = (forecast.time + forecast.prediction_timedelta).values
        forecast = forecast.drop_vars("time").rename(prediction_timedelta="time")
        for ours, wanted in (truth, "target"), (forecast.assign_coords(time=valid), name):
            xr.testing.assert_allclose(ours, theirs[wanted], check_dim_order=False, **tolerance)
    with open_results(results) as opened:
        bands = Mosaic(opened).bands(next(iter(opened.leaves)), 0, "last")
        cover = np.concatenate([band.cover for band in bands])
    np.testing.assert_array_equal(cover, theirs.tiles_covering)
