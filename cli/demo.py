"""`probworks demo`: a whole campaign on the bundled model."""

import shlex
import sys
from pathlib import Path

import click

from ..science.errors import ProbworksError
from .options import launchpad_option

EXPECTED = {"port": "pass", "buggy-port": "fail"}
CRASHING = 3


def _write_campaign(folder: Path) -> Path:
    from ..science import demo as package
    from ..science.demo.model import initial_state
    from ..science.demo.output import write_state
    from ..science.files import write_text
    from ..templates.render import render

    file = folder / "demo.yaml"
    text = render("demo.yaml.j2", model=shlex.join([sys.executable, "-m", package.__name__]))
    if file.exists() and file.read_text(encoding="utf-8") != text:
        raise ProbworksError(
            f"{file} is not as the demo writes it. Run it with `probworks run`, or move it away."
        )
    if not file.exists() and any(folder.glob("*")):
        raise ProbworksError(f"{folder} holds other files. Give the demo a folder of its own.")
    write_text(file, text)
    write_state(folder / "init.nc", initial_state())
    return file


@click.command()
@click.argument(
    "folder", default="probworks-demo", type=click.Path(file_okay=False, path_type=Path)
)
@click.option("--workers", type=click.IntRange(1), help="Tasks at a time; else one per core.")
@launchpad_option
def demo(folder: Path, workers: int | None) -> None:
    """Validate two ports of a small shallow-water model, in FOLDER (./probworks-demo).

    One differs by rounding and should pass; one has a subtle bug and should fail. A member of the
    ensemble crashes once and is rerun. Exits with 0 if all three come out so.
    """
    from .campaigns import see_through

    click.echo(
        "Two ports of a shallow-water model are held against 20 perturbed runs of the reference.\n"
        f"`port` differs by rounding, `buggy-port` has a subtle bug, and member {CRASHING} "
        "crashes once.",
        err=True,
    )
    view = see_through(_write_campaign(folder), workers)
    outcomes = {score["build"]: score["outcome"] for score in view["scores"]}
    attempts = [
        attempt["outcome"]
        for run in view["runs"]
        if run["member"] == CRASHING
        for attempt in run["attempts"]
    ]
    if outcomes != EXPECTED or attempts != ["failed", "completed"]:
        click.echo(
            f"The demo did not come out as it should: the scores are {outcomes}, and the "
            f"attempts of member {CRASHING} are {attempts}. Try `probworks doctor`.",
            err=True,
        )
        raise SystemExit(1 if view["state"] in ("passed", "failed") else 3)
    click.echo("As it should be: the port passed, the bug was caught, and the crash was rerun.")
