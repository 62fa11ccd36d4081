"""baseline save, list, export and import."""

import shutil
import tempfile
from pathlib import Path

import click

from .options import json_option, launchpad_option, open_database, print_json

_REPLACE = click.option("--replace", is_flag=True, help="Replace a baseline of the same name.")


@click.group()
@launchpad_option
def baseline() -> None:
    """Reference ensembles, pinned by SHA-256, for campaigns with `baseline: NAME`."""


@baseline.command()
@click.argument("campaign")
@click.argument("name", required=False)
@click.option("--name", "named", help="The same as NAME.")
@_REPLACE
@launchpad_option
def save(campaign: str, name: str | None, named: str | None, replace: bool) -> None:
    """Keep the reference and members of CAMPAIGN as NAME (default: the campaign's name)."""
    from ..db.home import private_folder
    from ..launcher.baseline import Baseline, keep_baseline, pack_baseline
    from ..launcher.current import current_campaign

    database = open_database()
    found = current_campaign(database, campaign)
    with tempfile.NamedTemporaryFile(dir=private_folder("baselines")) as scratch:
        pack_baseline(database, found, name or named or found["name"], Path(scratch.name))
        made = Baseline(Path(scratch.name))
        keep_baseline(database, made, overwrite=replace)
    click.echo(f"Saved the baseline {made.name}, SHA-256 {made.sha256}.")


@baseline.command("list")
@json_option
@launchpad_option
def list_(as_json: bool) -> None:
    """List the baselines."""
    from ..launcher.baseline import list_baselines
    from .matrix import columns

    found = list_baselines(open_database())
    if as_json:
        print_json(found)
        return
    rows = [
        [
            b["name"],
            b["saved"][:10],
            b["campaign"],
            ", ".join(f"{e['name']} ({e['members']})" for e in b["experiments"]),
            b["sha256"],
        ]
        for b in found
    ]
    header = ["baseline", "saved", "from", "experiments (members)", "SHA-256"]
    click.echo(columns([header, *rows]) if rows else "No baselines yet.")


@baseline.command()
@click.argument("name")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@launchpad_option
def export(name: str, file: Path) -> None:
    """Write the baseline NAME to FILE, to be imported elsewhere."""
    from ..launcher.baseline import open_baseline
    from ..science.files import replacing

    found = open_baseline(open_database(), name)
    with replacing(file) as scratch:
        shutil.copyfile(found.path, scratch)
    click.echo(f"Wrote {file}, baseline SHA-256 {found.sha256}.")


@baseline.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", help="Keep it under another name.")
@click.option("--sha256", help="Refuse it unless this is its hash, as `export` printed it.")
@_REPLACE
@launchpad_option
def import_(file: Path, name: str | None, sha256: str | None, replace: bool) -> None:
    """Add an exported baseline."""
    from ..launcher.baseline import Baseline, keep_baseline

    found = Baseline(file, sha256 and sha256.lower(), name)
    keep_baseline(open_database(), found, overwrite=replace)
    click.echo(f"Imported the baseline {found.name}, SHA-256 {found.sha256}.")
