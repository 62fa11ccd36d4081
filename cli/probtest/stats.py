"""`stats`: reduce model output to mean, max and min."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...science.ensemble.configuration import for_member
from ...science.errors import ProbworksError
from . import log
from .command import (
    file_id_option,
    file_specification,
    member_ids_option,
    member_type_option,
    probtest_command,
    require_member_id,
)

if TYPE_CHECKING:
    from ...science.fields.outputs import Output


def without_blas_threads() -> None:
    """Call before importing NumPy: its idle BLAS threads would spin on the cores that read."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def configured_outputs(file_id: Sequence[tuple[str, str]], folder: Path) -> list["Output"]:
    """Give the patterns with their specifications. As in probtest, each may match nothing."""
    from ...science.fields.outputs import Output

    if not file_id:
        raise click.UsageError("Name the output files with --file-id TYPE PATTERN.")
    known = file_specification()
    outputs = []
    for kind, pattern in file_id:
        output = Output.of(
            {**known.get(kind, {}), "type": kind, "pattern": pattern, "optional": True}
        )
        if kind not in known and known and output.files(folder):
            raise ProbworksError(
                f"The file type {kind!r} is not in file_specification: {', '.join(known)}."
            )
        outputs.append(output)
    return outputs


def report_skipped(folder: Path, skipped: Sequence[dict[str, str]]) -> None:
    left_out: dict[tuple[str, str], list[str]] = {}
    for entry in skipped:
        if not entry["variable"]:
            log.warning(f"no file in {folder} matches {entry['file_id']}.")
        elif entry["reason"] != "a coordinate":
            left_out.setdefault((entry["file_id"], entry["reason"]), []).append(entry["variable"])
    for (file_id, reason), names in left_out.items():
        log.info(f"not compared in {file_id} ({reason}): {', '.join(names)}")


@probtest_command("stats")
@click.option("--ensemble/--no-ensemble", help="Reduce every member and the reference.")
@click.option("--stats-file-name", required=True, help="The file to write; may hold {member_id}.")
@click.option("--model-output-dir", required=True, help="The output folder of the run.")
@click.option("--perturbed-model-output-dir", help="A member's output folder, with {member_id}.")
@file_id_option
@member_ids_option
@member_type_option
@click.option("--projections/--no-projections", help="Also write X.projections.csv beside X.csv.")
def stats(
    ensemble: bool,
    stats_file_name: str,
    model_output_dir: str,
    perturbed_model_output_dir: str | None,
    file_id: Sequence[tuple[str, str]],
    member_ids: list[int],
    member_type: str,
    projections: bool,
) -> None:
    """Reduce each variable, level and step of model output to its mean, max and min.

    Without --ensemble, {member_id} stands for the name of the output folder.

    Example: probworks stats --model-output-dir out --file-id NetCDF '*.nc' --stats-file-name s.csv
    """
    without_blas_threads()
    from ...science.fields.outputs import NoOutputError
    from ...science.fields.summary import matching_files, summarise

    reference = Path(model_output_dir)
    name = Path(os.path.normpath(reference.absolute())).name
    runs = {stats_file_name.replace("{member_id}", name): reference}
    if ensemble:
        if not perturbed_model_output_dir:
            raise click.UsageError("--ensemble needs --perturbed-model-output-dir.")
        members = [member for member in member_ids if member]
        require_member_id("--stats-file-name", stats_file_name, len(members) + 1)
        require_member_id("--perturbed-model-output-dir", perturbed_model_output_dir, len(members))
        folders = {m: Path(for_member(perturbed_model_output_dir, m, member_type)) for m in members}
        folders[0] = reference
        runs = {for_member(stats_file_name, m, member_type): at for m, at in folders.items()}
    outputs = configured_outputs(file_id, reference)
    try:
        for folder in runs.values():
            matching_files(folder, outputs)
    except NoOutputError as error:
        raise click.UsageError(str(error)) from None
    told: list[dict[str, str]] = []
    for target, folder in runs.items():
        summary = summarise(folder, outputs, projections=projections)
        report_skipped(folder, [e for e in summary.skipped if e not in told or not e["variable"]])
        told = summary.skipped
        log.info(f"writing stats file to {target}")
        summary.write(Path(target))
