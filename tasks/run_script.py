"""The build's command in a campaign made from probtest.json: run a script that writes to fixed
folders, then link what it wrote, and nothing older, into the attempt's directory.
"""

import fcntl
import os
import re
import shlex
import shutil
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from ..science.ensemble.configuration import for_member
from ..science.ensemble.namelist import Edit
from ..science.ensemble.scripts import MemberScripts, output_stamps, read_script
from ..science.errors import ProbworksError
from .directives import sbatch_options

ASIDE = ".previous"
_LOCK = ".one-at-a-time"


@contextmanager
def _earlier_output_aside(
    folder: Path, patterns: Sequence[str], inputs: Sequence[Path]
) -> Iterator[None]:
    """Keep the model from adding to old output.

    What a successful run replaced is dropped. After a failure, what was not replaced comes back.
    """
    moved = {}
    try:
        for name in output_stamps(folder, patterns):
            path, aside = folder / name, folder / ASIDE / f"{name}{ASIDE}"
            if not path.is_symlink() and path.exists() and path not in inputs:
                aside.parent.mkdir(parents=True, exist_ok=True)
                shutil.rmtree(aside, ignore_errors=True)
                moved[path] = path.replace(aside)
        yield
    except BaseException:
        for path, aside in moved.items():
            if not path.exists() and aside.exists() and path.parent.exists():
                aside.replace(path)
        raise
    for path, aside in moved.items():
        if path.exists() and aside.exists():
            shutil.rmtree(aside) if aside.is_dir() else aside.unlink()
            with suppress(OSError):
                os.removedirs(aside.parent)


def _as_batch_job(script: Path, folder: Path, arguments: Sequence[str]) -> int:
    """Run a script within this job as sbatch would have started it, with the logs it names."""
    text = read_script(script)
    options = sbatch_options(text, arguments)
    name, job = options.get("--job-name", script.name), os.environ.get("SLURM_JOB_ID", "0")
    environ = {**os.environ, "SLURM_SUBMIT_DIR": str(folder), "SLURM_JOB_NAME": name}
    folder /= options.get("--chdir", "")
    marks = {"%": "%", "j": job, "J": job, "A": job, "x": name, "u": os.environ.get("USER", "")}
    marks["N"] = socket.gethostname().partition(".")[0]
    logs = {
        flag: re.sub(r"%\d*(.)", lambda mark: marks.get(mark[1], mark[0]), options[flag])
        for flag in ("--output", "--error")
        if options.get(flag)
    }
    if logs.get("--error") == logs.get("--output"):
        logs.pop("--error", None)
    copiers = {
        flag: subprocess.Popen(["tee", folder / log], stdin=subprocess.PIPE)
        for flag, log in logs.items()
    }
    pipes = {flag: copier.stdin for flag, copier in copiers.items()}
    interpreter = text[2:].partition("\n")[0].split(maxsplit=1) if text[:2] == "#!" else ["sh"]
    status = subprocess.call(
        [*map(str.strip, interpreter), script],
        cwd=folder,
        env=environ,
        stdout=pipes.get("--output"),
        stderr=pipes.get("--error", subprocess.STDOUT),
    )
    for copier in copiers.values():
        with suppress(subprocess.TimeoutExpired):  # a process left behind may hold the pipe open
            copier.communicate(timeout=10)
    return status


def _run(script: Path, folder: Path, submit: Sequence[str]) -> None:
    if not submit or Path(submit[0]).name == "sbatch":
        status = _as_batch_job(script, folder, submit[1:])
    else:
        status = subprocess.call([*submit, script], cwd=folder)
    if status:
        raise SystemExit(status if status > 0 else 128 - status)


def _take(source: Path, target: Path, *, copy: bool) -> None:
    """Prefer a hard link, which outlives the next run in that folder."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        for child in source.iterdir():
            _take(child, target / child.name, copy=copy)
        return
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        shutil.copy(source, target) if copy else target.symlink_to(source)


@click.command()
@click.option("--script", type=Path, required=True, help="Its copy among the inputs is used.")
@click.option("--output-dir", required=True)
@click.option("--run-dir", required=True)
@click.option("--member-script", required=True)
@click.option("--member-output-dir", required=True)
@click.option("--member-run-dir", required=True)
@click.option("--member-type", default="")
@click.option("--rename", nargs=2, default=("", ""))
@click.option("--set", "edits", nargs=3, multiple=True, metavar="NAME NEW OLD")
@click.option("--pattern", "patterns", multiple=True)
@click.option("--input", "inputs", multiple=True, help="A file that is no output.")
@click.option("--submit", default="")
@click.option("--one-at-a-time", is_flag=True)
def run_script(
    script: Path,
    member_type: str,
    rename: tuple[str, str],
    edits: Sequence[tuple[str, str, str]],
    patterns: Sequence[str],
    inputs: Sequence[str],
    submit: str,
    one_at_a_time: bool,
    **places: Any,
) -> None:
    """Run the member that PROBWORKS_MEMBER names."""
    member, frozen = int(os.environ["PROBWORKS_MEMBER"]), Path(script.name).absolute()

    def path(template: str) -> Path:
        return Path(for_member(template, member, member_type))

    output, folder = (
        path(places["member_" * bool(member) + key]) for key in ("output_dir", "run_dir")
    )
    try:
        if one_at_a_time:  # held until this process ends; NFS locks only what is open for writing
            lock = os.open(Path(places["run_dir"], _LOCK), os.O_WRONLY | os.O_CREAT, 0o666)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if member:
            amplitude = os.environ["PROBWORKS_AMPLITUDE"]
            changes = [
                Edit(key, new.replace("{amplitude}", amplitude), old) for key, new, old in edits
            ]
            script = path(places["member_script"])
            MemberScripts(frozen, changes, *rename, member_type).write(member, script)
        elif not script.is_file() or script.read_bytes() != frozen.read_bytes():
            script = frozen  # it has been edited since the campaign was submitted
        with _earlier_output_aside(output, patterns, list(map(path, inputs))):
            before = output_stamps(output, patterns)
            _run(script, folder, shlex.split(submit))
            fresh = dict(output_stamps(output, patterns).items() - before.items())
            if not fresh:
                raise ProbworksError(f"{script} wrote no {', '.join(patterns)} in {output}.")
        for name in fresh:
            _take(output / name, Path(name), copy=not member)
    except (ProbworksError, OSError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    run_script()
