import json

import pytest


def test_the_demo_passes_the_port_catches_the_bug_and_reruns_the_crash(probworks, database):
    printed = probworks("demo", "my demo").stdout

    view = json.loads(probworks("status", "demo", "--json", code=None).stdout)
    scores = {score["build"]: score for score in view["scores"]}
    crashed = next(run for run in view["runs"] if run["member"] == 3)
    assert [scores[build]["outcome"] for build in ("port", "buggy-port")] == ["pass", "fail"]
    assert "the closest uses" in scores["port"]["summary"]  # so it does differ
    assert "step 0, u at level 2" in scores["buggy-port"]["summary"]  # the drag acts there
    assert [attempt["outcome"] for attempt in crashed["attempts"]] == ["failed", "completed"]
    assert "report.html" in printed


@pytest.mark.parametrize("name", ["init.nc", "demo.yaml"])
def test_the_demo_overwrites_nothing_of_the_users(probworks, tmp_path, name):
    (tmp_path / name).write_text("mine")

    assert "demo" in probworks("demo", ".", code=2).stderr
    assert (tmp_path / name).read_text() == "mine"
