"""doctor and completion."""

from pathlib import Path

import click

from .options import json_option, launchpad_file, launchpad_option, print_json
from .progress import show_messages

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@json_option
@launchpad_option
def doctor(file: Path | None, as_json: bool) -> None:
    """Check the launchpad, the daemon and SLURM; and the campaign in FILE, without running it.

    Exits with 2 if it finds a problem.
    """
    from ..launcher.doctor import examine

    show_messages()
    findings = []
    for finding in examine(launchpad_file(), file):
        findings.append(finding)
        if not as_json:
            level = click.style(f"{finding.level:8}", fg=_COLOURS[finding.level])
            click.echo(f"{level}{finding.subject}: {finding.text}")
    if as_json:
        print_json([vars(finding) for finding in findings])
    if any(finding.level == "problem" for finding in findings):
        raise SystemExit(2)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and options in SHELL.

    Example: eval "$(probworks completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(
        ctx.find_root().command, {}, "probworks", "_PROBWORKS_COMPLETE", f"{shell}_source"
    )
