"""The numbers of `stats`, against the formulas of the stats format written out in plain NumPy."""

import hashlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.fields import blocks, reduction, runs
from probworks.science.fields.summary import summarise
from tests.field_files import by_row, netcdf

CELLS = {"pattern": "a.nc", "time_dim": "time", "horizontal_dims": ["ncells", "lat:lon"]}


def probtest_mean(row, valid=True):
    """Pieces of 8192, each summed pairwise by NumPy, are added in order."""
    valid = np.broadcast_to(valid, row.shape)
    row, total = np.where(valid, row, 0).astype(np.float64), 0.0
    for start in range(0, len(row), 8192):
        total += row[start : start + 8192].sum()
    return total / valid.sum()


def expected(values, fill=None):
    """Give [level, step, statistic] for values[step, level, ...]."""
    rows = values.reshape(*values.shape[:2], -1).swapaxes(0, 1)
    return [
        [[probtest_mean(r, r != fill), r[r != fill].max(), r[r != fill].min()] for r in level]
        for level in rows
    ]


def stats_of(folder, values, attrs=(), dims="time height ncells", output=(), **storage):
    netcdf(folder / "a.nc", {"x": (dims, values, dict(attrs))}, **storage)
    return summarise(folder, [{**CELLS, **dict(output)}]).stats.values


@st.composite
def layouts(draw):
    cells = st.sampled_from([1, 7, 8, 128, 129, 8192, 8193]) | st.integers(1, 30_000)
    grid = draw(st.tuples(cells) | st.tuples(st.integers(1, 90), st.integers(1, 300)))
    shape = (draw(st.integers(1, 3)), draw(st.integers(1, 3)), *grid)
    storage = {"format": draw(st.sampled_from(["NETCDF4"] * 3 + ["NETCDF3_CLASSIC"]))}
    if storage["format"] == "NETCDF4":
        storage["chunksizes"] = [draw(st.just(n) | st.integers(max(1, n // 5), n)) for n in shape]
        storage["zlib"], storage["shuffle"] = draw(st.booleans()), draw(st.booleans())
        storage["endian"] = draw(st.sampled_from(["native", "big"]))
    return shape, storage


@given(layouts(), st.sampled_from(["f4", "f8", "i4"]), st.booleans(), st.booleans())
def test_every_layout_gives_the_last_digit(tmp_path_factory, layout, dtype, masked, cramped):
    shape, storage = layout
    rng = np.random.default_rng(shape)
    values = rng.normal(0, 500, shape).astype(dtype)
    attrs = {"_FillValue": np.array(-9999, dtype)} if masked else {}
    if masked:
        values.reshape(*shape[:2], -1)[..., 1::3] = -9999
    dims = "time height ncells" if len(shape) == 3 else "time height lat lon"
    with pytest.MonkeyPatch.context() as patch:
        if cramped:  # so that small files are cut up as huge ones are
            patch.setattr(runs, "RESIDENT", 20_000)
            patch.setattr(reduction, "BLOCK", 10_000)
            patch.setitem(blocks.cuts.__kwdefaults__, "cells", 10_000)
        found = stats_of(tmp_path_factory.mktemp("run"), values, attrs, dims, **storage)
    assert found.tolist() == expected(values, -9999)


def test_the_order_of_summation_matters_to_these_tests():
    row = np.random.default_rng(0).normal(0, 500, 30_000)
    assert probtest_mean(row) != np.cumsum(row)[-1] / len(row)


def test_cells_that_are_not_neighbours_are_summed_as_stored(tmp_path):
    values = np.random.default_rng(1).normal(0, 500, (2, 9000, 3))
    found = stats_of(tmp_path, values, dims="time ncells height")
    assert found[..., 0].tolist() == (np.cumsum(values, axis=1)[:, -1] / 9000).T.tolist()
    assert found[..., 1].tolist() == values.max(axis=1).T.tolist()


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
@pytest.mark.parametrize("place", [0, 9000, 19_999])
def test_one_nan_spoils_its_row_and_no_other(tmp_path, nan, place):
    values = np.ones((1, 2, 20_000), "f4")
    values[0, 1, place] = nan
    found = stats_of(tmp_path, values, {"_FillValue": np.float32(-1)})
    np.testing.assert_array_equal(found[:, 0], [[1, 1, 1], [np.nan] * 3])


@pytest.mark.parametrize(
    ("cells", "attrs", "key", "statistics"),
    [
        ([1, np.inf, 3], {}, "auto", [np.inf, np.inf, 1]),
        ([-np.inf, np.inf, 3], {}, "auto", [np.nan, np.inf, -np.inf]),
        ([1, 1e20, 3], {"_FillValue": 1e20}, "auto", [2, 3, 1]),
        ([1, 8, 3], {"_FillValue": 8.0}, None, [4, 8, 1]),
        ([1, 8, np.nan, 3], {"_FillValue": 8.0}, "_FillValue", [2, 3, 1]),
        ([1, np.nan, 3], {"_FillValue": np.nan}, "auto", [2, 3, 1]),
        ([8, 8, 8], {"_FillValue": 8.0}, "auto", [np.nan] * 3),
        ([1, 9.969209968386869e36, 3], {}, "auto", [2, 3, 1]),
        ([1, 7, 8, 9, 3], {"_FillValue": 7.0, "missing_value": [8.0, 9.0]}, "auto", [2, 3, 1]),
        ([1, 7, np.nan], {"_FillValue": 7.0, "missing_value": [8.0, 9.0]}, "auto", [np.nan] * 3),
    ],
)
def test_missing_and_infinite_cells(tmp_path, cells, attrs, key, statistics):
    found = stats_of(tmp_path, np.array([[cells]], float), attrs, output={"fill_value_key": key})
    np.testing.assert_array_equal(found[0, 0], statistics)


def test_packed_values_are_unpacked(tmp_path):
    attrs = {"scale_factor": -0.5, "add_offset": 100.0, "_FillValue": np.int16(-1)}
    found = stats_of(tmp_path, np.array([[[2, -1, 6]]], "i2"), attrs)
    assert found.tolist() == [[[98, 99, 97]]]


def test_masked_short_integers_are_summed_in_float32_as_probtest_does(tmp_path):
    values, attrs = np.array([[[1, 1, 2, -1]]], "i2"), {"_FillValue": np.int16(-1)}
    found = stats_of(tmp_path, values, attrs, output={"fill_value_key": "_FillValue"})
    assert found[0, 0, 0] == float(np.float32(4 / 3))


@pytest.mark.parametrize("seed", range(4))
def test_the_sign_of_an_extreme_zero_is_numpys(tmp_path, seed):
    values = np.random.default_rng(seed).choice([0.0, -0.0, 1.0], (1, 8, 700))
    found = stats_of(tmp_path, values)
    assert np.signbit(found[:, 0, 2]).tolist() == np.signbit(values[0].min(axis=1)).tolist()


@pytest.mark.parametrize("storage", [{}, {"zlib": True, "chunksizes": (1, 2, 5000)}])
def test_projections_follow_their_definition_and_leave_the_stats_alone(tmp_path, storage):
    values = np.random.default_rng(2).normal(280, 5, (1, 2, 20_003))
    values[..., ::7] = -1
    netcdf(tmp_path / "a.nc", {"x": ("time z ncells", values, {"_FillValue": -1.0})}, **storage)

    summary = summarise(tmp_path, ["a.nc"], projections=True)

    stream = np.frombuffer(hashlib.shake_128(b"probworks").digest(20_003), np.uint8)
    for level, row in enumerate(values[0]):
        signed = (np.where(stream >> k & 1, -row, row)[row != -1] for k in range(8))
        exact = [math.fsum(terms) / math.sqrt(len(terms)) for terms in signed]
        found = by_row(summary.projections)["x", level][0]
        np.testing.assert_allclose(found, exact, rtol=0, atol=280 * 2e-15)
    assert summary.stats.values.tolist() == expected(values, -1)


def test_threads_do_not_change_a_digit(tmp_path, monkeypatch):
    values = np.random.default_rng(3).normal(0, 500, (3, 4, 100_000)).astype("f4")
    netcdf(tmp_path / "a.nc", dict.fromkeys("abc", ("time z ncells", values)))
    tables = []
    for threads in (1, 4):
        monkeypatch.setattr(blocks, "usable_cores", lambda threads=threads: threads)
        tables.append(summarise(tmp_path, ["a.nc"]).stats.values.tolist())
    assert tables[0] == tables[1] == expected(values) * 3
