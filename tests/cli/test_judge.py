import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from probworks.cli.judge import judge
from probworks.science.errors import ProbworksError
from tests.science.verdict.made import fields, members_of, scaled, shaken, write

BASE = fields()
ENSEMBLE = ("--reference", "stats_ref.csv", "--members", "stats_member_*.csv")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "stats_ref.csv", BASE)
    for n, member in enumerate(members_of(BASE, 10)):
        write(tmp_path / f"stats_member_{n}.csv", member)
    write(tmp_path / "stats_gpu.csv", shaken(BASE, 99, 1e-15))
    write(tmp_path / "bug.csv", scaled(BASE, "q", 1e-9, (2, slice(3, None))))
    write(tmp_path / "shifted.csv", BASE | {"T": BASE["T"][..., ::-1]})


def scores(*arguments, code):
    done = CliRunner().invoke(judge, ["--json", *arguments], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)["scores"]


def test_the_command_of_the_manual_passes_a_port_and_says_what_could_have_been_seen(probworks):
    page = (Path(__file__).parents[2] / "docs/verdict.md").read_text()

    printed = probworks(*shlex.split(re.search(r"^probworks (judge .*)", page, re.M)[1])).stdout

    assert "PASS  stats_gpu.csv: 3 variables, 12 levels, 6 steps" in printed
    assert "10 members, for a false-alarm rate of 1 %" in printed
    assert re.search(r"^q( +\d\.\de-1[34]){3}", printed, re.M)


def test_json_has_a_score_for_each_candidate_in_order():
    port, bug, shifted = scores(*ENSEMBLE, "stats_gpu.csv", "bug.csv", "shifted.csv", code=1)

    assert (port["run"], port["outcome"], port["first"]) == ("stats_gpu.csv", "pass", None)
    assert port["ratio"] < 1 < bug["ratio"]
    assert [bug["first"][key] for key in ("step", "variable", "level")] == [3, "q", 20]
    assert shifted["first"]["statistic"] == "projections"
    assert [entry["variable"] for entry in port["visible"]] == ["T", "q", "u"]


@pytest.mark.parametrize("name", ["stats_ref", "stats_member_3", "shifted"])
def test_a_pass_says_so_if_one_file_lacks_its_projections(name):
    Path(f"{name}.projections.csv").unlink()

    (score,) = scores(*ENSEMBLE, "shifted.csv", code=0)

    assert score["projections"] is False
    assert "without projections" in score["summary"]


def test_a_candidate_that_the_pattern_matches_does_not_vouch_for_itself():
    wide = ("--reference", "stats_ref.csv", "--members", "stats_*")

    found = scores(*wide, "stats_gpu.csv", "stats_member_0.csv", "bug.csv", code=1)

    assert [score["members"] for score in found] == [10, 10, 11]


def test_a_run_that_was_cut_short_fails_in_strict_json():
    write(Path("short.csv"), {name: values[:, :2] for name, values in BASE.items()})

    (score,) = scores(*ENSEMBLE, "short.csv", code=1)

    assert (score["ratio"], score["gaps"]) == (1e308, ["the run has only 2 of 6 steps"])


def test_an_unperturbed_ensemble_gives_no_verdict():
    for n in range(10):
        write(Path(f"stats_member_{n}.csv"), BASE)

    assert scores(*ENSEMBLE, "stats_ref.csv", code=3)[0]["outcome"] == "error"


def test_projections_of_another_run_length_are_refused():
    write(Path("short.csv"), {name: values[:, :2] for name, values in BASE.items()})
    Path("short.projections.csv").rename("stats_ref.projections.csv")

    with pytest.raises(ProbworksError, match="other levels or steps"):
        scores(*ENSEMBLE, "stats_gpu.csv", code=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--members", "none_*.csv"), "No file matches 'none_*.csv'"),
        (("--members", "stats_member_[0-3].csv"), "at least 5 members"),
        ((*ENSEMBLE, "--reference", "bug.projections.csv"), "not mean, max and min"),
        ((*ENSEMBLE, "--alpha", "nan"), "--alpha"),
        ((*ENSEMBLE, "--amplitude", "0"), "--amplitude"),
        ((*ENSEMBLE, __file__), "is not a stats file"),
    ],
)
def test_bad_input_gets_one_message(probworks, arguments, words):
    done = probworks("judge", *ENSEMBLE[:2], *arguments, "stats_gpu.csv", code=2)

    assert words in done.stderr
    assert (done.stdout, "Traceback" in done.stderr) == ("", False)


def test_runs_of_a_wrong_build_among_the_members_do_not_let_that_build_pass():
    def wrong(seed):
        return scaled(shaken(BASE, seed), "T", 1e-9, (..., slice(1, None), slice(None)))

    for seed in (11, 12, 13):
        write(Path(f"stats_member_{seed}.csv"), wrong(seed))
    write(Path("wrong.csv"), wrong(14))

    done = CliRunner().invoke(judge, ["--json", *ENSEMBLE, "wrong.csv"])

    (score,) = json.loads(done.stdout)["scores"]
    assert score["outcome"] in ("fail", "error") and done.exit_code in (1, 3)
    assert [finding["kind"] for finding in score["findings"]] == ["outlier"]
