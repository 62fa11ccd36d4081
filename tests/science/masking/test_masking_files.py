"""Reading data as it is stored, and results as AtmoRep stores them."""

import json
import shutil
import zipfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from probworks.science.errors import ProbworksError
from probworks.science.masking.api import evaluate, score
from probworks.science.masking.criteria import judge
from probworks.science.masking.folder import open_results
from probworks.science.masking.stores import Store
from probworks.science.masking.views import views
from probworks.science.masking.zipped import ZipReader, ZipWriter
from tests.science.masking.made import DATE, LAT, LON, field, noise, store_file

GLOBAL = {"dates": [DATE], "token_overlap": [1, 1]}


def netcdf(change=lambda data: data, **options):
    def write(data, folder):
        change(data).to_netcdf(folder / "a.nc", **options)
        return folder / "a.nc"

    return write


def by_day(data, folder):
    for day, part in data.groupby("time.day"):
        part.to_netcdf(folder / f"day-{day}.nc")
    return folder / "day-*.nc"


def chunked(data, folder):
    encoding = {"temperature": {"chunks": (5, 2, 25, 48)}}
    data.to_zarr(folder / "a.zarr", encoding=encoding, consolidated=False)
    return folder / "a.zarr"


def era5(data, folder):
    about = {"fields": ["wind", "temperature"], "levels": [123, 137], "fields_sfc": []}
    group = zarr.create_group(folder / "era5.zarr", zarr_format=2, attributes=about)
    both = np.stack([-data.temperature.values, data.temperature.values], axis=1)
    for name, array in {
        "data": both,
        "lats": 90 - LAT,
        "lons": LON,
        "time": data.time.values,
    }.items():
        group.create_array(name, data=array)
    return folder / "era5.zarr"


LAYOUTS = {
    "classic": netcdf(format="NETCDF3_64BIT"),
    "deflated": netcdf(encoding={"temperature": {"zlib": True, "chunksizes": (7, 1, 25, 20)}}),
    "south first": netcdf(lambda d: d.sortby("lat")),
    "from 180 W": netcdf(lambda d: d.assign_coords(lon=(d.lon + 180) % 360 - 180).sortby("lon")),
    "with 360": netcdf(lambda d: xr.concat([d, d.isel(lon=[0]).assign_coords(lon=[360.0])], "lon")),
    "transposed": netcdf(lambda d: d.transpose("lon", "level", "lat", "time")),
    "backwards": netcdf(lambda d: d.isel(time=slice(None, None, -1), level=[1, 0])),
    "other names": netcdf(lambda d: d.rename(time="valid_time", lat="Latitude", level="hybrid")),
    "one member": netcdf(lambda d: d.expand_dims(number=[0]).astype(float)),
    "days": netcdf(encoding={"time": {"units": "days since 1900-1-1 0:0:0", "dtype": "f8"}}),
    "by day": by_day,
    "zarr": chunked,
    "era5": era5,
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    more = {"fields": [field()], "results": tmp_path_factory.mktemp("clean")}
    modes = {"global_forecast": GLOBAL, "BERT": {"num_samples_validate": 3}}
    return {m: (o, evaluate("persistence", noise(), m, o, **more)) for m, o in modes.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_the_data_changes_no_score(run, tmp_path, clean, layout):
    path = LAYOUTS[layout](noise(), tmp_path)
    for mode, (options, wanted) in clean.items():
        assert run("persistence", mode, options, data=path).cells == wanted.cells


def test_packed_values_are_unpacked_and_missing_ones_not_scored(run, tmp_path):
    data = (noise() * 8).round() / 8 + 250
    data.temperature[:, :, 3] = np.nan
    packing = {"dtype": "i2", "scale_factor": 0.125, "add_offset": 250.0, "_FillValue": -999}
    path = netcdf(encoding={"temperature": packing})(data, tmp_path)

    scores = run("persistence", "global_forecast", GLOBAL, data=path)

    assert scores.cells == run("persistence", "global_forecast", GLOBAL, data=data).cells
    assert scores.by()[0]["count"] == 2 * 3 * 24 * 48


def test_data_that_is_all_missing_passes_no_limit(run):
    scores = run("persistence", "global_forecast", GLOBAL, data=noise() * np.nan)

    assert [finding.outcome for finding in judge(scores, 1e9)] == ["error"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.rename(temperature="Temperature"), "did you mean 'Temperature'"),
        (lambda d: d.isel(level=[0]), "has no level 137; it has 123"),
        (lambda d: d.drop_vars("lat"), "it needs time, latitude and longitude"),
        (lambda d: d.expand_dims(number=[0, 1]), "at most one more for levels"),
        (lambda d: d.isel(time=[0, *range(60)]), "given twice at 2021-02-09T00"),
        (lambda d: d.assign_coords(time=np.arange(60)), "hours since"),
        (lambda d: d.isel(lat=[1, 0, *range(2, 25)]), "in degrees and in order"),
        (lambda d: d.isel(lat=slice(8)), "spans 9 x 18 points, but .* has 8 x 48"),
        (lambda d: d.isel(time=slice(11)), "no 12 steps in a row"),
    ],
)
def test_data_that_will_not_do_is_refused_with_the_cause(run, tmp_path, change, message):
    with pytest.raises(ProbworksError, match=message):
        run("persistence", "BERT", data=netcdf(change)(noise(), tmp_path))


def test_files_in_different_units_are_refused(run, tmp_path):
    noise().isel(time=slice(30)).to_netcdf(tmp_path / "a.nc")
    later = noise().temperature.isel(time=slice(30, None))
    later.assign_attrs(units="degC").to_netcdf(tmp_path / "b.nc")
    with pytest.raises(ProbworksError, match="units"):
        run("persistence", "BERT", data=tmp_path / "*.nc")


def as_atmorep(folder, rows_of_tiles, error=1.0):
    """Write tiles of 12 x 24 points with the zarr package, in chunks and with nothing of ours."""
    folder.mkdir(parents=True)
    described = {"BERT_strategy": "global_forecast", "fields": [field(levels=[137])]}
    (folder / "model_idabc.json").write_text(json.dumps(described | {"dates": [DATE]}))
    corners = [(row, column) for row in rows_of_tiles for column in (0, 24)]
    for name, value in ("target", 0.0), ("pred", error):
        path = folder / f"results_idabc_epoch00000_{name}.zarr"
        root = zarr.create_group(path.with_suffix(""), zarr_format=2)
        for sample, (row, column) in enumerate(corners):
            group = root.require_group(f"temperature/sample={sample:05}")
            group.create_array(
                "data", data=np.full((1, 1, 12, 24), value, "f4"), chunks=(1, 1, 7, 24)
            )
            group["datetime"] = np.array(["2021-02-10T12"], "M8[ns]")
            group["lat"], group["lon"] = LAT[row : row + 12], LON[column : column + 24]
        Path(shutil.make_archive(str(path), "zip", path.with_suffix(""))).rename(path)
    return folder


def test_a_row_that_atmorep_lost_is_reported_and_allows_no_pass(tmp_path):
    as_atmorep(tmp_path / "results" / "idabc", rows_of_tiles=(0, 13), error=2)

    scores = score(tmp_path)

    assert (scores.uncovered, scores.by()[0]["count"]) == (48, 24 * 48)
    assert scores.by()[0]["rmse"] == pytest.approx(2)
    assert [judge(scores, limit)[0].outcome for limit in (1, 3)] == ["fail", "error"]


def copied(clean, mode, tmp_path):
    scores = clean[mode][1]
    folder = Path(shutil.copytree(scores.folder, tmp_path / "copy"))
    return folder, lambda name: folder / Path(store_file(scores, name)).name


def without(path, prefix):
    with zipfile.ZipFile(path) as old:
        kept = {name: old.read(name) for name in old.namelist() if not name.startswith(prefix)}
    with zipfile.ZipFile(path, "w") as new:
        for name, content in kept.items():
            new.writestr(name, content)


@pytest.mark.parametrize(
    ("mode", "stores", "lost", "message"),
    [
        ("BERT", ["pred"], "temperature/sample=00001/ml=00137", "pred store lacks"),
        ("BERT", ["pred", "target"], "temperature/sample=00002", "lack sample 2"),
        ("BERT", ["pred", "target"], "temperature/sample=00001/ml=00137", "lack level 137"),
        ("BERT", ["pred", "target"], "temperature", "hold no sample"),
        ("BERT", ["target"], "temperature/sample=00001/ml=00137/lat", "lat .it is absent"),
        ("global_forecast", ["pred", "target"], "temperature/sample=00004", "lack sample 4"),
    ],
)
def test_results_with_a_part_missing_are_refused(clean, tmp_path, mode, stores, lost, message):
    folder, path = copied(clean, mode, tmp_path)
    for name in stores:
        without(path(name), lost)
    with pytest.raises(ProbworksError, match=message):
        score(folder)


def test_unpacked_stores_give_the_same_scores(clean, tmp_path):
    folder, path = copied(clean, "BERT", tmp_path)
    for name in ("pred", "target"):
        shutil.unpack_archive(path(name).rename(tmp_path / "a.zip"), path(name))

    assert score(folder).cells == clean["BERT"][1].cells


def test_a_parent_of_two_evaluations_names_both(clean):
    with pytest.raises(ProbworksError, match="holds 2 evaluations; name one of"):
        score(Path(clean["BERT"][1].folder).parent)


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_store_gives_the_right_values_or_a_message(clean, tmp_path_factory, data):
    path, group = Path(store_file(clean["BERT"][1], "pred")), "temperature/sample=00001/ml=00137"
    content, copy = bytearray(path.read_bytes()), tmp_path_factory.getbasetemp() / "damaged.zarr"
    at = len(content) - 1 - data.draw(st.integers(0, 120) | st.integers(0, len(content) - 1))
    content[at:] = data.draw(
        st.sampled_from([b"", bytes([content[at] ^ 0x81]) + content[at + 1 :]])
    )
    copy.write_bytes(content)
    with ExitStack() as stack:
        wanted = Store(path, stack).read(group, "data")
        with suppress(ProbworksError):
            np.testing.assert_array_equal(Store(copy, stack).read(group, "data"), wanted)


JSON = st.recursive(
    st.none() | st.integers(-2, 200) | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=1)
    ),
    max_leaves=4,
)
KEYS = "fields fields_prediction BERT_strategy dates time_sampling probworks"
OWN_KEYS = "format samples units latitude longitude step_hours mode overlap_rule"


@settings(max_examples=40)
@given(key=st.sampled_from([*KEYS.split(), *OWN_KEYS.split()]), value=JSON)
def test_any_json_file_gives_the_right_score_or_a_message(clean, tmp_path_factory, key, value):
    wanted, folder = clean["global_forecast"][1], tmp_path_factory.getbasetemp() / "edited"
    shutil.copytree(wanted.folder, folder, dirs_exist_ok=True)
    described = json.loads((path := folder / f"model_id{wanted.id}.json").read_text())
    (described if key in KEYS.split() else described["probworks"])[key] = value
    path.write_text(json.dumps(described))
    with suppress(ProbworksError):
        found = score(folder, stitch_to=folder)
        assert found.by() == wanted.by() or key == "BERT_strategy"


def test_more_than_65535_entries_beyond_4_gib_agree_with_zipfile(tmp_path):
    with closing(ZipWriter(tmp_path / "a.zip")) as writer:
        writer._offset = writer._file.seek(5 << 30)  # a hole in the file stands for early entries
        for number in range(66_000):
            writer.write(f"é{number}", b"%d" % number)

    with zipfile.ZipFile(tmp_path / "a.zip") as theirs, (tmp_path / "a.zip").open("rb") as file:
        ours = ZipReader(file, (names := []).append)
        assert names == theirs.namelist() and len(names) == 66_000
        assert ours.get("é65999", 99) == theirs.read("é65999") == b"65999"
        assert ours.get("absent", 99) is None


@pytest.mark.parametrize("mode", ["BERT", "global_forecast"])
def test_the_plotted_maps_are_the_data(clean, mode):
    data = noise().temperature
    with open_results(Path(clean[mode][1].folder)) as results:
        shown = list(views(results, 0, "last"))

    assert [view.level for view in shown] == [123, 137]
    for view in shown:
        plane = data.sel(level=view.level, lat=view.lat, lon=view.lon)
        for values, time in (view.source, view.source_time), (view.target, view.time):
            known = np.isfinite(values)
            assert known.any() and (values == plane.sel(time=time).values)[known].all()
        assert (np.isnan(view.pred) == np.isnan(view.target)).all()
