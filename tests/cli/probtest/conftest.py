"""Calling probtest's commands within the test's process, which saves its start."""

import pytest
from click.testing import CliRunner

from probworks.cli.main import program


@pytest.fixture
def probtest(tmp_path, monkeypatch):
    """Run a line, split on blanks, and further arguments in the test's folder; give stdout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PROBTEST_CONFIG", raising=False)

    def call(line, *more, code=0):
        done = CliRunner().invoke(program, [*line.split(), *more], catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.stdout

    return call
