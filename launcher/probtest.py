"""probtest.json as the campaign that runs its chain: members, stats, tolerance and check."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..science.ensemble import configuration
from ..science.ensemble.configuration import as_list, as_members, for_member
from ..science.ensemble.scripts import MemberScripts, paired_edits, read_script
from ..science.errors import ProbworksError
from ..science.fields.settings import OutputSettings
from ..tasks.directives import sbatch_options
from .resources import Resources

_RESOURCES = {
    "--partition": "partition",
    "--account": "account",
    "--qos": "qos",
    "--nodes": "nodes",
    "--ntasks": "tasks",
    "--cpus-per-task": "cpus",
    "--gpus": "gpus",
    "--mem": "memory",
    "--time": "time",
    "--clusters": "cluster",
}
# The run applies the first four itself; the others concern only how a job is submitted.
_NOT_PASSED_ON = {
    *("--output", "--error", "--chdir", "--job-name"),
    *("--wait", "--parsable", "--hold", "--requeue", "--no-requeue"),
}
_DEMANDED = ("--constraint=", "--reservation=", "--wckey=")
_PYTHON = f"{shlex.quote(sys.executable)} -P -m"


@dataclass(frozen=True)
class _Keys:
    """What one of probtest's commands would read."""

    command: str
    values: dict[str, Any]
    folder: Path

    def text(self, key: str, default: str | None = None) -> str:
        value = str(self.values.get(key, "")) or default
        if value is None:
            raise ProbworksError(f"the key {key!r} is missing; `{self.command}` needs it.")
        return value

    def texts(self, key: str) -> list[str]:
        return [str(item) for item in as_list(self.values.get(key, ""))]

    def is_on(self, key: str) -> bool:
        return self.text(key, "").lower() in ("true", "1", "yes", "on", "t", "y")

    def number(self, key: str, default: float) -> float:
        try:
            return float(self.text(key, repr(default)))
        except ValueError:
            raise ProbworksError(f"{key} should be a number, not {self.values[key]!r}.") from None

    def path(self, key: str) -> Path:
        return Path(os.path.normpath(self.folder / self.text(key)))

    def only_file(self, key: str) -> Path | None:
        names = self.texts(key)
        if len(names) > 1 or any("{fof_type}" in name for name in names):
            raise ProbworksError(
                f"{key} names several files or feedback files, but a campaign takes one stats file."
            )
        return Path(os.path.normpath(self.folder / names[0])) if names else None


def _line(*words: object) -> str:
    return shlex.join(map(str, words))


def _resources(script: Path, arguments: Sequence[str]) -> dict[str, Any]:
    resources: dict[str, Any] = {}
    for flag, value in sbatch_options(read_script(script), arguments).items():
        with suppress(KeyError, ValidationError):  # such as --nodes=2-4: sbatch knows what it means
            Resources.model_validate({_RESOURCES[flag]: value})
            resources[_RESOURCES[flag]] = int(value) if value.isdecimal() else value
            continue
        if flag not in _NOT_PASSED_ON:
            joint = "=" if value and flag.startswith("--") else ""
            resources.setdefault("options", []).append(flag + joint + value)
    return resources


def _outputs(stats: _Keys) -> list[dict[str, Any]]:
    given, types = stats.values.get("file_id"), configuration.file_types(stats.values)
    if not (
        given
        and isinstance(given, list)
        and all(isinstance(p, list) and len(p) == 2 for p in given)
    ):
        raise ProbworksError("file_id should list the model's output, as [type, pattern] pairs.")
    outputs = []
    for kind, pattern in (map(str, pair) for pair in given):
        if types and kind not in types:
            raise ProbworksError(f"the file type {kind!r} is not in file_specification.")
        known = {k: v for k, v in types.get(kind, {}).items() if k in OutputSettings.model_fields}
        # As in probtest, one of several patterns may match nothing.
        outputs.append(
            {"type": kind, "pattern": pattern, **known} | ({"optional": True} if given[1:] else {})
        )
    return outputs


def _amplitude(run: _Keys, perturb: _Keys) -> float:
    """What the run script is given, else what `perturb` is."""
    for key, value in zip(run.texts("lhs"), run.texts("rhs_new"), strict=False):
        with suppress(ValueError):
            if "ampl" in key.lower() and not perturb.texts("files"):
                return float(value.lower().replace("d", "e"))
    return perturb.number("perturb_amplitude", 1e-14)


def _perturb_command(perturb: _Keys, member_type: str) -> list[str]:
    return [
        f'[ "$PROBWORKS_MEMBER" = 0 ] || {_PYTHON} probworks.cli perturb',
        '--member-ids "$PROBWORKS_MEMBER" --perturb-amplitude "$PROBWORKS_AMPLITUDE"',
        _line("--member-type", member_type),
        _line("--model-input-dir", perturb.path("model_input_dir")),
        _line("--perturbed-model-input-dir", perturb.path("perturbed_model_input_dir")),
        _line("--files", ",".join(perturb.texts("files"))),
        _line("--variable-names", ",".join(perturb.texts("variable_names"))),
        f"--{'' if perturb.is_on('copy_all_files') else 'no-'}copy-all-files || exit",
    ]


def _run_command(
    script: Path, run: _Keys, stats: _Keys, perturb: _Keys, members: Sequence[int]
) -> Iterator[str]:
    member_type = run.text("member_type", "")
    folder = run.path("perturbed_run_dir" if run.text("perturbed_run_dir", "") else "run_dir")
    target = folder / run.text("perturbed_run_script_name")
    outputs = stats.path("model_output_dir"), stats.path("perturbed_model_output_dir")
    for key, ours, template in (
        ("perturbed_run_script_name", script, target),
        ("perturbed_model_output_dir", *outputs),
    ):
        if len({str(ours), *(for_member(str(template), n, member_type) for n in members)}) <= len(
            members
        ):
            raise ProbworksError(f"{key} needs {{member_id}}, or runs would overwrite each other.")
    edits = paired_edits(*map(run.texts, ("lhs", "rhs_new", "rhs_old")))
    name = run.text("experiment_name", "")
    rename = name, run.text("perturbed_experiment_name") if name else ""
    MemberScripts(script, edits, *rename, member_type).text(members[0])  # so no run starts in vain

    yield f"{_PYTHON} probworks.tasks.run_script"
    yield _line("--script", script, "--run-dir", run.path("run_dir"))
    yield _line("--output-dir", outputs[0])
    yield _line("--member-script", target, "--member-run-dir", folder)
    yield _line("--member-output-dir", outputs[1])
    yield _line("--member-type", member_type, "--rename", *rename)
    amplitude = repr(_amplitude(run, perturb))
    for edit in edits:
        yield _line(
            "--set",
            edit.key,
            "{amplitude}" if edit.value == amplitude else edit.value,
            edit.old or "",
        )
    yield from (_line("--pattern", output["pattern"]) for output in _outputs(stats))
    for key in ("model_input_dir", "perturbed_model_input_dir"):
        yield from (_line("--input", perturb.path(key) / file) for file in perturb.texts("files"))
    yield _line("--submit", run.text("submit_command", ""))


def _check(stats: _Keys, tolerance: _Keys, check: _Keys) -> dict[str, Any]:
    """Sort the check's files into those that the chain writes and those made before it."""
    template, output = stats.path("stats_file_name"), stats.path("model_output_dir")
    written = tolerance.only_file("tolerance_files") or tolerance.path("tolerance_files")
    reference, current, limits = (
        check.only_file(f"{role}_files") for role in ("reference", "current", "tolerance")
    )
    unperturbed = Path(for_member(str(template), 0))
    # `stats --no-ensemble` names its file after the output folder; ICON's goes into that folder.
    single = Path(str(template).replace("{member_id}", output.name))
    also = [current] if current and (current == single or current.parent == output) else []
    if current in (unperturbed, *also) or (
        reference not in (None, unperturbed) and current and not current.exists()
    ):
        current = None
    stored = {
        "reference": None if reference == unperturbed else reference,
        "current": current,
        "tolerance": None if limits == written else limits,
    }
    return {
        "factor": check.number("factor", 5.0),
        "minimum_tolerance": tolerance.number("minimum_tolerance", 0.0),
        "member_type": stats.text("member_type", ""),
        "write_stats": str(template),
        "write_unperturbed": [str(path) for path in also if path != reference],
        "write_tolerance": str(written),
    } | {key: str(path) for key, path in stored.items() if path}


def _campaign(path: Path, sections: configuration.Configuration) -> dict[str, Any]:
    def keys(command: str, folder: Path) -> _Keys:
        return _Keys(command, configuration.settings_for(sections, command), folder)

    def script_in(folder: Path) -> Path:
        run = keys("run-ensemble", folder)
        return run.path("run_dir") / run.text("run_script_name")

    # probtest starts relative paths at the current folder, wherever the configuration is.
    folder = Path.cwd() if script_in(Path.cwd()).exists() else path.absolute().parent
    commands = ("run-ensemble", "perturb", "stats", "tolerance", "check")
    run, perturb, stats, tolerance, check = (keys(command, folder) for command in commands)
    script = script_in(folder)
    ran, used = (
        as_members(each.values.get("member_ids", list(range(1, 11)))) for each in (run, tolerance)
    )
    if not set(used) <= set(ran):
        raise ProbworksError("`tolerance` uses members that `run-ensemble` does not run.")
    try:
        submit = shlex.split(run.text("submit_command", ""))
    except ValueError as error:
        raise ProbworksError(f"cannot split submit_command: {error}.") from None
    on_slurm = bool(submit) and Path(submit[0]).name == "sbatch"
    in_turn = not run.is_on("parallel")

    lines = [*_run_command(script, run, stats, perturb, ran)]
    parts = [lines + ["--one-at-a-time"] * (in_turn and not on_slurm)]
    if perturb.texts("files"):
        parts.insert(0, _perturb_command(perturb, run.text("member_type", "")))
    build: dict[str, Any] = {"command": "".join(" \\\n  ".join(part) + "\n" for part in parts)}
    options = _check(stats, tolerance, check)
    if held_out := [member for member in ran if member not in used]:
        options["held_out"] = held_out
    builds = {"model": build}
    if not options.keys() & {"reference", "current"}:
        builds["repeat"] = build  # a run held against itself could never fail
    campaign: dict[str, Any] = {
        "name": run.text("experiment_name", path.stem),
        "builds": builds,
        "reference": "model",
        "inputs": [str(script)],
        "outputs": _outputs(stats),
        "ensemble": {
            "members": len(used) if used == list(range(1, len(used) + 1)) else used,
            "amplitude": _amplitude(run, perturb),
        },
        "checks": {"probtest": options},
        "executor": "slurm" if on_slurm else "local",
    }
    if on_slurm:
        resources = build["resources"] = _resources(script, submit[1:])
        campaign["analysis"] = {
            key: resources[key] for key in ("partition", "qos") if key in resources
        }
        # Sites that demand one of these of every job would refuse the analysis without it.
        if demanded := [o for o in resources.get("options", ()) if o.startswith(_DEMANDED)]:
            campaign["analysis"]["options"] = demanded
        campaign |= {"slurm": {"max_queued": 1}} if in_turn else {}
    return campaign


def campaign_from_probtest(path: Path) -> dict[str, Any]:
    """Give the content of the equivalent campaign file. Its paths are absolute."""
    sections = configuration.read_configuration(path)
    try:
        return _campaign(path, sections)
    except ProbworksError as error:
        raise ProbworksError(f"{path}: {error}") from None
