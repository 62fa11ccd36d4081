"""tolerance, check, select-members, check-plot and fof-compare, as scripts call them."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.science.ensemble.made import NAN, reports, save, save_feedback, stats, tolerances

TOLERANCE = "tolerance --ensemble-files s_{member_id}.csv --tolerance-files made.csv"
CHECK = "check --reference-files s_ref.csv --tolerance-files tol.csv --current-files"
SELECT = (
    "select-members --ensemble-files s_{member_id}.csv --total-member-count 3 "
    "--selected-members-file-name chosen.csv"
)
MADE = """\
time,,0,0,0,1,1,1
statistic,,max,mean,min,max,mean,min
file_ID,variable,,,,,,
NetCDF:*.nc,NA,{0},{0},{0},{1},{1},{1}
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    runs = {"ref": [0, 0], 1: [0.01, 0], 2: [0, 0.25], 3: [0.5, 0], "good": [0, 0.4], "bad": [0, 9]}
    for name, series in runs.items():
        save(tmp_path / f"s_{name}.csv", stats(NA=series))
    save(tmp_path / "tol.csv", tolerances(NA=[0.01, 0.1]))


def test_tolerance_takes_both_generations_of_flags(probtest):
    probtest(f"{TOLERANCE} --member-ids 2")
    assert Path("made.csv").read_text() == MADE.format(0.0, 0.25)

    probtest(
        "tolerance --stats-file-name s_{member_id}.csv --tolerance-file-name old --member-num 2"
    )
    assert Path("old").read_text() == MADE.format(0.01, 0.25)


def test_a_broken_member_is_named_and_stored_tolerances_stay(probtest):
    save(Path("s_2.csv"), stats(NA=[0, NAN]))
    Path("made.csv").write_text("stored")

    assert "ERROR: s_2.csv cannot give" in probtest(f"{TOLERANCE} --member-ids 1,2", code=1)
    assert "s_4.csv: No such file" in probtest(f"{TOLERANCE} --member-ids 1,4", code=1)
    assert Path("made.csv").read_text() == "stored"


def test_an_unperturbed_ensemble_is_pointed_out_then_and_later(probtest):
    shutil.copy("s_ref.csv", "s_1.csv")

    assert "all members are identical" in probtest(f"{TOLERANCE} --member-ids 1")
    assert "all tolerances are zero" in probtest(f"{CHECK} s_1.csv --tolerance-files made.csv")


def test_results_go_to_the_log_which_each_call_empties(probtest):
    shown = probtest(f"--log-file job.check {CHECK} s_bad.csv", code=1)
    assert Path("job.check").read_text() == shown
    lines = shown.splitlines()
    for line in ("RESULT: check FAILED for s_bad.csv", "Differences", "Tolerances"):
        assert line in lines

    probtest(f"--log-file job.check --log-level ERROR {CHECK} s_good.csv")
    assert Path("job.check").read_text().startswith("RESULT: check PASSED for s_good.csv\n6 num")

    probtest(f"--log-file job.check {CHECK} s_good.csv --factor nan", code=2)
    assert "RESULT" not in Path("job.check").read_text()


def test_old_names_also_get_the_old_result_line(probtest):
    old = "check --input-file-ref s_ref.csv --tolerance-file-name tol.csv --input-file-cur"

    assert "RESULT: check PASSED!" in probtest(f"{old} s_good.csv").splitlines()
    assert "PASSED" not in probtest(f"{old} s_bad.csv", code=1)
    assert probtest(f"{CHECK} s_good.csv").count("RESULT") == 1


def test_flags_outrank_the_named_configuration(probtest, monkeypatch):
    keys = {"reference_files": "s_ref.csv", "current_files": ["s_good.csv"], "factor": "3"}
    sections = {"default": {"factor": 500, "tolerance_file_name": "tol.csv"}, "check": keys}
    Path("exp.json").write_text(json.dumps(sections))
    monkeypatch.setenv("PROBTEST_CONFIG", "exp.json")

    probtest("check", code=1)
    probtest("check --factor 5")
    assert "for s_bad.csv" in probtest("check --factor 5 --input-file-cur s_bad.csv", code=1)


@pytest.mark.parametrize(
    ("line", "configuration", "cause"),
    [
        (f"{CHECK} s_good.csv,s_bad.csv", "{}", "--current-files has 2"),
        (f"{CHECK} ,", "{}", "the list is empty"),
        (f"{CHECK} s_good.csv --factor inf", "{}", "not a finite number"),
        (f"{CHECK} s_good.csv --rules [1]", "{}", "expected JSON"),
        (f"{CHECK} s_{{fof_type}}.csv", "{}", "--fof-types is empty"),
        (f"{CHECK} s_good.csv", '{"check": {"factor": 1,}}', "not valid JSON"),
        (f"{CHECK} s_good.csv", '{"check": {"factor": [1]}}', "factor should be a plain value"),
        (f"{TOLERANCE} --ensemble-files s_1.csv", "{}", "needs {member_id}"),
        (f"{TOLERANCE} --tolerance-files s_ref.csv", "{}", "would overwrite"),
        (f"{SELECT} --max-member-count 1 --tolerance-files s_1.csv", "{}", "would overwrite"),
    ],
)
def test_a_call_that_cannot_be_meant_is_a_usage_error(probtest, line, configuration, cause):
    Path("probtest.json").write_text(configuration)
    assert cause in probtest(line, code=2)


def test_a_short_run_passes_only_on_request(probtest):
    save(Path("short.csv"), stats(NA=[0]))

    assert "FAILED for short.csv: the run has only 1 of 2" in probtest(f"{CHECK} short.csv", code=1)
    assert "left out the last 1 of 2 steps" in probtest(f"{CHECK} short.csv --allow-short-run")


def test_json_and_junit_hold_every_pair(probtest):
    shown = probtest(
        "check --json --junit r.xml --current-files s_good.csv,s_bad.csv,absent.csv",
        *("--reference-files", "s_ref.csv," * 3, "--tolerance-files", "tol.csv," * 3),
        code=1,
    )

    found = json.loads(shown)
    assert not found["passed"]
    assert [result["outcome"] for result in found["results"]] == ["pass", "fail", "error"]
    first = found["results"][1]["first"]
    assert (first["variable"], first["step"], first["ratio"]) == ("NA", 1, pytest.approx(18))
    cases = ElementTree.parse("r.xml").iter("testcase")
    assert [case[0].tag for case in cases] == ["system-out", "failure", "error"]


def test_select_members_writes_the_selection_with_its_own_tolerances(probtest):
    probtest(f"{SELECT} --tolerance-files made.csv --max-member-count 1 --min-factor 2.5")

    assert Path("chosen.csv").read_text() == "3\nexport FACTOR=2.5"
    assert Path("made.csv").read_text() == MADE.format(0.5, 0.5)
    probtest(f"{SELECT} --tolerance-files made.csv --enable-check-only")
    shown = probtest(f"{SELECT} --tolerance-files tol.csv --test-tolerance", code=1)
    assert "... 2 member(s) out of 3 pass." in shown


def test_check_plot_draws_a_failure_into_a_new_folder(probtest):
    probtest(f"{CHECK.replace('check', 'check-plot')} s_bad.csv --savedir new/plots")
    assert Path("new/plots/check_plot.png").read_bytes().startswith(b"\x89PNG")


def test_files_are_told_apart_by_content_not_by_path(probtest):
    for name, value in {"": 1, "_member_id_1": 1.25, "_good": 2, "_bad": 3}.items():
        made = reports()
        made[0]["veri_data"][0][0] = value
        save_feedback(Path(f"reference/run{name}/AIREP.nc"), made)
    probtest(
        "tolerance --ensemble-files reference/run{member_type}{member_id}/{fof_type}.nc "
        "--tolerance-files {fof_type}.csv --fof-types AIREP --member-ids 1"
    )
    line = "check --reference-files reference/run/AIREP.nc --tolerance-files AIREP.csv"

    probtest(f"{line} --current-files reference/run_good/AIREP.nc")
    probtest(f"{line} --current-files reference/run_bad/AIREP.nc", code=1)
    shutil.copy("s_good.csv", "kenda_ekf_fof.csv")
    probtest(f"{CHECK} kenda_ekf_fof.csv")


def test_fof_compare_fails_if_any_type_differs_and_leaves_no_stale_log(probtest):
    for name in ("a/fofTEMP.nc", "a/fofSYNOP.nc", "b/fofSYNOP.nc"):
        save_feedback(Path(name), reports())
    save_feedback(Path("b/fofTEMP.nc"), [report | {"r_state": 5} for report in reports()])
    line = (
        "fof-compare --file1 a/fof{fof_type}.nc --file2 b/fof{fof_type}.nc --fof-types TEMP,SYNOP"
    )

    shown = probtest(line, code=1)

    verdicts = [line for line in shown.splitlines() if line.startswith("Files")]
    assert verdicts == ["Files are NOT consistent!", "Files are consistent!"]
    assert "reference 1, current 5" in Path("error_fofTEMP.log").read_text()
    probtest("fof-compare a/fofTEMP.nc b/fofTEMP.nc --rules", '{"r_state": [1, 5]}')
    assert not Path("error_fofTEMP.log").exists()


def test_a_link_named_probtest_py_serves_and_loads_no_database_code(tmp_path):
    (tmp_path / "probtest.py").symlink_to(shutil.which("probtest"))

    done = subprocess.run(
        ["./probtest.py", *CHECK.split(), "s_good.csv"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
        check=True,
    )

    assert "RESULT: check PASSED" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"numpy", "pandas", "fireworks", "pymongo"} == {"numpy"}
