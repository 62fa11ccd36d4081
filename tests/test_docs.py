"""The manual says what the product does."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from probworks.cli.main import program
from probworks.cli.verify import combine
from probworks.launcher.definition import read_definition
from tests.project import outcomes

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    tokens = MarkdownIt().parse(page.read_text())
    return [token.content for token in tokens if token.type == "fence" and token.info in languages]


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@each_page
def test_commands_and_their_options_exist(page):
    for block in blocks(page, "sh", "bash", "console"):
        for line in re.findall(r"(?m)^(?:\$ )?probworks (.*)", block.replace("\\\n", " ")):
            command, known = program, {"--help"}
            for word in shlex.split(line, comments=True):
                known |= {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
                if word in ("&&", "|", ">", ";"):
                    break
                if word.startswith("--") and not command.ignore_unknown_options:
                    assert word.partition("=")[0] in known, line
                elif isinstance(command, click.Group):
                    found = command.get_command(click.Context(command), word)
                    assert found or command is not program, line
                    command = found or command
                elif word == "combine":
                    command = combine


@pytest.mark.parametrize("page", ["README.md", "docs/campaigns.md"])
def test_the_campaign_files_are_valid(page, tmp_path):
    found = blocks(ROOT / page, "yaml")
    assert found
    for text in found:
        (tmp_path / "campaign.yaml").write_text(text)
        assert read_definition(tmp_path / "campaign.yaml").resolved()


def test_the_first_campaign_runs_as_written(tmp_path, database):
    first, stock = blocks(ROOT / "docs/campaigns.md", "sh")
    daemon = blocks(ROOT / "docs/operation.md", "sh")[0]

    done = subprocess.run(
        ["bash", "-ec", first + stock + daemon], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("PASSED") == 4 and (tmp_path / "v1.zip").exists()


def test_a_new_kind_of_check_takes_one_file_and_one_line(project, tmp_path):
    copy = tmp_path / "copy/probworks"
    shutil.copytree(ROOT / "src/probworks", copy)
    (copy / "tasks/checks/size.py").write_text(*blocks(ROOT / "docs/architecture.md", "python"))
    with (copy / "tasks/checks/__init__.py").open("a") as file:
        file.write('KINDS["size"] = "size:SizeCheck"\n')
    builds = {"large": "head -c 1001 /dev/zero > out.nc"}
    project.write(gpu="echo > out.nc", builds=builds, checks={"size": {"most": 1000}})

    view = project.run(code=1, env={**os.environ, "PYTHONPATH": str(copy.parent)})

    assert outcomes(view) == {"gpu": "pass", "large": "fail"}
    assert "1,001 bytes of output" in Path(view["report"]).read_text()
