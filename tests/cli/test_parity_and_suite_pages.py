"""The examples of two manual pages, run as they stand."""

import re
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["suites.md", "parity.md"])
def test_the_page_prints_what_it_shows(page, tmp_path, database):
    printed, commands = "", 0
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S):
        if kind == "sh":
            done = subprocess.run(
                ["bash", "-ec", text], cwd=tmp_path, capture_output=True, text=True
            )
            assert done.returncode == ("# exits with 1" in text), done.stdout + done.stderr
            printed, commands = done.stdout, commands + 1
        elif kind == "text":
            assert set(text.splitlines()) <= set(printed.splitlines()), printed
        else:
            (tmp_path / text.split()[1]).write_text(text)
    assert commands >= 3
