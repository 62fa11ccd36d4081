"""Fixtures for all tests. A test file's own helpers live beside it."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.cluster import Cluster, missing_programs

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

BIN = Path(sys.executable).parent
os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, and starve the other tests


@pytest.fixture
def probworks(tmp_path):
    """Run the installed command in the test's folder, and require its exit code."""

    def call(*arguments, code=0, cwd=tmp_path, env=None):
        done = subprocess.run(
            [BIN / "probworks", *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
        )
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    return call


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Keep the tests off the user's launchpad. The server starts when a test first needs it."""
    from probworks.db import server

    folder = tmp_path_factory.mktemp("home")
    (folder / "embedded.yaml").write_text("host: null\n")
    os.environ["PROBWORKS_HOME"] = str(folder)
    os.environ["PROBWORKS_LAUNCHPAD"] = str(folder / "embedded.yaml")
    os.environ.pop("GITHUB_STEP_SUMMARY", None)
    yield folder
    server.stop()


@pytest.fixture
def database(home):
    """The real embedded MongoDB that commands use too, emptied of earlier tests' documents."""
    from probworks.db.connection import connected

    with connected() as opened:
        for name in opened.list_collection_names():
            if name not in ("probworks_meta", "fw_id_assigner"):
                opened[name].delete_many({})
        yield opened


def lacking(reason):
    """Skip a test for want of a program; under `.ci/run`, which installs them, fail it."""
    (pytest.fail if os.environ.get("PROBWORKS_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        lacking("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def new_cluster(monkeypatch):
    """Start a private SLURM with extra lines of configuration; commands of the test reach it."""
    if missing := missing_programs():
        lacking(f"SLURM is not installed (no {missing[0]}); Debian has it as slurm-wlm and munge")
    with ExitStack() as stack:

        def start(**settings):
            # Not below pytest's folder: the paths of SLURM's sockets must be short.
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="slurm-", ignore_cleanup_errors=True)
            )
            cluster = stack.enter_context(Cluster(folder, **settings))
            monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
            return cluster

        yield start


@pytest.fixture
def slurm(new_cluster):
    return new_cluster()


@pytest.fixture
def project(tmp_path, database):
    from tests.project import Project

    made = Project(tmp_path / "my project")
    yield made
    made.close()
