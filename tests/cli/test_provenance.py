"""Provenance of real campaigns, held against sha256sum, git and the rocrate library."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from click.testing import CliRunner
from rocrate.rocrate import ROCrate

from probworks.cli.main import program

MODEL = """#!/bin/sh
[ "$PROBWORKS_MEMBER/$PROBWORKS_ATTEMPT" = 2/1 ] && echo "API_TOKEN=$API_TOKEN" && exit 7
awk -v bias="${BIAS:-0}" -v seed="$PROBWORKS_SEED" -v size="$PROBWORKS_AMPLITUDE" '{
  srand(seed); print "step,T"
  for (i = 0; i < 6; i++) printf "%d,%.17g\\n", i, ($1 + i) * (1 + bias + size * (rand() - 0.5))
}' start.txt > out.csv
"""
CAMPAIGN = """
name: {name}
builds:
  cpu: {{command: '"$PROBWORKS_CAMPAIGN_DIR"/src/model', source: src}}
  gpu:
    command: '"$PROBWORKS_CAMPAIGN_DIR"/src/model --password {secret}'
    source: src
    env: {{BIAS: {bias}, OMP_NUM_THREADS: 3}}
env: {{API_TOKEN: {secret}}}
reference: cpu
inputs: [start.txt]
outputs: [out.csv]
ensemble: {{members: 10, amplitude: 1e-10}}
"""


def call(*arguments, code=0):
    done = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.output


def output_of(*command, cwd=None):
    return subprocess.check_output(command, cwd=cwd, text=True).split()[0]


def commit(folder):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Change"]):
        subprocess.run(["git", *identity, *step], cwd=folder / "src", check=True)
    return output_of("git", "rev-parse", "HEAD", cwd=folder / "src")


def project(folder, name, bias=0, secret="swordfish", more=""):
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "src/model").write_text(MODEL)
    (folder / "src/model").chmod(0o755)
    (folder / "start.txt").write_text("280\n")
    (folder / "c.yaml").write_text(CAMPAIGN.format(name=name, bias=bias, secret=secret) + more)
    return commit(folder)


def run(folder, code=0, **env):
    command = ["probworks", "run", "c.yaml", "--json", "--workers", "1"]
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """A campaign that passed and, in another checkout, a later one that failed."""
    folders = [tmp_path_factory.mktemp("check out #") for _ in range(2)]
    revision = project(folders[0], "traced")
    good = run(folders[0], LOADEDMODULES="gcc/12:netcdf/4.9", GITHUB_TOKEN="ambient-secret")
    project(folders[1], "traced", bias=0.001, secret="marlinspike")
    (folders[1] / "src/model").write_text(MODEL + "# edited\n")
    bad = run(folders[1], code=1, LOADEDMODULES="gcc/13:netcdf/4.9")
    return good | {"folder": folders[0], "revision": revision}, bad | {"folder": folders[1]}


@pytest.fixture
def good(nights):
    return nights[0]


def test_a_score_leads_back_to_every_run_with_its_seed_program_and_result(good):
    trace = call("provenance", good["id"], "--json")

    attempts = {attempt["id"]: attempt for attempt in trace["attempts"]}
    reached = [score["attempt"] for score in trace["scores"]]
    for name in reached:
        reached += attempts[name].get("needs", ())
    runs = [attempts[name] for name in set(reached) if attempts[name]["kind"] == "run"]
    assert sorted((r["build"], r["member"], r["number"]) for r in runs) == [
        *(("cpu", member, 1 + (member == 2)) for member in range(11)),
        ("gpu", 0, 1),
    ]
    assert len({run["seed"] for run in runs}) == 11
    model = good["folder"] / "src/model"
    for run in runs:
        setup = trace["setups"][run["setup"]]
        written = output_of("sha256sum", "out.csv", cwd=run["directory"])
        assert run["files"] == [{"path": "out.csv", "sha256": written}]
        assert (run["revision"], run["host"]) == (good["revision"], socket.gethostname())
        assert {"path": str(model), "sha256": output_of("sha256sum", model)} in setup["executables"]
        assert setup["environment"]["LOADEDMODULES"] == "gcc/12:netcdf/4.9"
        assert setup["packages"]["fireworks"] and setup["machine"]["cpu"]
    assert trace["inputs"][0]["sha256"] == output_of("sha256sum", good["folder"] / "start.txt")


def test_the_text_names_the_steps_between_a_score_and_its_runs(good):
    text = call("provenance", good["id"])

    assert "<- traced/tolerance#1" in text and "cpu/member-*/run: 10 of them" in text
    assert "member-2/run#1 failed: exit code 7" in text
    assert good["revision"] in text and "gcc: gcc/12" in text
    assert "did you mean 'traced'" in call("provenance", "--experiment", "tracd", code=2)


def test_the_diff_of_two_campaigns_is_what_was_changed_and_no_more(nights):
    good, bad = nights

    found = call("provenance", "diff", good["id"], "traced", "--json")["differences"]

    changes = {(c["topic"], c["name"]): (c["a"], c["b"]) for c in found if c["build"] != "cpu"}
    changes.pop(("source", "revision"), None)  # equal if both commits fell in one second
    assert changes.pop(("source", "diff_sha256"))[0] == []
    hashes = [[output_of("sha256sum", night["folder"] / "src/model")] for night in (good, bad)]
    assert list(changes.pop(("executable", "src/model"))) == hashes
    assert changes.keys() == {
        *(("definition", name) for name in ("command", "env.API_TOKEN", "env.BIAS")),
        *(("source", "dirty"), ("module", "gcc"), ("result", "out.csv"), ("score", "ensemble")),
    }
    assert changes["module", "gcc"] == (["gcc/12"], ["gcc/13"])
    assert changes["score", "ensemble"] == (["pass"], ["fail"])
    assert call("provenance", "diff", "traced", "traced", "--json")["differences"] == []


def test_the_diff_of_two_builds(good):
    text = call("provenance", "diff", f"{good['id']}:cpu", f"{good['id']}:gpu")

    assert "env.OMP_NUM_THREADS\n    - (absent)\n    + 3" in text
    assert "Source" not in text and "Result" not in text
    assert "did you mean 'gpu'" in call("provenance", "diff", "cpu", "traced:gpuu", code=2)
    assert "one is a campaign" in call("provenance", "diff", "traced", "traced:cpu", code=2)
    assert "No campaign" in call("provenance", "diff", "traced", "nothing", code=2)


def test_the_report_says_what_changed_since_the_campaign_that_passed(nights):
    good, bad = nights

    html = Path(bad["report"]).read_text()

    assert f"Since <code>{good['id']}</code>, which passed" in html
    assert "these changed: source, executable, definition, module, result<" in html
    assert "Uncommitted changes in the source of cpu, gpu" in html
    assert "&lt;- traced/tolerance#1" in html and "could not be shown" not in html
    assert "Since <code>" not in Path(good["report"]).read_text()


def test_no_secret_leaves_the_launchpad(nights, tmp_path):
    good, bad = nights
    call("provenance", "export", good["id"], "-o", tmp_path / "crate", "--data")
    files = [path for path in (tmp_path / "crate").rglob("*") if path.is_file()]
    texts = [path.read_text(errors="replace") for path in files]
    texts += [Path(night["report"]).read_text() for night in nights]
    for command in ([good["id"]], ["diff", good["id"], bad["id"]]):
        texts += [call("provenance", *command), str(call("provenance", *command, "--json"))]

    for secret in ("swordfish", "marlinspike", "ambient-secret"):
        assert not any(secret in text for text in texts)
    assert "<pre>API_TOKEN=(hidden)</pre>" in Path(good["report"]).read_text()


@pytest.mark.parametrize(
    ("role", "pattern"),
    [
        ("result", "runs/*/traced/cpu/member-4/run/attempt-1/out.csv"),
        ("result", "runs/*/traced/tolerance/attempt-1/tolerance.csv"),
        ("input", "start.txt"),
        ("frozen input", "runs/*/_frozen/*/start.txt"),
        ("definition", "runs/*/_frozen/definition.json"),
        ("executable", "src/model"),
    ],
)
def test_verify_finds_one_changed_byte_and_a_lost_file(good, role, pattern, tmp_path):
    def problems(code):
        found = call("provenance", "verify", good["id"], "--json", code=code)
        assert found["intact"] == (code == 0)
        return [(each["role"], each["path"], each["state"]) for each in found["problems"]]

    (path,) = good["folder"].glob(pattern)
    kept = shutil.copy2(path, tmp_path)
    assert problems(0) == []
    try:
        path.write_bytes(path.read_bytes()[:-1] + b"?")
        shutil.copystat(kept, path)
        assert problems(1) == [(role, str(path), "changed")]
        path.unlink()
        assert problems(1) == [(role, str(path), "missing")]
    finally:
        shutil.copy2(kept, path)


@pytest.mark.parametrize("name", ["crate", "crate.zip"])
def test_the_rocrate_library_reads_the_export(good, tmp_path, name):
    call("provenance", "export", good["id"], "-o", tmp_path / name, "--data", "--license", "CC0")

    crate = ROCrate(tmp_path / name)

    actions = {action["name"]: action for action in crate.get_by_type("CreateAction")}
    assert actions["traced/cpu/member-2/run, attempt 1"]["error"] == "exit code 7"
    ran = actions["traced/gpu/run, attempt 1"]
    assert ran["instrument"]["softwareVersion"] == good["revision"]
    assert {"start.txt", "model", "seed"} <= {each["name"] for each in ran["object"]}
    (result,) = ran["result"]
    assert output_of("sha256sum", Path(crate.source, unquote(result.id))) == result["sha256"]
    assert result in actions["traced/gpu/stats, attempt 1"]["object"]
    assert crate.license == "CC0"
    assert "already exists" in call("provenance", "export", "-o", tmp_path / name, code=2)


def test_a_changed_result_is_not_exported_as_the_campaigns(nights, tmp_path):
    (path,) = nights[1]["folder"].glob("runs/*/traced/gpu/run/attempt-1/out.csv")
    path.write_text("step,T\n")

    said = call("provenance", "export", nights[1]["id"], "--data", "-o", tmp_path / "c", code=2)

    assert f"{path} has changed" in said and list(tmp_path.iterdir()) == []


def test_with_a_baseline_the_trace_reaches_the_runs_it_was_saved_from(good, tmp_path):
    call("baseline", "save", good["id"], "traced-base")
    project(tmp_path, "on-baseline", more="baseline: traced-base\n")
    name = run(tmp_path)["id"]

    assert f"<- {good['id']}/traced/cpu/member-*/run: 10 of them" in call("provenance", name)
    call("provenance", "verify", name)
    next(tmp_path.glob("runs/*/on-baseline/cpu/**/stats.csv")).write_text("")
    assert "baseline /" in call("provenance", "verify", name, code=1)


def test_output_that_was_deleted_on_request_is_not_missed(tmp_path):
    project(tmp_path, "pruned", more="member_output: delete\n")
    name = run(tmp_path)["id"]

    assert len(list(tmp_path.rglob("out.csv"))) == 2
    assert call("provenance", "verify", name, "--json")["intact"]


def run_ending_with(folder, name, script, output):
    project(folder, name, more="checks: {performance: {}}\n")
    (folder / "src/model").write_text(MODEL + script)
    (folder / "c.yaml").write_text((folder / "c.yaml").read_text().replace("out.csv", output))
    return run(folder, code=3)  # there is no history to judge by


def test_a_sampled_output_is_never_called_intact(tmp_path):
    view = run_ending_with(tmp_path, "large", "truncate -s 20G sparse.bin", "sparse.bin")

    assert "2 sampled" in call("provenance", "verify", view["id"], code=3)
    for path in tmp_path.rglob("sparse.bin"):
        os.truncate(path, 10)
    assert "2 changed" in call("provenance", "verify", view["id"], code=1)


def test_the_report_warns_of_a_program_that_was_rebuilt_between_runs(tmp_path):
    rebuild = 'cp "$0" new; echo >> new; mv new "$0"'

    view = run_ending_with(tmp_path, "rebuilt", rebuild, "out.csv")

    assert "campaign ran:</b> <code>src/model</code>" in Path(view["report"]).read_text()
