"""The check's steps on NetCDF files, called as the workflow calls them, and whole campaigns."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from probworks.launcher.definition import read_definition
from probworks.reports.blocks import Plot, Table
from probworks.reports.figures import picture
from probworks.science.errors import NoVerdictError
from probworks.tasks.checks.ensemble import EnsembleCheck
from probworks.tasks.checks.ensemble_steps import score_build, write_stats, write_tolerance
from probworks.tasks.step import Done, Job
from tests.project import WRONG, outcomes


def output(seed=0, spread=1e-14):
    """Three steps of T on two levels with one land cell, and a snow field of zeros."""
    shape = (3, 2, 5, 6)
    values = np.random.default_rng(0).uniform(250, 300, shape)
    values *= 1 + bool(seed) * spread * np.random.default_rng(seed).uniform(-1, 1, shape)
    values[..., 0, 0] = np.nan
    return xr.Dataset(
        {
            "T": (("time", "level", "lat", "lon"), values),
            "snow": (("time", "lat", "lon"), np.zeros((3, 5, 6))),
            "label": (("time",), ["a", "b", "c"]),
        },
        {
            "time": ("time", [0.0, 1, 2], {"units": "hours since 2020-01-01"}),
            "level": [500, 850],
            "lat": ("lat", np.arange(5.0), {"units": "degrees_north"}),
            "lon": ("lon", np.arange(6.0), {"units": "degrees_east"}),
        },
    )


def changed(name, where, factor, data=None):
    data = output() if data is None else data
    data[name].values[where] *= factor
    return data


class Steps:
    def __init__(self, folder, members, reference=None, encoding=None):
        self._folders = (folder / str(n) for n in itertools.count())
        self._encoding = encoding or {"_FillValue": -999.0}
        self.run, self.stats = self._stats(output() if reference is None else reference)
        stats = [self._stats(member)[1] for member in members]
        params = {"members": range(1, len(stats) + 1), "amplitude": 1e-14, "alpha": 0.01}
        self.tolerance, _ = self._call(
            write_tolerance, params | {"minimum": 0}, reference=[self.stats], members=stats
        )

    def _call(self, function, params, **needs):
        (folder := next(self._folders)).mkdir()
        result = function(Job(folder, {"outputs": [{"pattern": "out.nc"}], **params}, needs))
        return Done(folder, folder / "log", json.loads(json.dumps(result.value))), result

    def _stats(self, data):
        (folder := next(self._folders)).mkdir()
        data.to_netcdf(folder / "out.nc", encoding={"T": self._encoding} if "T" in data else {})
        run = Done(folder, folder / "log", {})
        return run, self._call(write_stats, {"projections": True}, run=[run])[0]

    def score(self, data, rule="calibrated"):
        run, stats = self._stats(data)
        needs = {"tolerance": [self.tolerance], "reference": [self.stats], "stats": [stats]}
        _, result = self._call(
            score_build, {"rule": rule, "factor": 5.0}, runs=[self.run, run], **needs
        )
        (score,) = result.scores
        return replace(score, details=json.loads(json.dumps(score.details)))


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return Steps(tmp_path_factory.mktemp("steps"), map(output, range(1, 9)))


BOTH_RULES = pytest.mark.parametrize("rule", ["calibrated", "probtest"])


@BOTH_RULES
def test_a_pass_says_what_was_compared_and_what_was_not(steps, rule):
    score = steps.score(output(99, 1e-15), rule)

    assert score.outcome == "pass"
    assert "2 variables, 3 levels, 3 steps" in score.summary
    assert "not compared: label" in score.summary


@BOTH_RULES
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (changed("T", np.s_[1:, 1], 1 + 1e-9), ["step 1", "T at level 850", "times the"]),
        (output().drop_vars("snow"), ["lacks snow"]),
        (output().isel(level=[0]), ["lacks T at level 850"]),
        (output().isel(time=[0, 1]), ["only 2 of 3 steps"]),
        (changed("snow", (2, 3, 3), np.nan), ["step 2 snow has 29 valid cells, but 30"]),
        (changed("T", (1, 0, 3, 3), np.nan), ["step 1 T has 57 valid", "T at level 500"]),
        (changed("T", (1, 0, 3, 3), np.inf), ["step 1", "T at level 500 is inf"]),
        (output().assign_coords(time=lambda d: d.time.copy(data=[0.0, 1, 3])), ["step 2 is at"]),
        (
            output().assign_coords(lon=np.arange(6) + 0.5),
            ["last lon are [0.5, 3.5, 5.5], but [0.0"],
        ),
    ],
)
def test_a_failure_says_where(steps, rule, data, words):
    score = steps.score(data, rule)

    assert score.outcome == "fail"
    assert [word for word in words if word not in score.summary] == []


def test_rounded_coordinates_pass_and_other_units_are_named(steps):
    data = output().assign_coords(lon=np.arange(6) * (1 + 1e-7))
    data["T"].attrs["units"] = "degC"

    score = steps.score(data)

    assert score.outcome == "pass" and "T is labelled 'degC', but ''" in score.summary


def test_the_report_shows_both_rules_and_maps_two_swapped_cells(steps):
    data = output()
    row = data["T"].values[2, 1, 3]
    step = row[4] - row[1]
    row[[1, 4]] = row[[4, 1]]
    expected = np.zeros((5, 6))
    expected[3, [1, 4]], expected[0, 0] = (step, -step), np.nan

    score = steps.score(data)

    assert "the calibrated rule would fail it" in steps.score(data, "probtest").summary
    blocks = EnsembleCheck.section(score)
    tables = {block.caption: block.rows for block in blocks if isinstance(block, Table)}
    assert [row[1] for row in tables["Both rules"]] == ["fail", "pass"]
    assert tables["The first divergence"][:3] == [("Step", 2), ("Variable", "T"), ("Level", 850)]
    np.testing.assert_allclose(np.array(score.details["map"]["values"], float), expected, 1e-3)
    assert [picture(block)[1:4] for block in blocks if isinstance(block, Plot)] == [b"PNG"] * 3


@BOTH_RULES
@pytest.mark.parametrize(("spread", "words"), [(0, "never reached"), (0.3, "saturated")])
def test_neither_rule_passes_a_build_on_a_useless_ensemble(tmp_path, rule, spread, words):
    score = Steps(tmp_path, [output(n, spread) for n in range(1, 7)]).score(output(), rule)

    assert (score.outcome, score.value) == ("error", None)
    assert words in score.summary


def test_packed_output_may_differ_by_one_count_but_not_by_ten(tmp_path):
    packed = {"dtype": "i2", "scale_factor": 0.002, "add_offset": 275.0, "_FillValue": -32768}
    steps = Steps(tmp_path, [output(n, 1e-7) for n in range(1, 9)], encoding=packed)

    found = [steps.score(output().assign(T=output()["T"] + n * 0.002)).outcome for n in (1, 10)]

    assert found == ["pass", "fail"]


def test_a_member_at_other_times_gives_no_limits(tmp_path):
    late = output(6).assign_coords(time=lambda d: d.time.copy(data=[1.0, 2, 3]))

    with pytest.raises(NoVerdictError, match=r"member-6 cannot serve.*shifted"):
        Steps(tmp_path, [*map(output, range(1, 6)), late])


def test_the_calibrated_rule_is_the_default_of_a_campaign(project):
    view = project.write(members=8, checks=None, builds={"bug": WRONG}).run(code=1)

    assert outcomes(view) == {"gpu": "pass", "bug": "fail"}
    assert any("within the limits of 8 members" in score["summary"] for score in view["scores"])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"members": 4, "checks": None}, "needs at least 5 members"),
        ({"checks": {"ensemble": {"factor": 3}}}, "only with `rule: probtest`"),
        ({"gpu": None}, "nothing to judge"),
    ],
)
def test_a_check_that_cannot_work_is_refused_before_anything_runs(project, keys, words):
    assert words in project.write(**keys).call("run", project.file, code=2).stderr
    assert not list(project.folder.glob("runs/*"))


def test_the_veros_example_is_a_valid_campaign_of_the_default_check():
    definition = read_definition(Path(__file__).parents[2] / "examples/veros/campaign.yaml")

    check = definition.checks["ensemble"]
    assert (definition.ensemble.members, check.rule, check.alpha) == (20, "calibrated", 0.01)
