"""The repository's folders are the package."""

import os
import subprocess
import sys
from pathlib import Path

from probworks.cli.main import COMMANDS, program

ROOT = Path(__file__).parents[1]


def test_every_package_folder_has_its_link_and_no_module_lies_at_the_root():
    packages = {path.parent.name for path in ROOT.glob("*/__init__.py")} - {"benchmarks", "tests"}
    links = {path.name: path.resolve() for path in (ROOT / "src/probworks").iterdir()}

    assert {name: links.get(name) for name in packages} == {name: ROOT / name for name in packages}
    assert {path.name for path in ROOT.glob("*.py")} == {"__init__.py", "setup.py"}


def test_every_command_exists_and_its_help_needs_no_heavy_import():
    script = (
        "import sys, click; from probworks.cli.main import program\n"
        "root = click.Context(program)\n"
        "for name in program.list_commands(root):\n"
        "    command = program.get_command(root, name)\n"
        "    assert command.get_help(click.Context(command, root, name))\n"
        "print(*{'numpy', 'pandas', 'pymongo', 'fireworks', 'pydantic'} & sys.modules.keys())"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
    assert len(program.list_commands(None)) == sum(map(len, COMMANDS.values()))


def test_bash_completes_commands_and_options():
    def completed(*words):
        script = (
            'eval "$(probworks completion bash)"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
            '_probworks_completion probworks; echo "${COMPREPLY[@]}"'
        )
        command = ["bash", "-c", script, "bash", "probworks", *words]
        return subprocess.check_output(command, text=True, env=os.environ).split()

    assert completed("dae") == ["daemon"]
    assert completed("run", "--wor") == ["--workers"]
