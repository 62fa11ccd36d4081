import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.errors import ProbworksError
from probworks.tasks.directives import sbatch_options

SCRIPT = """#!/bin/bash
#SBATCH -N2 -p debug  # for now
##SBATCH --qos=off

#SBATCH --time 10:00 --exclusive --comment="two words"
#SBATCH -w n1
module load icon
#SBATCH --mem=1G
"""


def test_directives_are_read_as_sbatch_reads_them():
    assert sbatch_options(SCRIPT, ["--partition=gpu"]) == {
        "--nodes": "2",
        "--partition": "gpu",
        "--time": "10:00",
        "--exclusive": "",
        "--comment": "two words",
        "-w": "n1",
    }


def test_a_heterogeneous_job_is_refused():
    with pytest.raises(ProbworksError, match="heterogeneous"):
        sbatch_options("#SBATCH --exclusive\n#SBATCH hetjob\n#SBATCH -N1\n")


@given(st.text("-=N1 '\"#\\", max_size=12))
def test_any_directive_gives_options_or_a_message(text):
    try:
        assert all(flag.startswith("-") for flag in sbatch_options(f"#SBATCH {text}\n"))
    except ProbworksError as error:
        assert "Cannot read" in str(error) or "no option of sbatch" in str(error)
