"""`compare` and `parity`, on goldens laid out as luccme-goldens lays them out."""

import gzip
import hashlib
import json
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from probworks.cli.main import program
from probworks.science.errors import ProbworksError
from probworks.science.parity.pins import read_pins
from probworks.science.parity.settings import ParityFile
from probworks.science.settings import read_settings, validate

GOLDEN = "year,row,col,h,q\n" + "".join(
    f"{year},0,{col},{0.5 * col + 0.25 * age},1\n"
    for age, year in enumerate((2008, 2009))
    for col in (1, 2)
)
MODEL = """
import os
from pathlib import Path

Path(os.environ["PROBWORKS_PARITY_DIR"], "ran").open("a").write("import ")

def simulate(p, references):
    assert (references / "inputs/land.txt").exists()
    Path(os.environ["PROBWORKS_PARITY_DIR"], "ran").open("a").write("call ")
    rows = [["year", "row", "col", "h", "q"]]
    for age, year in enumerate((2008, 2009)):
        rows += [[year, 0, c, p["a"] * c + p["b"] * age + p.get("bias", 0), 1] for c in (2, 1)]
        if not p.get("silent"):
            print("year", year, "error", p.get("error", 100))
    lines = (",".join(map(str, row[: p.get("columns", 5)])) for row in rows)
    Path("out.csv").write_text("\\n".join(lines))
    return {"series": {"iterations": {2008: 0, 2009: p["limit"]}}, "versions": {"toy": "1.0"}}
"""
DEFAULTS = {
    "case": "lab",
    "golden": "{case}/lab.csv.gz",
    "manifest": "{case}/manifest.json",
    "script": "{case}.lua",
    "log": "{case}/reference.log",
    "inputs": ["inputs"],
    "variant_of": "base",
    "parameters": {"a": 0.5, "b": 0.25, "limit": 99},
    "overrides": {"limit": 8},
    "function": "model.py:simulate",
    "output": "out.csv",
    "keys": "year,row,col",
    "max_abs_error": 1e-9,
    "iterations": "exact",
    "max_error_rel": 0.01,
    "log_pattern": r"year (?P<step>\d+) error (?P<max_error>\S+)",
    "time_pattern": r"Elapsed: (\S+)",
}
DIFFERS = {"expect": "differs", "bounds": {"max_abs_error": 0.2}}


def cli(*arguments, code=0):
    done = CliRunner().invoke(program, [*map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


class Lab:
    def __init__(self):
        self.root = Path("goldens")
        script, golden = b"a = 0.50\nb = 2.5e-1\nlimit = 99\n", gzip.compress(GOLDEN.encode())
        self.manifest = {
            "status": "ok",
            "source": {"sha256": hashlib.sha256(script).hexdigest()},
            "variant_of": "base",
            "overrides": {"limit": 8.0},
            "engine": {"name": "old"},
            "years": [2008, 2009],
            "n_cells": 2,
            "columns": ["h", "q"],
            "file": {"name": "lab.csv.gz", "rows": 4, "sha256": hashlib.sha256(golden).hexdigest()},
            "iterations_per_year": {"2008": 0, "2009": 8},
        }
        self.put("lab.lua", script)
        self.put("lab/lab.csv.gz", golden)
        self.put("lab/reference.log", b"year 2008 error 100\nyear 2009 error 100\nElapsed: 0:01:05")
        self.put("inputs/land.txt", b"land")
        self.claim()
        Path("model.py").write_text(MODEL)

    def put(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(content)

    def claim(self, **changes):
        self.put("lab/manifest.json", json.dumps(self.manifest | changes).encode())

    def write(self, scenario=None, source=None, **keys):
        content = {"source": source or {"folder": "goldens"}, "defaults": DEFAULTS}
        content |= {"scenarios": {"lab": scenario or {}}, **keys}
        Path("parity.yaml").write_text(json.dumps(content, indent=1))
        return self

    def pin(self, *options):
        cli("parity", "pin", "parity.yaml", *options)
        return self

    def run(self, code):
        self.report = json.loads(cli("parity", "run", "parity.yaml", "--json", code=code).stdout)
        return self.report["scores"][0]["summary"]

    def git(self, *arguments):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
        return subprocess.check_output(
            ["git", *who, "-C", self.root, *arguments], text=True
        ).strip()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Lab()


@pytest.fixture
def server(lab, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=Path.cwd())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as serving:
        threading.Thread(target=serving.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{serving.server_port}"
        serving.shutdown()


def test_a_faithful_model_matches_and_is_reported(lab, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")

    assert lab.write().pin().run(0).startswith("match: 8 values in 2 columns")

    assert json.loads(Path("parity-report/results.json").read_text()) == lab.report
    assert lab.report["scores"][0]["details"]["versions"] == {"toy": "1.0"}
    for name in ("summary.md", "parity-report/results.md"):
        assert "| lab | 2 | 2008 to 2009 | identical | 0 | 0 |" in Path(name).read_text()


@pytest.mark.parametrize(
    ("scenario", "code", "summary"),
    [
        ({"options": {"bias": 1e-8}}, 1, "mismatch: h: largest error 1e-08 > 1e-09"),
        ({"options": {"error": 100.9}}, 0, "match"),
        ({"options": {"error": 102}}, 1, "mismatch: max_error at 2008: 100 became 102"),
        ({"options": {"silent": True}}, 1, "misaligned: the run gives no series max_error"),
        ({"options": {"columns": 4}}, 1, "misaligned: q is missing"),
        ({"ignore": ["q"]}, 1, "misaligned: the manifest's column q was not compared"),
        ({"options": {"bias": 0.1}, **DIFFERS}, 0, "differs, by design"),
        ({"options": {"bias": 0.3}, **DIFFERS}, 1, "beyond its bounds"),
        ({"options": {"bias": 0.1, "columns": 4}, **DIFFERS}, 1, "misaligned"),
        (DIFFERS, 1, "now matches"),
        ({"wrong": {"a": 0.6}, "expect": "fails"}, 0, "fails, as a control must"),
        ({"wrong": {"limit": 9}, "expect": "fails"}, 0, "fails, as a control must"),
        ({"wrong": {"unused": 1}, "expect": "fails"}, 1, "control matched"),
        ({"wrong": {"a": "text"}, "expect": "fails"}, 3, "the model stopped with exit code 1"),
        ({"output": "other.csv"}, 3, "the run wrote no other.csv"),
        ({"function": None, "command": "exit 7"}, 3, "the model stopped with exit code 7"),
    ],
)
def test_each_criterion_and_expectation_is_enforced(lab, scenario, code, summary):
    assert lab.write(scenario).pin().run(code).startswith(summary)
    assert (lab.report["scores"][0]["value"] is None) == (code == 3 or "misaligned" in summary)


def test_a_link_to_the_golden_is_no_result(lab):
    command = 'ln -s "$PROBWORKS_REFERENCES"/lab/lab.csv.gz out.csv'
    assert "link to the golden" in lab.write({"function": None, "command": command}).pin().run(3)


@pytest.mark.parametrize("expectation", [{}, DIFFERS, {"expect": "fails"}])
@pytest.mark.parametrize("name", ["lab/lab.csv.gz", "lab.lua", "inputs/land.txt"])
def test_one_changed_byte_fails_before_the_model_runs(lab, name, expectation):
    lab.write(expectation).pin()
    lab.put(name, (lab.root / name).read_bytes()[:-1] + b"!")

    assert lab.run(1).startswith(f"provenance failed: {name} has changed")
    assert not Path("ran").exists()


def test_a_pinned_folder_may_neither_gain_nor_lose_a_file(lab):
    lab.write().pin().put("inputs/sea.txt", b"sea")
    assert "inputs/sea.txt is not among the pinned files" in lab.run(1)
    lab.pin()
    (lab.root / "inputs/sea.txt").unlink()
    assert "inputs/sea.txt is missing" in lab.run(1)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"b": 0.52}, "b is 0.52, but the script has 0.25"), ({"a": 0.25, "b": 0.5}, "a is 0.25")],
)
def test_a_mistyped_or_swapped_coefficient_fails_before_the_model_runs(lab, parameters, cause):
    assert f"provenance failed: {cause}" in lab.write({"parameters": parameters}).pin().run(1)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ({"status": "crashed"}, "status is 'crashed'"),
        ({"source": {"sha256": "0" * 64}}, "source.sha256"),
        ({"source": None}, "source.sha256"),
        ({"overrides": {}}, "overrides"),
        ({"variant_of": None}, "variant_of"),
        ({"file": {"sha256": "0" * 64}}, "file.sha256"),
        ({"file": {"rows": 6}}, "file.rows is 6, not 4"),
        ({"years": [2008, 2010]}, "years"),
        ({"n_cells": 3}, "n_cells"),
        ({"columns": ["h", "q", "pot"]}, "column pot"),
        ({"iterations_per_year": {"2008": 0, "2009": 7}}, "iterations at 2009: 7 became 8"),
    ],
)
def test_each_claim_of_the_manifest_is_checked(lab, claim, cause):
    lab.claim(**claim)
    assert cause in lab.write().pin().run(1)


@pytest.mark.parametrize("remote", [False, True])
def test_a_repository_is_read_at_the_pinned_commit(lab, remote):
    lab.git("init"), lab.git("add", "."), lab.git("commit", "-m", "one"), lab.git("tag", "v1")
    first = lab.git("rev-parse", "HEAD")
    lab.claim(status="crashed")
    address = lab.root.absolute().as_uri() if remote else "goldens"
    lab.write(source={"repository": address, "ref": "v1"}).pin()
    lab.git("commit", "-am", "two"), lab.git("tag", "v2"), lab.git("tag", "--force", "v1")

    lab.run(0)

    assert lab.report["goldens"]["commit"] == first
    assert "status is 'crashed'" in lab.pin("--ref", "v2").run(1)
    assert "v3" in cli("parity", "pin", "parity.yaml", "--ref", "v3", code=2).stderr
    lab.write(source={"repository": address, "ref": "v2"})
    assert "parity pin" in cli("parity", "run", "parity.yaml", code=2).stderr


def test_downloads_are_cached_and_checked(lab, server):
    source = {"url": server + "/{ref}/{path}", "ref": "goldens"}
    lab.write({"inputs": ["inputs/land.txt"]}, source).pin().run(0)
    (cached,) = Path("cache").rglob("lab.lua")

    cached.write_text("damaged")
    lab.run(0)
    lab.put("lab.lua", b"changed on the server")
    lab.run(0)
    cached.unlink()
    assert "lab.lua has changed" in lab.run(1)
    (lab.root / "lab.lua").unlink()
    assert "404" in cli("parity", "run", "parity.yaml", code=2).stderr
    assert not Path("parity-report/results.json").exists()


def test_coverage_counts_only_fresh_matches(lab):
    def counts():
        found = json.loads(cli("parity", "coverage", "parity.yaml", "--json").stdout)
        return found["validated"], found["implementable"], found["total"]

    catalogue = {"lab": {}, "next": {}, "far": {"components": ["roads"], "missing": ["roads"]}}
    lab.write(catalogue=catalogue).pin()
    assert counts() == (0, 2, 3)
    lab.run(0)
    assert counts() == (1, 2, 3)
    lab.write({"options": {"bias": 0.1}, **DIFFERS}, catalogue=catalogue)
    assert counts() == (0, 2, 3)
    lab.run(0)
    assert counts() == (0, 2, 3)


def test_timing_warms_up_once_in_one_process_and_judges_nothing(lab):
    lab.write({"options": {"bias": 1}}).pin()

    report = json.loads(cli("parity", "timing", "parity.yaml", "--repeats", 3, "--json").stdout)

    (timing,) = report["timings"]
    assert Path("ran").read_text() == "import call call call call "
    assert timing["median"] == sorted(timing["seconds"])[1]
    assert (len(timing["seconds"]), timing["reference_seconds"]) == (3, 65)
    assert timing["peak_megabytes"] > 1
    assert report["machine"]["cpu"]


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        ({"max_abs_eror": 1}, "did you mean 'max_abs_error'"),
        ({"mae": -1}, "greater than or equal to 0"),
        ({"mae": "nan"}, "finite"),
        ({"mae": True}, "expected a number"),
        ({"expect": "differs"}, "bounds"),
        ({"wrong": {"a": 1}}, "goes with `expect: fails`"),
        ({"options": {"a": 1}}, "a may stand under one of"),
        ({"script": None}, "need the `script`"),
        ({"golden": "../elsewhere.csv"}, "relative path"),
        ({"log_pattern": "("}, "not a regular expression"),
        ({"log_pattern": r"(\d+)"}, "(?P<step>"),
    ],
)
def test_a_mistake_in_the_criteria_gets_its_line(lab, scenario, cause):
    lab.write(scenario)
    message = cli("parity", "pin", "parity.yaml", code=2).stderr
    assert "parity.yaml, line" in message
    assert cause in message


def test_an_unknown_scenario_or_an_unpinned_file_is_bad_input(lab):
    lab.write()
    assert "no pins yet" in cli("parity", "run", "parity.yaml", code=2).stderr
    lab.pin()
    assert "did you mean 'lab'" in cli("parity", "run", "parity.yaml", "lap", code=2).stderr
    lab.write({"golden": "other.csv"})
    assert "other.csv is not pinned" in cli("parity", "run", "parity.yaml", code=2).stderr


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from(["", "exact", "{name}", "a:b", ".."]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("mae"), inner),
    max_leaves=3,
)
KEYS = st.sampled_from([*DEFAULTS, "bounds", "expect", "series", "numbers", "env", "exact"])


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_scenario_is_read_or_refused_with_a_message(scenario):
    given = {"source": {"folder": "."}, "defaults": DEFAULTS, "scenarios": {"lab": scenario}}
    try:
        read = validate(ParityFile, given, source="file", folder=Path()).scenarios["lab"]
    except ProbworksError as error:
        assert str(error).startswith("file: ")
    else:
        assert read.golden
        assert all(limit >= 0 for limit in (read.max_abs_error or 0, *read.series_limits.values()))


def test_the_example_is_valid_and_pinned():
    file = Path(__file__).parents[2] / "examples/disslucc/parity.yaml"
    settings = read_settings(file, ParityFile)
    assert [s.expect for s in settings.scenarios.values()] == ["match", "differs", "fails"]
    assert len(read_pins(file, settings).of(settings.scenarios["md1643"].pinned)) == 3


def test_compare_gives_its_verdict_as_exit_code_json_and_map(lab):
    Path("run.csv").write_text(GOLDEN.replace("1.25", "1.5"))
    files = ("compare", "goldens/lab/lab.csv.gz", "run.csv", "--keys", "year,row,col")

    cli(*files, "--max-abs-error", 0.25, "--mae", 0.0625, "--exact", "q")
    cli(*files, "--max-abs-error", 0.25, "--exact", "h", code=1)
    cli(*files, "--max-abs-error", "nan", code=2)
    cli(*files, "--map", "run.csv", code=2)
    found = json.loads(cli(*files, "--json", "--map", "map.png", code=1).stdout)

    assert (found["outcome"], found["max_abs_error"], found["mae"]) == ("fail", 0.25, 0.0625)
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_both_maps_share_their_colour_limits():
    from matplotlib.figure import Figure

    from probworks.reports.parity import section

    axes = [{"name": name, "size": 2, "first": 0, "last": 1} for name in "yx"]
    sides = {"reference": [1, 2, 3, None], "current": [2, 2, 9, 4], "difference": [1, 0, 6, None]}
    (plot,) = section({"map": {"name": "h", "at": {}, "axes": axes, **sides}})
    plot.draw(figure := Figure())

    assert [panel.images[0].get_clim() for panel in figure.axes[:3]] == [(1, 9), (1, 9), (-6, 6)]
