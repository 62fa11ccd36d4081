"""`probworks parity`: hold a model against pinned goldens."""

import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from datetime import UTC, datetime
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import __version__
from ..science.errors import ProbworksError
from ..science.files import write_text
from .options import json_option, print_json

if TYPE_CHECKING:
    from ..science.parity.project import Project

_FORMAT = 1

_file = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
_folder = click.option(
    "--folder", type=click.Path(path_type=Path), help="A local copy of the goldens to use."
)
_out = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="parity-report",
    show_default=True,
    help="The folder of the reports.",
)


def _running(command: Callable[..., None]) -> Callable[..., None]:
    python = click.option("--python", help="The interpreter for the scenarios' functions.")
    return _file(click.argument("scenarios", nargs=-1)(_folder(python(_out(json_option(command))))))


def _open(file: Path, folder: Path | None = None, python: str | None = None) -> "Project":
    from ..db.home import cache
    from ..science.parity.project import Project

    python = str(Path(python).absolute()) if python and "/" in python else python
    return Project.open(file, cache(), folder, python)


def _publish(
    project: "Project", target: Path, text: str, content: Mapping[str, Any], as_json: bool
) -> None:
    """Write a report as Markdown and JSON, add it to GitHub's step summary, and print it."""
    from ..reports.markdown import append_step_summary, escape

    pins = project.pins
    goldens = {**pins.source.model_dump(), "ref": pins.ref, "commit": pins.commit}
    document = {
        "format": _FORMAT,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"probworks": __version__, "python": platform.python_version()},
        "goldens": goldens | ({"folder": str(project.folder)} if project.folder else {}),
        **content,
    }
    origin = f", goldens at {pins.ref}" if pins.ref else ""
    origin += f" ({pins.commit[:12]})" if pins.commit else ""
    text = f"### {escape(project.file.name + origin)}\n\n{text}"
    with redirect_stdout(StringIO()) as printed:
        print_json(document)
    write_text(target.with_suffix(".json"), printed.getvalue())
    write_text(target.with_suffix(".md"), text)
    append_step_summary(text)
    click.echo(printed.getvalue() if as_json else text, nl=False)


def _bullets(lines: Sequence[str]) -> str:
    from ..reports.markdown import escape

    return "\n" * bool(lines) + "".join(f"- {escape(line)}\n" for line in lines)


@click.group()
def parity() -> None:
    """Hold a model against reference runs that are pinned by SHA-256."""


@parity.command()
@_running
@click.option("--maps", is_flag=True, help="Draw each scenario beside its golden.")
def run(
    file: Path,
    scenarios: tuple[str, ...],
    folder: Path | None,
    python: str | None,
    out: Path,
    as_json: bool,
    maps: bool,
) -> None:
    """Run the SCENARIOS of FILE, or all, and compare each with its golden.

    Example: probworks parity run parity.yaml lab01
    """
    from ..reports.markdown import table
    from ..reports.parity import scenario_table
    from ..science.parity.project import file_name
    from ..suites.record import EXIT_CODES, ScoreRecord, verdict

    project, scores, remarks = _open(file, folder, python), [], []
    chosen = project.settings.chosen(scenarios)
    for stale in ("results.json", "results.md"):  # they must not outlive a run that breaks off
        (out / stale).unlink(missing_ok=True)
    for name in chosen:
        click.echo(f"Scenario {name}", err=True)
        finding = project.judge(name, out, draw=maps)
        details = finding.details
        if thumbnail := details.pop("map", None):
            from ..reports.figures import save_plot
            from ..reports.maps import side_by_side

            save_plot(side_by_side(thumbnail), out / f"{file_name(name)}.png")
        details["fingerprint"] = project.fingerprint(name)
        scores.append(ScoreRecord(**vars(finding)))
        said = [finding.summary] if finding.outcome == "error" else details["failures"][:20]
        kept = [f"the run is kept in {details['directory']}"] if "directory" in details else []
        remarks += [f"{name}: {line}" for line in (*said, *details.get("notes", ()), *kept)]
    state, rows = verdict(score.outcome for score in scores), scenario_table(scores)
    passed = sum(score.outcome == "pass" for score in scores)
    text = table(rows.header, rows.rows) + _bullets(remarks)
    text += f"\n{state.upper()}: {passed} of {len(scores)} scenarios did as expected\n"
    content = {"state": state, "scores": [vars(score) for score in scores]}
    _publish(project, out / "results", text, content, as_json)
    raise SystemExit(EXIT_CODES[state])


@parity.command()
@_file
@click.option("--ref", help="Pin this tag, branch or commit instead of the file's.")
@_folder
def pin(file: Path, ref: str | None, folder: Path | None) -> None:
    """Write the SHA-256 of every reference file that FILE names into its lock file.

    A git repository is read at the ref, never from its working tree.
    """
    from ..science.parity.pins import lock_path, write_pins
    from ..science.parity.settings import ParityFile
    from ..science.settings import read_settings

    pins = write_pins(file, read_settings(file, ParityFile), ref=ref, folder=folder)
    click.echo("\n".join(f"{digest}  {path}" for path, digest in pins.files.items()))
    at = f" at commit {pins.commit}" if pins.commit else ""
    click.echo(f"Pinned{at} in {lock_path(file)}.")


@parity.command()
@_file
@_out
@json_option
def coverage(file: Path, out: Path, as_json: bool) -> None:
    """List the reference's cases, and count those that the last `parity run` validated."""
    from ..reports.markdown import table
    from ..science.parity.coverage import coverage as count
    from ..science.parity.manifests import read_json

    project, outcomes = _open(file), {}
    if (last := out / "results.json").exists():
        try:
            for score in read_json(last)["scores"]:
                name, fingerprint = score["name"], score["details"]["fingerprint"]
                if name in project.settings.scenarios and fingerprint == project.fingerprint(name):
                    outcomes[name] = score["outcome"]
        except (KeyError, TypeError):
            raise ProbworksError(f"{last} was not written by `probworks parity run`.") from None
    found = count(project.settings, outcomes)
    rows = [
        [
            c["name"],
            ", ".join(c["components"]),
            ", ".join(c["missing"]),
            "yes" * c["control"],
            c["state"],
        ]
        for c in found["cases"]
    ]
    text = table(("Case", "Components", "Missing", "Control", "State"), rows)
    text += (
        "\nValidated: {validated} of {total}. Implementable: {implementable} of {total}.\n".format(
            **found
        )
    )
    _publish(project, out / "coverage", text, found, as_json)


@parity.command()
@_running
@click.option("--repeats", type=click.IntRange(1, 1000), default=5, show_default=True)
def timing(
    file: Path,
    scenarios: tuple[str, ...],
    folder: Path | None,
    python: str | None,
    out: Path,
    as_json: bool,
    repeats: int,
) -> None:
    """Time each of the SCENARIOS in a fresh process, after one warm-up. No time is a failure."""
    from ..reports.markdown import escape, table
    from ..tasks.provenance import machine

    project = _open(file, folder, python)
    timings = [project.time(name, out, repeats) for name in project.settings.chosen(scenarios)]
    header = ("Scenario", "Median s", "Least s", "Most s", "Peak MB", "Start-up", "Reference's s")
    rows = [
        [
            *(t["name"], t["median"], min(t["seconds"]), max(t["seconds"])),
            round(t["peak_megabytes"]),
            "included" if t["includes_start_up"] else "excluded",
            t["reference_seconds"],
        ]
        for t in timings
        if "error" not in t
    ]
    errors = [f"{t['name']}: {t['error']}" for t in timings if "error" in t]
    host = escape("{cpu}, {cores} cores, {os}".format(**machine()))
    text = f"{table(header, rows)}{_bullets(errors)}\n{repeats} runs after a warm-up, on {host}\n"
    _publish(project, out / "timing", text, {"machine": machine(), "timings": timings}, as_json)
    raise SystemExit(3 if errors else 0)
