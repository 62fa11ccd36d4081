"""init and run-ensemble, and the example of the manual."""

import json
import re
import subprocess
from pathlib import Path

import pytest

SCRIPT = """\
#!/bin/sh
mkdir -p ../experiments/wave
cat > ../experiments/wave/out.nc <<EOF
&nml
  pinit_seed = 0 ! off
  PINIT_AMPLITUDE = 0. /
EOF
"""


@pytest.fixture
def script(probtest):
    probtest("init --experiment-name wave --file-id NetCDF *.nc --member-ids 1,121")
    path = Path("run/exp.wave.run")
    path.parent.mkdir()
    path.write_text(SCRIPT)
    path.chmod(0o750)
    return path


def test_init_writes_icons_layout_with_names_as_text(probtest, tmp_path):
    probtest("init --member-num 3 --factor 7 --file-id latlon a*", "--experiment-name", 'a"b\\')

    made = json.loads(Path("probtest.json").read_text())["default"]

    assert made["model_output_dir"] == f'{tmp_path}/experiments/a"b\\'
    assert (made["member_ids"], made["factor"], made["file_id"]) == (
        [1, 2, 3],
        7,
        [["latlon", "a*"]],
    )


def test_init_fills_a_users_template_and_refuses_unknown_names(probtest):
    Path("own.jinja").write_text('{"default": {}, "perturb": {"members": {{ member_num }} }}')
    probtest("init --template-name own.jinja --member-num 2 --config own.json")
    assert json.loads(Path("own.json").read_text())["perturb"] == {"members": [1, 2]}

    Path("own.jinja").write_text("{{ experiment }}")
    assert "'experiment' is undefined" in probtest("init --template-name own.jinja", code=1)


def test_a_dry_run_writes_executable_scripts_and_runs_none(probtest, script):
    assert probtest("run-ensemble --dry").endswith("model finished!\n")

    member = Path("run/exp.wave_member_id_1.run")
    assert member.read_text() == (
        SCRIPT.replace("wave", "wave_member_id_1")
        .replace("  pinit_seed = 0 ! off", "pinit_seed=1747400895")
        .replace("0. /", "1e-14 /")
    )
    assert member.stat().st_mode == script.stat().st_mode
    assert not Path("experiments").exists()


@pytest.mark.parametrize("flag", ["--parallel", "--no-parallel"])
def test_every_run_must_succeed_and_leave_new_output(probtest, script, flag):
    line = f"run-ensemble {flag} --run-dir run --submit-command"

    probtest(f"{line} sh")

    assert len({path.read_text() for path in Path().glob("experiments/*/out.nc")}) == 3
    assert "no new *.nc is in" in probtest(f"{line} true", code=1)
    assert "exited with 1" in probtest(f"{line} false", code=1)
    assert "cannot start ./absent" in probtest(f"{line} ./absent", code=1)


def test_an_empty_experiment_name_renames_nothing(probtest, script):
    probtest("run-ensemble --dry --experiment-name", "")
    assert "mkdir -p ../experiments/wave\n" in Path("run/exp.wave_member_id_1.run").read_text()


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        ("--lhs pinit_seed,absent", 1, "No line assigns a value to absent"),
        ("--rhs-new 1", 2, "paired item by item"),
        ("--perturbed-run-script-name one.run", 2, "needs {member_id}"),
        ("--perturbed-experiment-name one", 2, "needs {member_id}"),
        ("--perturbed-run-script-name exp.wave.run --member-ids 1", 2, "would overwrite"),
    ],
)
def test_nothing_is_written_after_a_mistake(probtest, script, flags, code, cause):
    assert cause in probtest(f"run-ensemble --dry {flags}", code=code)
    assert [path.read_text() for path in script.parent.iterdir()] == [SCRIPT]


def test_the_manuals_example_passes_the_port_and_fails_the_bug(tmp_path):
    page = (Path(__file__).parents[3] / "docs/probtest.md").read_text()
    example = re.search(r"## Example\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]

    done = subprocess.run(["bash", "-ec", example], cwd=tmp_path, capture_output=True, text=True)

    assert re.findall("RESULT.*", done.stdout) == [
        "RESULT: check PASSED for stats_port.csv",
        "RESULT: check FAILED for stats_bug.csv",
    ], done.stdout + done.stderr
    assert (tmp_path / "trial/check_plot.png").is_file()
