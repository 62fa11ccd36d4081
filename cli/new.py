"""`probworks new`: a campaign file to start from."""

import io
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from ..science.errors import ProbworksError
from ..science.files import write_text


def _starter(folder: Path) -> str:
    from ..science import demo
    from ..science.demo.model import initial_state
    from ..science.demo.output import write_state
    from ..templates.render import render

    if not (folder / "init.nc").exists():
        write_state(folder / "init.nc", initial_state())
    model = shlex.join([sys.executable, "-m", demo.__name__])
    return render("starter.yaml.j2", name=folder.resolve().name[:100] or "campaign", model=model)


def _translated(configuration: Path) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.scalarstring import walk_tree

    from ..launcher.probtest import campaign_from_probtest

    campaign: dict[str, Any] = campaign_from_probtest(configuration)
    walk_tree(campaign)  # commands become block scalars
    text, yaml = io.StringIO(), YAML()
    yaml.width = sys.maxsize
    yaml.dump(campaign, text)
    return f"# The campaign that a probtest configuration stands for.\n{text.getvalue()}"


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--from",
    "configuration",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Translate this probtest.json instead.",
)
def new(folder: Path, configuration: Path | None) -> None:
    """Write FOLDER/campaign.yaml: a commented starter that runs as it is."""
    file = folder / "campaign.yaml"
    if file.exists():
        raise ProbworksError(f"{file} exists already; it was left as it is.")
    write_text(file, _translated(configuration) if configuration else _starter(folder))
    click.echo(f"Wrote {file}. To try it: probworks run {shlex.quote(str(file))}")
