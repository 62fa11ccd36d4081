"""The manual's pages on `evaluate` and `scorecard`, run as they stand."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

ROOT = Path(__file__).parents[2]


def follow(page, folder):
    """Run a page's commands and give what they printed. Files that it shows must be as shown."""
    printed, text = "", (ROOT / "docs" / page).read_text()
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if kind == "sh":
            done = subprocess.run(
                ["bash", "-ec", block], cwd=folder, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
            printed += done.stdout
        elif kind == "text":
            assert block in printed
        else:
            path, content = folder / block.split()[1], block.partition("\n")[2]
            assert not path.exists() or path.read_text() == content
            path.write_text(content)
    return printed


def test_the_learned_example_beats_both_baselines(tmp_path, probworks, database, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # idle BLAS threads spin on a busy machine
    generated = shutil.ignore_patterns("*.nc", "results", "runs", "scores_*")
    shutil.copytree(ROOT / "examples/masking", tmp_path, ignore=generated, dirs_exist_ok=True)

    printed = follow("masking.md", tmp_path)

    def rmse(*arguments):
        found = json.loads(probworks("evaluate", *arguments, "--json").stdout)
        return np.array([row["rmse"] for row in found["scores"]])

    learned, persisted = (
        rmse("score", f"results/id{name}", "--no-files") for name in ("kriging", "persistence")
    )
    assert (learned < 0.7 * persisted).all()
    assert rmse("run", "bert.yaml") < 0.7 * rmse("run", "bert.yaml", "--model", "interpolation")
    verified = xr.load_dataset(tmp_path / "results/scores.nc")["rmse.h"]
    assert np.sqrt((verified**2).mean("lead_time")).values == pytest.approx(learned, rel=1e-5)
    assert "PASSED" in printed and "evaluate/global_forecast_range/h/2/rmse" in printed
    assert (tmp_path / "scores_idkriging/h_ml2_00000.png").read_bytes()[1:4] == b"PNG"


def test_the_scorecard_page(tmp_path):
    cells = json.loads(follow("scorecard.md", tmp_path).splitlines()[-1])["cells"]

    assert [(cell["model"], cell["region"], cell["lead_hours"]) for cell in cells] == [
        (model, "Tropics", hours) for model in ("cpu", "gpu") for hours in (24, 48)
    ]
    assert (tmp_path / "tropics.pdf").read_bytes().startswith(b"%PDF")
