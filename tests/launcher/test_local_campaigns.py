"""Campaigns on this machine, through the commands."""

import json
import signal
import subprocess
from pathlib import Path

import netCDF4
import numpy as np
import pytest

from tests.cluster import until
from tests.project import (
    HOLD,
    RIGHT,
    SIGN,
    WRONG,
    at_first,
    attempts,
    history,
    is_running,
    outcomes,
)


def test_each_build_gets_its_score_and_a_failed_check_is_not_retried(project, database):
    project.write(builds={"bad": WRONG})

    done = project.call("run", project.file, code=1)

    assert [line.split() for line in done.stdout.splitlines()[:3]] == [
        ["experiment", "build", "ensemble"],
        ["port", "gpu", "PASS"],
        ["port", "bad", "FAIL"],
    ]
    assert Path(done.stdout.rpartition("Report: ")[2].strip()).is_file()
    view = project.json("status", "port")
    assert (view["name"], view["state"]) == ("port", "failed")
    assert outcomes(view) == {"gpu": "pass", "bad": "fail"}
    assert database.probworks_attempts.distinct("number") == [1]
    assert project.json("wait", view["id"], code=1)["state"] == "failed"
    assert [found["id"] for found in project.json("status")] == [view["id"]]


def test_members_get_perturbed_inputs_edited_namelists_and_their_own_seeds(project):
    (project.folder / "model.nml").write_text("&run\n  pinit_seed = 0 ! none\n/\n")
    command = "cp m0.nc out.nc; env | grep ^PROBWORKS_ > env.txt"
    ensemble = {"members": 2, "amplitude": 1e-12, "perturb": {"file": "m0.nc", "variables": ["T"]}}
    ensemble["edit"] = {"file": "model.nml", "set": {"pinit_seed": "{seed}"}}
    project.write(command, command, inputs=["m0.nc", "model.nml"], ensemble=ensemble)

    view = project.run()

    def seen(build, member):
        folder = Path(attempts(view, build, member)[0]["directory"])
        told = dict(line.split("=", 1) for line in (folder / "env.txt").read_text().splitlines())
        with netCDF4.Dataset(folder / "out.nc") as file:
            return told, (folder / "model.nml").read_text(), file["T"][:]

    (plain, namelist, field), first, second = seen("gpu", 0), seen("cpu", 1), seen("cpu", 2)
    assert [plain[f"PROBWORKS_{key}"] for key in ("MEMBER", "SEED", "AMPLITUDE")] == ["0"] * 3
    assert plain["PROBWORKS_CAMPAIGN_DIR"] == str(project.folder)
    assert (plain["PROBWORKS_BUILD"], plain["PROBWORKS_EXPERIMENT"]) == ("gpu", "port")
    assert "pinit_seed = 0" in namelist
    assert first[0]["PROBWORKS_SEED"] != second[0]["PROBWORKS_SEED"]
    for told, edited, perturbed in (first, second):
        assert float(told["PROBWORKS_AMPLITUDE"]) == 1e-12
        assert f"pinit_seed = {told['PROBWORKS_SEED']} ! none" in edited
        assert 0.5e-12 < np.abs(perturbed / field - 1).max() < 1.01e-12


def test_a_run_that_exits_dies_or_writes_nothing_is_rerun_in_a_fresh_directory(project):
    litter = "touch litter; "
    fresh = f"[ ! -e litter ] && {RIGHT}"
    builds = {
        "exits": at_first(f"{litter} exit 7", fresh),
        "dies": at_first(f"{litter} kill -KILL $$", fresh),
        "silent": at_first(f"{litter} exit 0", fresh),
    }
    project.write(gpu=None, builds=builds, output_wait=0)

    view = project.run()

    assert {build: history(view, build) for build in builds} == {
        build: ["failed", "completed"] for build in builds
    }
    assert [attempts(view, build)[0]["cause"] for build in builds] == [
        "exit code 7",
        "killed by signal 9 (SIGKILL)",
        "exit code 0, but no output matches out.nc",
    ]


def test_when_retries_run_out_the_others_still_get_scores_and_a_rerun_mends_it(project):
    broken = f'echo "the last words"; [ -e "$PROBWORKS_CAMPAIGN_DIR/go" ] || exit 4; {RIGHT}'
    project.write(builds={"broken": broken}, retries=1)

    done = project.call("run", project.file, code=3)

    assert "exit code 4" in done.stdout and "the last words" in done.stdout
    view = project.json("status", "port")
    assert outcomes(view) == {"gpu": "pass", "broken": "error"}
    assert history(view, "broken") == ["failed", "failed"]
    assert project.call("logs", "port").stdout.count("the last words") == 2
    project.go()
    project.call("rerun", "port", "--failed", "--wait")
    view = project.json("status", "port")
    assert history(view, "broken") == ["failed", "failed", "completed"]
    assert history(view, "gpu") == ["completed"]


def test_an_attempt_is_recorded_with_what_it_cost_and_what_it_ran(project, database):
    source = project.folder / "model"
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "-C", source]
    source.mkdir()
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    revision = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    command = f"python -c \"held = b'x' * 200_000_000\"; {RIGHT}"
    project.write(gpu={"command": command, "source": "model"}).run()

    attempt = database.probworks_attempts.find_one({"step": "port/gpu/run"})
    small = database.probworks_attempts.find_one({"step": "port/cpu/member-1/run"})

    assert (attempt["command"], attempt["revision"], attempt["seed"]) == (command, revision, 0)
    assert attempt["host"] and attempt["start"] and attempt["format"] == 1
    assert attempt["wall_seconds"] > 0 and attempt["cpu_seconds"] > 0
    assert 200e6 < attempt["peak_memory_bytes"] < 260e6
    assert small["peak_memory_bytes"] < 20e6 and small["seed"] != 0

    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "mended"], check=True)
    project.call("rerun", "port", "--build", "gpu", "--wait")

    mended = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    view = project.json("status", "port")
    assert [attempt["revision"] for attempt in attempts(view, "gpu")] == [revision, mended]


def test_ctrl_c_leaves_a_campaign_that_goes_on_as_it_was_submitted(project):
    (project.folder / "choice").write_text("m0.nc")
    command = f'{HOLD}; cp "$PROBWORKS_CAMPAIGN_DIR/$(cat choice)" out.nc'
    running = project.write(gpu=command, inputs=["choice"]).start()
    model = project.began("gpu-0-1")

    running.send_signal(signal.SIGINT)

    said = project.finish(running, 130).stderr
    assert is_running(model)
    (project.folder / "choice").write_text("wrong.nc")
    project.write(gpu=WRONG).go()
    advice = said.partition("To continue: probworks ")[2].splitlines()[0]
    view = project.json(*advice.split())
    assert outcomes(view) == {"gpu": "pass"}
    assert project.signs() == ["gpu-0-1"]


def test_a_local_time_limit_ends_the_whole_run_and_doubles(project):
    stuck = 'sleep 600 & echo $! > "$PROBWORKS_CAMPAIGN_DIR/began/child"; wait'
    project.write(gpu={"command": stuck, "resources": {"time": "1s"}}, retries=1)

    view = project.run(code=3)

    causes = [attempt["cause"] for attempt in attempts(view, "gpu")]
    assert causes == ["time limit of 1 s", "time limit of 2 s"]
    assert not is_running(project.began("child"))


def test_output_that_appears_late_is_waited_for(project):
    view = project.write(gpu=f"(sleep 2; {RIGHT}) &").run()

    assert history(view, "gpu") == ["completed"]


def test_a_full_disk_uses_up_no_retries(project):
    full = 'if [ "$PROBWORKS_ATTEMPT" -le 2 ]; then echo x > /dev/full || exit 1; fi; '

    view = project.write(gpu=full + RIGHT, retries=0).run(env={"LC_ALL": "C"})

    assert history(view, "gpu") == ["failed", "failed", "completed"]
    assert "the disk is full" in attempts(view, "gpu")[0]["cause"]


def test_when_all_members_fail_alike_most_are_never_started(project):
    failing = f'[ "$PROBWORKS_MEMBER" = 0 ] || {{ {SIGN}; exit 9; }}; {RIGHT}'

    view = project.write(cpu=failing, members=200, retries=1).run("--workers", 2, code=3)

    assert "exit code 9" in view["scores"][0]["summary"]
    assert len({sign.split("-")[1] for sign in project.signs()}) < 20


def test_members_that_equal_the_reference_give_no_pass(project):
    same = 'cp "$PROBWORKS_CAMPAIGN_DIR/m0.nc" out.nc'

    assert outcomes(project.write(cpu=same).run(code=3)) == {"gpu": "error"}


def test_an_input_left_untouched_or_a_truncated_file_is_no_output(project):
    (project.folder / "out.nc").write_bytes((project.folder / "m0.nc").read_bytes())
    cut = 'head -c 3000 "$PROBWORKS_CAMPAIGN_DIR/m0.nc" > out.nc'
    project.write(gpu="true", builds={"cut": cut}, inputs=["out.nc"], retries=0, output_wait=0)

    assert outcomes(project.run(code=3)) == {"gpu": "error", "cut": "error"}


def test_experiments_override_the_environment(project):
    command = 'cp "$PROBWORKS_CAMPAIGN_DIR/$FILE" out.nc'
    experiments = {"good": None, "bad": {"env": {"FILE": "wrong.nc"}}}

    view = project.write(gpu=command, env={"FILE": "m0.nc"}, experiments=experiments).run(code=1)

    scores = {score["experiment"]: score["outcome"] for score in view["scores"]}
    assert scores == {"good": "pass", "bad": "fail"}


def test_names_stay_text_and_inside_the_work_directory(project):
    names = ["$(touch pwned); 'x\"", "..x", "$where", "2024-01-01T00", "a.b %j"]
    told = 'printf %s "$PROBWORKS_BUILD" > told; '
    project.write(gpu=None, builds=dict.fromkeys(names, told + RIGHT), name="{$ne: `id`}")

    view = project.run()

    assert outcomes(view) == dict.fromkeys(names, "pass")
    for name in names:
        directory = Path(attempts(view, name)[0]["directory"])
        assert directory.resolve().is_relative_to(project.folder / "runs")
        assert (directory / "told").read_text() == name
    assert not list(project.folder.rglob("pwned"))
    assert project.json("status", "{$ne: `id`}")["id"] == view["id"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"retrys": 1}, "unknown key 'retrys'; did you mean 'retries'?"),
        ({"inputs": ["absent.nc"]}, "absent.nc does not exist"),
        ({"inputs": ["*.grib"]}, "'*.grib' matches nothing"),
        ({"reference": "cpo"}, "did you mean 'cpu'?"),
        ({"name": "../out"}, "cannot be a name"),
        ({"outputs": ["../out.nc"]}, "below the run's directory"),
        ({"executor": "slurm"}, "needs sbatch"),
        ({"baseline": "none"}, "no baseline 'none'"),
        ({"members": 40_001}, "from 1 to 40,000"),
        ({"checks": {"ensemble": {}}}, "members"),
        (
            {"inputs": ["cut.nc"], "ensemble": {"perturb": {"file": "cut.nc", "variables": "T"}}},
            "cut.nc",
        ),
        (
            {"inputs": ["m0.nc"], "ensemble": {"perturb": {"file": "m0.nc", "variables": "QV"}}},
            "QV",
        ),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(project, database, keys, message):
    (project.folder / "cut.nc").write_bytes((project.folder / "m0.nc").read_bytes()[:3000])

    done = project.write(**keys).call("run", project.file, code=2, env={"PATH": "/nowhere"})

    assert message in done.stderr and len(done.stderr.splitlines()) == 1
    assert not (project.folder / "runs").exists()
    assert not database.probworks_campaigns.find_one() and not database.fireworks.find_one()


def test_the_starter_is_valid_and_is_never_overwritten(project):
    project.call("new", "start here")

    findings = project.json("doctor", "start here/campaign.yaml")

    assert "is valid; it has 46 tasks" in json.dumps(findings)  # 22 runs, 22 stats, 2 more
    assert "exists already" in project.call("new", "start here", code=2).stderr


def test_watching_ends_with_the_campaign(project):
    running = project.write(gpu=f"{HOLD}; {RIGHT}").start()
    project.began("gpu-0-1")
    watching = project.spawn("status", "port", "--watch", "--json")
    until(watching.out.read_text)

    project.go()

    states = [json.loads(line)["state"] for line in project.finish(watching).stdout.splitlines()]
    assert (states[0], states[-1]) == ("running", "passed")
    project.finish(running)
