"""`probworks run probtest.json`, on a site laid out as ICON's is."""

import json
import shutil
import sys

import numpy as np
import pytest
import xarray as xr

from probworks.launcher.definition import read_definition
from probworks.launcher.probtest import campaign_from_probtest
from probworks.science.errors import ProbworksError

SCRIPT = r"""#!/bin/bash
#SBATCH --job-name=wave
#SBATCH --partition=post --time=00:03:00
#SBATCH -c 1
#SBATCH --nice=7  # "a remark"
#SBATCH --output=LOG.%x.%j.o
[ "$SLURM_JOB_ID" ] && echo "limit $(squeue -h -j "$SLURM_JOB_ID" -o '%P %l %y')"
mkdir -p ../experiments/wave && cd ../experiments/wave || exit
cat > run.nml <<EOF
&run_nml
  pinit_seed = 0, pinit_amplitude = 0.
/
EOF
[ -e crash_once ] && rm crash_once && exit 7
[ -e stay_silent ] && exit 0
awk -F '[=,]' -v bug="$(cat bug 2>/dev/null)" '/seed/ {
  print "ICON\n\n\nstep m mdry e kine inne pote msp"
  for (step = 1; step <= 3; step++) {
    printf "%d", step
    for (n = 1; n <= 7; n++) printf " %.17g", n * (1 + bug + step * $4 * (1 + $2 % 7))
    print ""
  }
}' run.nml > total_integrals.dat
"""


class Site:
    def __init__(self, folder, probworks):
        self.folder, self.probworks = folder, probworks
        self.config, self.script = folder / "probtest.json", folder / "run/exp.wave.run"
        self.script.parent.mkdir(parents=True)
        self.script.write_text(SCRIPT)
        self.call(
            *("init", "--experiment-name", "wave", "--reference", "stored"),
            *("--file-id", "total_integrals", "total_*.dat", "--member-ids", "2,5"),
            *("--perturb-amplitude", "1e-12", "--member-type", "dp"),
        )
        self.set("run", submit_command="bash")

    def call(self, *arguments, **options):
        return self.probworks(*arguments, cwd=self.folder, **options)

    def set(self, section, **keys):
        sections = json.loads(self.config.read_text())
        sections.setdefault(section, {}).update(keys)
        self.config.write_text(json.dumps(sections))

    def mark(self, experiment, name, text=""):
        folder = self.folder / "experiments" / experiment
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)

    def run(self, *options, file="probtest.json", code=0):
        return json.loads(self.call("run", file, "--json", *options, code=code).stdout)

    def written(self):
        names = ("stats_ref.csv", "stats_dp_2.csv", "stats_dp_5.csv", "stored/wave_tolerance.csv")
        return {name: (self.folder / name).read_bytes() for name in names}


@pytest.fixture
def site(tmp_path, probworks):
    return Site(tmp_path / "my site", probworks)


def outcomes(view):
    return [score["outcome"] for score in view["scores"]]


def test_the_chain_writes_what_the_commands_write_and_then_guards_the_model(site, database):
    site.mark("wave_member_id_dp_5", "crash_once")
    first = site.run(code=3)  # there is no stored reference yet
    assert "wave_reference.csv" in first["scores"][0]["summary"]
    (member,) = [run for run in first["runs"] if run["member"] == 5]
    assert [attempt["outcome"] for attempt in member["attempts"]] == ["failed", "completed"]
    by_campaign = site.written()
    assert (site.folder / "experiments/wave/statistics.csv").read_bytes() == by_campaign[
        "stats_ref.csv"
    ]

    for name in by_campaign:
        (site.folder / name).unlink()
    for command in (["run-ensemble"], ["stats", "--ensemble"], ["tolerance"]):
        site.call(*command)
    assert site.written() == by_campaign

    shutil.copy(site.folder / "stats_ref.csv", site.folder / "stored/wave_reference.csv")
    site.script.write_text(SCRIPT.replace("1 + bug", "1 + 1e-6"))
    assert outcomes(site.run(code=1)) == ["fail"]


def test_output_of_an_earlier_run_is_not_taken_for_a_members(site, database):
    site.call("run-ensemble")
    old = site.folder / "experiments/wave_member_id_dp_2/total_integrals.dat"
    content = old.read_bytes()
    site.mark("wave_member_id_dp_2", "stay_silent")

    view = site.run(code=3)

    assert outcomes(view) == ["error"]
    assert old.read_bytes() == content
    assert not (site.folder / "stored/wave_tolerance.csv").exists()


def test_an_ensemble_that_ignores_its_seeds_does_not_pass(site, database):
    site.script.write_text(SCRIPT.replace("$4", "0"))
    site.set("check", reference_files="stats_ref.csv", current_files="stats_dp_2.csv")

    assert outcomes(site.run(code=3)) == ["error"]
    assert not (site.folder / "stored/wave_tolerance.csv").exists()


def test_the_campaign_file_from_new_runs_the_model_twice_to_judge_it(site, database):
    site.set("check", reference_files="stats_ref.csv", current_files="stats_wave.csv")
    site.call("new", "made", "--from", "probtest.json")

    view = site.run(file="made/campaign.yaml")

    assert [(s["build"], s["outcome"]) for s in view["scores"]] == [("repeat", "pass")]
    assert len(site.written()) == 4


def test_a_member_outside_the_tolerances_ensemble_is_run_and_not_read_from_an_old_file(
    site, database
):
    site.set("run", parallel=False)
    site.set("tolerance", member_ids=[2])
    site.set("check", reference_files="stats_ref.csv", current_files="stats_dp_5.csv")
    for command in (["run-ensemble"], ["stats", "--ensemble"]):
        site.call(*command)
    site.mark("wave_member_id_dp_5", "bug", "1e-6")

    (score,) = site.run(code=1)["scores"]

    assert score["value"] > 1000
    assert not list(site.folder.glob("experiments/*/.previous"))


NETCDF_MODEL = """#!{python}
import pathlib, shutil
start="input"
pathlib.Path("../experiments/wave").mkdir(exist_ok=True, parents=True)
shutil.copy(f"../{{start}}/init.nc", "../experiments/wave/out.nc")
"""


def test_input_files_are_perturbed_as_the_command_does(site, database):
    (site.folder / "input").mkdir()
    field = np.random.default_rng(1).normal(280, 9, (2, 3, 40))
    xr.Dataset({"T": (("time", "height", "ncells"), field)}).to_netcdf(
        site.folder / "input/init.nc"
    )
    site.script.write_text(NETCDF_MODEL.format(python=sys.executable))
    site.set("default", file_id=[["NetCDF", "out*.nc"]])
    site.set("perturb", model_input_dir="input", files=["init.nc"], variable_names=["T"])
    site.set("perturb", perturbed_model_input_dir="input_{member_id}")
    site.set("run", lhs=["start"], rhs_new=['"input_{member_id}"'], submit_command=sys.executable)
    site.set("check", reference_files="stats_ref.csv", current_files="stats_dp_2.csv")

    assert outcomes(site.run()) == ["pass"]

    noise = np.random.RandomState(904170287).rand(*field.shape) * 2 - 1
    written = xr.load_dataset(site.folder / "experiments/wave_member_id_dp_2/out.nc")["T"]
    np.testing.assert_array_equal(written, field * (noise * 1e-12 + 1))


def test_on_slurm_the_scripts_own_directives_apply(site, database, slurm):
    site.set("run", submit_command="sbatch --wait")
    site.set("check", reference_files="stats_ref.csv", current_files="stats_dp_2.csv")

    assert outcomes(site.run("--poll", "0.3")) == ["pass"]

    logs = sorted((site.folder / "run").glob("LOG.*.o"))
    assert sorted(log.name.split(".")[1] for log in logs) == [
        "wave",
        "wave_member_id_dp_2",
        "wave_member_id_dp_5",
    ]
    assert {log.read_text() for log in logs} == {"limit post 3:00 7\n"}


def test_arguments_of_the_submit_command_outrank_the_script(site):
    site.set("run", submit_command="/usr/bin/sbatch -W -p gpu --nodes=2-4 --mem 4G", parallel=False)

    campaign = read_definition(site.config)

    assert campaign.executor == "slurm"
    assert campaign.slurm.max_queued == 1
    assert campaign.builds["model"].resources.plain() == {
        "partition": "gpu",
        "time": 180,
        "cpus": 1,
        "memory": 4096,
        "options": ["--nice=7", "--nodes=2-4"],
    }


def test_mistakes_are_named_before_anything_runs(site):
    sound = site.config.read_text()
    for section, keys, cause in (
        ("run", {"lhs": ["pinit_seed", "absent"]}, "No line assigns a value to absent"),
        ("run", {"run_script_name": "other.run"}, "other.run"),
        ("run", {"member_ids": "2"}, "members that `run-ensemble` does not run"),
        ("default", {"perturbed_model_output_dir": "out"}, "needs {member_id}"),
        ("default", {"file_id": [["Other", "*"]]}, "'Other' is not in file_specification"),
        ("default", {"file_id": []}, "file_id should list"),
        ("check", {"factor": "five"}, "factor should be a number"),
    ):
        site.config.write_text(sound)
        site.set(section, **keys)
        with pytest.raises(ProbworksError, match=cause):
            campaign_from_probtest(site.config)
