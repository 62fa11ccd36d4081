"""Scorecards of real result files: their numbers, their picture, and their page in a browser."""

import json

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.image import imread
from scipy import stats

from benchmarks import interval_coverage
from probworks.cli.main import program
from probworks.reports.scorecard import SHADES, score_text
from probworks.science.verification import api as pv

STARTS = np.arange("2020-01-01", "2020-02-10", dtype="M8[D]").astype("M8[ns]")
LEADS = np.array([1, 2, 3, 5], "m8[D]").astype("m8[ns]")
HOSTILE = "</script><img><script>alert(1)</script> $\\bad{$ <!--"


def errors(seed, size=1.0, offset=0.0, starts=STARTS, columns=8):
    axes = {"init_time": starts, "lead_time": LEADS, "level": [500, 850]}
    axes |= {"latitude": [-10.0, 10.0], "longitude": np.arange(columns) * 360 / columns}
    values = np.random.default_rng(seed).standard_normal([len(axis) for axis in axes.values()])
    return xr.DataArray(values * size + offset, axes, name="temperature", attrs={"units": "K"})


def result(path, forecast, metrics=None, missing="propagate"):
    """Score against a truth of 0, so that the forecast is the error."""
    truth = xr.zeros_like(forecast.isel(init_time=0, lead_time=0, drop=True))
    metrics = metrics or {"mse": pv.mse(), "bias": pv.bias()}
    regions = pv.regions({"global": None, "north": {"latitude": [0, 90]}})
    sides = forecast.to_dataset(), pv.constant(truth.to_dataset())
    job = pv.Evaluation(
        *sides, metrics, aggregation=pv.Aggregation(bins=[regions], missing=missing)
    )
    pv.write_result(path, job.state())
    return path


OLD, NEW = errors(1, offset=-0.5), errors(2, np.array([1, 1, 1.3, 0.6])[:, None, None, None], 0.5)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    return result(folder / "old.nc", OLD), result(folder / "new.nc", NEW)


def call(*arguments, code=0):
    done = CliRunner().invoke(program, ["scorecard", *map(str, arguments)], catch_exceptions=False)
    assert code is None or done.exit_code == code, done.output
    return done.output


def card(*arguments):
    return json.loads(call(*arguments, "--json"))


def cells(found, **wanted):
    wanted = {"model": "new", "region": "Global"} | wanted
    return [cell for cell in found["cells"] if wanted.items() <= cell.items()]


def test_changes_tests_and_the_false_discovery_rate_agree_with_scipy(pair):
    found = card(*pair, "--method", "t_iid")

    def per_start(values):
        means = values.mean(["latitude", "longitude"]).isel(lead_time=[0, 2, 3])
        return means.transpose("init_time", "level", "lead_time").values.reshape(len(STARTS), -1)

    # The old model's bias is negative: its distance from 0 is what counts.
    old = np.hstack([per_start(OLD**2), -per_start(OLD)])
    new = np.hstack([per_start(NEW**2), per_start(NEW)])
    test, shown = stats.ttest_rel(new, old), cells(found)
    q = stats.false_discovery_control(test.pvalue)
    assert [cell["change"] for cell in shown] == pytest.approx(
        100 * (new.mean(0) / old.mean(0) - 1)
    )
    assert [cell["q_value"] for cell in shown] == pytest.approx(q, rel=1e-4)
    lower = 100 * test.confidence_interval().low / old.mean(0)
    assert [cell["lower"] for cell in shown] == pytest.approx(lower, rel=1e-5)
    assert [cell["mark"] for cell in shown] == 2 * [None, "worse", "better"] + 6 * [None]


def test_a_p_value_below_alpha_is_not_marked_unless_it_survives_the_control(pair):
    shown = cells(card(*pair, "--metric", "bias"))
    alpha = min(cell["p_value"] for cell in shown) * 1.01

    assert not any(c["mark"] for c in cells(card(*pair, "--metric", "bias", "--alpha", alpha)))


def test_the_default_test_is_that_of_verify(pair, tmp_path):
    def state(forecast):
        truth = pv.constant(
            xr.zeros_like(forecast[0, 0]).drop_vars(["init_time", "lead_time"]).to_dataset()
        )
        return pv.Evaluation(forecast.to_dataset(), truth, {"rmse": pv.rmse()}).state()

    for name, forecast in ("old", OLD), ("new", NEW):
        pv.write_result(tmp_path / f"{name}.nc", state(forecast))

    shown = cells(card(tmp_path, "--reference", "old", "--lead", "2d"), region="All points")

    wanted = pv.infer(state(NEW), pv.t_hac(), state(OLD))["p_value.rmse.temperature"]
    assert [cell["p_value"] for cell in shown] == pytest.approx(wanted.isel(lead_time=1), rel=1e-4)


def test_a_model_equal_to_the_reference_has_no_mark(pair):
    shown = cells(card(pair[0], f"new={pair[0]}"))

    assert {(cell["change"], cell["q_value"], cell["mark"]) for cell in shown} == {(0, 1, None)}


def gappy():
    forecast = NEW.copy()
    forecast[0, :, :, 0, 0] = np.nan
    return forecast


@pytest.mark.parametrize(
    ("forecast", "more", "note"),
    [
        (errors(2, 3, columns=16), {}, "Different grids (≠, not tested): new has 16x2"),
        (errors(2, 3, starts=STARTS[:30]), {}, "new has 2020-01-01T00:00 to 2020-01-30T00:00"),
        (errors(2, 3, starts=STARTS[::3]), {}, "14 starts, but old has"),
        (NEW, {"metrics": {"bias": pv.mae()}}, "is defined otherwise"),
        (gappy(), {"missing": "skip"}, "rests on other numbers of points"),
    ],
)
def test_what_is_not_like_for_like_is_shown_and_not_tested(pair, tmp_path, forecast, more, note):
    found = card(pair[0], result(tmp_path / "new.nc", forecast, **more))

    assert {(cell["mark"], cell["p_value"]) for cell in cells(found)} == {("unlike", None)}
    assert note in " ".join(found["notes"])


def test_a_nan_score_is_pointed_out(pair, tmp_path):
    found = card(pair[0], result(tmp_path / "new.nc", gappy()))

    assert not cells(found) and cells(found, region="North")
    assert found["notes"] == [
        "Some cells are blank as the score is NaN, unlike the reference's: new."
    ]


def test_uneven_starts_are_not_tested_as_if_they_were_even(tmp_path):
    starts = np.delete(STARTS, 7)
    paths = [result(tmp_path / f"{n}.nc", errors(n, n, starts=starts)) for n in (1, 2)]

    found = card(*paths)

    assert not any(cell["mark"] for cell in found["cells"])
    assert "t_hac needs evenly spaced start times" in found["notes"][0]


def weatherbench(folder):
    """Files with no attributes, as WeatherBench-X writes them."""
    for name, size in ("hres", 2.0), ("graphcast", 1.5):
        for year in (2018, 2020):
            axes = {"lead_time": LEADS, "region": ["europe_land", "global"]}
            rmse = xr.DataArray(np.full((4, 2), size + (year - 2018) / 2), axes)
            scores = {"rmse.2m_temperature": rmse, "acc.2m_temperature": 1 / rmse}
            xr.Dataset(scores).to_netcdf(folder / f"{name}_vs_era5_64x32_{year}.nc")
    return folder


def test_each_year_of_weatherbench_x_meets_its_own_reference_also_once_combined(tmp_path):
    CliRunner().invoke(
        program,
        ["verify", "combine", "--input_dir", weatherbench(tmp_path), "-o", tmp_path / "all.zarr"],
        catch_exceptions=False,
    )
    for source in (tmp_path, tmp_path / "all.zarr"):
        found = card(source, "--reference", "IFS HRES vs ERA5", "--lead", "24")

        changes = {(c["model"], c["metric"]): c["change"] for c in found["cells"] if c["change"]}
        assert changes == pytest.approx(
            {
                ("GraphCast vs ERA5 (2018)", "RMSE"): -25,
                ("GraphCast vs ERA5 (2020)", "RMSE"): -100 / 6,
                ("GraphCast vs ERA5 (2018)", "ACC"): 100 / 3,
                ("GraphCast vs ERA5 (2020)", "ACC"): 20,
            }
        )
        assert "does not hold the sums of each start time" in found["notes"][-1]
    mixed = card(
        tmp_path / "hres_vs_era5_64x32_2018.nc", tmp_path / "graphcast_vs_era5_64x32_2020.nc"
    )
    assert [row["differs"] for row in mixed["rows"]] == [[], ["period"]]


def test_the_picture_is_blue_for_a_lower_rmse_and_for_a_higher_acc(tmp_path):
    picture = tmp_path / "card.png"
    call(
        weatherbench(tmp_path),
        "--reference",
        "hres_vs_era5_64x32_2018",
        "--year",
        2018,
        "-o",
        picture,
    )

    below_the_scale = imread(picture)[130:, :, :3].reshape(-1, 3)
    colours, counts = np.unique(
        (below_the_scale * 255).round() @ [65536, 256, 1], return_counts=True
    )
    filled = {f"#{int(colour):06x}" for colour in colours[counts > 3000]}
    assert filled == {to_hex("white"), SHADES[1], SHADES[-1]}  # 20 to 50% better, and the reference


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--reference", "odl"], "did you mean 'old'"),
        (["--region", "europe"], "unknown region 'europe'"),
        (["--level", "700"], "unknown level '700'"),
        (["--lead", "4d"], "No result has a lead of 96 h; they have 24, 48, 72, 120"),
        (["--lead", "soon"], "is no duration"),
        (["-o", "card.jpg"], "must end in"),
        (["absent.nc"], "absent.nc"),
        ([__file__], "test_scorecard.py"),
    ],
)
def test_a_mistake_is_named(pair, arguments, message):
    assert message in call(*pair, *arguments, "--json", code=2)


def test_other_units_twins_and_forecasts_are_refused(pair, tmp_path):
    celsius = result(tmp_path / "old.nc", NEW.assign_attrs(units="degC"))
    NEW.to_netcdf(tmp_path / "forecast.nc")

    assert "the units differ" in call(pair[1], celsius, "--json", code=2)
    assert "Name each" in call(pair[0], celsius, "--json", code=2)
    assert "is no result file" in call(tmp_path / "forecast.nc", "--json", code=2)


AXES = {
    "lead_time": [LEADS[:1], LEADS[::-1], LEADS[[0, 0]], [1, 2], LEADS[:0]],
    "region": [["global"], ["north", "global"], [1, 2]],
    "level": [[500], [850.0, 500.0], ["a"]],
    "latitude": [[0.0]],
    "rank": [[0, 1]],
}


@settings(max_examples=30)
@given(
    axes=st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in AXES.items()}),
    value=st.sampled_from([0.0, 2.5, np.nan, np.inf, -1e300]),
    attrs=st.dictionaries(
        st.sampled_from(["best", "grid", "period", "name"]), st.sampled_from(["x", 1])
    ),
)
def test_any_result_file_gives_its_values_or_a_message(pair, tmp_path_factory, axes, value, attrs):
    folder = tmp_path_factory.getbasetemp()
    array = xr.DataArray(np.full([len(axis) for axis in axes.values()], value), axes, attrs=attrs)
    xr.Dataset({"mse.temperature": array}, attrs=attrs).to_netcdf(folder / "odd.nc")

    said = call(f"odd={folder / 'odd.nc'}", pair[0], "--json", "-o", folder / "odd.html", code=None)

    if not said.startswith("Error: "):
        own = {cell["value"] for cell in json.loads(said)["cells"] if cell["model"] == "odd"}
        assert own <= {min(value, 1e308)}


@given(st.floats(allow_nan=False, min_value=-1e30, max_value=1e30))
def test_a_cell_reads_as_its_score_to_three_figures(value):
    assert float(score_text(value)) == pytest.approx(value, rel=0.0051, abs=0)


def test_hac_intervals_keep_their_level_on_correlated_starts_where_iid_ones_do_not():
    covered = interval_coverage.coverage([0.6], starts=120, trials=600, seed=0)
    marked = interval_coverage.false_marks([0.3], starts=30, cards=100, seed=0)

    assert covered["t_hac"] == pytest.approx(0.95, abs=0.03)
    # Ignoring a correlation of 0.6 halves the standard error: (1 - 0.6) / (1 + 0.6) is 1/4.
    assert covered["t_iid"] == pytest.approx(2 * stats.norm.cdf(1.96 / 2) - 1, abs=0.06)
    assert marked["t_hac"] < 0.12 < 0.9 < marked["t_hac, uncontrolled"]


@pytest.fixture
def show(browser, tmp_path):
    """Open a scorecard offline, and require that it asks for nothing and raises nothing."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 800})
    page, stray = context.new_page(), []
    page.on("request", lambda request: request.is_navigation_request() or stray.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: stray.append(str(what)))

    def open_(*arguments):
        found = card(*arguments, "-o", tmp_path / "card.html")
        page.goto((tmp_path / "card.html").as_uri())
        return page, found

    yield open_
    context.close()
    assert stray == []


def test_the_page_shows_each_region_s_cells_and_curves(pair, show):
    page, found = show(*pair)
    row = page.locator("#panels tbody tr:not(.reference) td:not(.gap)")

    for region in ("North", "Global"):
        page.select_option("#region", region)
        marks = {"worse": " ▼", "better": " ▲", None: ""}
        wanted = [score_text(c["value"]) + marks[c["mark"]] for c in cells(found, region=region)]
        assert row.all_inner_texts() == wanted

    page.get_by_role("button", name="Temperature 850 MSE").click()
    assert [page.input_value(f"#{menu}") for menu in ("metric", "where")] == ["MSE", "850"]
    mse = [
        (side**2).sel(level=850).mean(["init_time", "latitude", "longitude"]) for side in (OLD, NEW)
    ]
    curves = [line.get_attribute("points") for line in page.locator(".curve").all()]
    heights = [float(point.split(",")[1]) for curve in curves for point in curve.split()]
    assert np.corrcoef(heights, np.ravel(mse))[0, 1] == pytest.approx(-1)

    page.hover("#chart", position={"x": 5, "y": 100})
    assert page.inner_text("#lead") == "At 1 d"
    assert page.locator("output").all_inner_texts() == [f"{side[0].item():.4g}" for side in mse]

    page.check("#relative")
    change = (100 * (mse[1] / mse[0] - 1))[-1].item()
    assert page.locator("output").all_inner_texts() == ["0%", f"{change:.2g}%"]
    assert page.locator(".band").count() == 1
    page.uncheck("#models input >> nth=1")
    assert (page.locator(".band").count(), page.locator(".curve").count()) == (0, 1)


def test_the_page_shows_another_grid_and_keeps_names_as_text(pair, tmp_path, show):
    other = result(tmp_path / "fine.nc", errors(3, columns=16).rename("<b>bold"))
    fine = result(tmp_path / "finer.nc", errors(3, columns=16))
    call(pair[0], f"{HOSTILE}={fine}", "--metric", "mse", "-o", tmp_path / "a.png")

    page, _ = show(pair[0], f"{HOSTILE}={fine}", other)

    assert f"{HOSTILE} has 16x2" in page.inner_text("#notes")
    assert page.locator("#panels td.unlike").count() == 12
    assert (
        "<b>bold 500" in page.inner_text("#panels") and not page.locator("img, #panels b").count()
    )
    assert page.locator(".curve >> nth=1").get_attribute("stroke-dasharray") != "none"
    page.select_option("#resolution", "8x2")
    assert not page.locator("#panels td.unlike").count()
