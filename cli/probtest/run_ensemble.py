"""`run-ensemble`: write each member's run script, and run them all."""

import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import click

from ...science.ensemble.configuration import for_member, member_name
from ...science.ensemble.scripts import MemberScripts, output_stamps, paired_edits, read_script
from ...science.errors import ProbworksError
from . import log
from .command import (
    STRINGS,
    as_usage_error,
    file_id_option,
    member_ids_option,
    member_type_option,
    probtest_command,
    require_member_id,
)

_MAX_AT_ONCE = 500


@dataclass(frozen=True)
class _Run:
    name: str
    command: Sequence[str]
    folder: Path
    output: Path | None
    patterns: Sequence[str]

    def _stamps(self) -> dict[str, tuple[int, ...]]:
        return output_stamps(self.output, self.patterns) if self.output else {}

    def fault(self) -> str | None:
        """Run the model, and say why it cannot count as finished."""
        before = self._stamps()
        try:
            status = subprocess.call(self.command, cwd=self.folder)
        except OSError as error:
            return f"{self.name}: cannot start {self.command[0]}: {error.strerror}."
        if status:
            return f"{self.name}: '{shlex.join(self.command)}' exited with {status}."
        if self.output and self.patterns and self._stamps().items() <= before.items():
            return (
                f"{self.name}: the submit command returned, but no new {', '.join(self.patterns)} "
                f"is in {self.output}. Did the model crash, or is the job still waiting?"
            )
        return None


def _waiting(submit_command: str) -> list[str]:
    """Split the command. A bare sbatch would return while the job is still in the queue."""
    try:
        words = shlex.split(submit_command)
    except ValueError as error:
        raise click.UsageError(f"Cannot split --submit-command: {error}.") from None
    if words and Path(words[0]).name == "sbatch" and not {"--wait", "-W"} & set(words):
        log.info("adding --wait to sbatch, to learn how each job ends")
        words.insert(1, "--wait")
    return words


def _run_all(runs: Sequence[_Run], parallel: bool) -> None:
    def announced(run: _Run) -> _Run:
        log.info(f"running {run.name} with '{shlex.join(run.command)}'")
        return run

    if parallel:
        with ThreadPoolExecutor(_MAX_AT_ONCE) as pool:
            faults = list(filter(None, pool.map(_Run.fault, map(announced, runs))))
        if faults:
            raise ProbworksError("\n".join([f"{len(faults)} of {len(runs)} runs failed.", *faults]))
    elif fault := next(filter(None, map(_Run.fault, map(announced, runs))), None):
        raise ProbworksError(fault)


@probtest_command("run-ensemble")
@click.option("--run-dir", required=True, help="The folder of the run script.")
@click.option("--perturbed-run-dir", help="The members' folder.  [default: --run-dir]")
@click.option("--run-script-name", required=True, help="The reference's script.")
@click.option("--perturbed-run-script-name", required=True, help="A member's, with {member_id}.")
@click.option("--experiment-name", default="", help="The name to replace in the script.")
@click.option("--perturbed-experiment-name", default="", help="Its replacement, with {member_id}.")
@click.option("--submit-command", default="", help="Runs a script and waits: 'sbatch --wait'.")
@member_ids_option
@member_type_option
@click.option("--parallel/--no-parallel", help="Start all runs at once.")
@click.option("--dry/--no-dry", help="Only write the scripts.")
@click.option("--lhs", type=STRINGS, default="", help="The names whose values are set.")
@click.option("--rhs-new", type=STRINGS, default="", help="Their values; {seed} is filled in.")
@click.option("--rhs-old", type=STRINGS, default="", help="Text in the old values, or None.")
@click.option("--model-output-dir", default="", help="Where the reference must leave new output.")
@click.option("--perturbed-model-output-dir", default="", help="The same for a member.")
@file_id_option
def run_ensemble(
    run_dir: str,
    perturbed_run_dir: str | None,
    run_script_name: str,
    perturbed_run_script_name: str,
    experiment_name: str,
    perturbed_experiment_name: str,
    submit_command: str,
    member_ids: list[int],
    member_type: str,
    parallel: bool,
    dry: bool,
    lhs: list[str],
    rhs_new: list[str],
    rhs_old: list[str],
    model_output_dir: str,
    perturbed_model_output_dir: str,
    file_id: Sequence[tuple[str, str]],
) -> None:
    """Write a run script for each member, then run the reference and the members.

    `probworks run probtest.json` does the same with reruns, and goes on to the tolerances.
    """
    source = Path(run_dir, run_script_name).absolute()
    template = str(Path(perturbed_run_dir or run_dir, perturbed_run_script_name).absolute())
    require_member_id("--perturbed-run-script-name", template, len(member_ids))
    targets = {m: Path(for_member(template, m, member_type)) for m in member_ids}
    if source.resolve() in map(Path.resolve, targets.values()):
        raise click.UsageError(f"A member's script would overwrite the reference's, {source}.")
    folders = perturbed_run_dir or run_dir
    if not experiment_name or experiment_name not in read_script(source):
        log.warning(f"the experiment name {experiment_name!r} is not in {source}, so it is kept.")
    elif not perturbed_experiment_name:
        raise click.UsageError("Missing option '--perturbed-experiment-name'.")
    elif "{member_id}" not in folders:
        require_member_id("--perturbed-experiment-name", perturbed_experiment_name, len(targets))
    with as_usage_error():
        edits = paired_edits(lhs, rhs_new, rhs_old)
    scripts = MemberScripts(source, edits, experiment_name, perturbed_experiment_name, member_type)
    for member, target in targets.items():
        scripts.write(member, target)
        log.info(f"writing model run script to: {target}")

    if not dry:
        submit, patterns = _waiting(submit_command), [pattern for _, pattern in file_id]
        if not (patterns and model_output_dir and perturbed_model_output_dir):
            log.warning(
                "without --file-id and both output folders, only exit codes tell that a run ended."
            )
        runs = []
        for member, script in {0: source, **targets}.items():
            output = perturbed_model_output_dir if member else model_output_dir
            runs.append(
                _Run(
                    f"member {member_name(member, member_type)}" if member else "the reference",
                    [*submit, str(script)],
                    Path(for_member(folders, member, member_type) if member else run_dir),
                    Path(for_member(output, member, member_type)) if output else None,
                    patterns,
                )
            )
        _run_all(runs, parallel)
    log.result("model finished!")
