"""`tolerance`: derive tolerances from the stats or feedback files of an ensemble."""

from collections.abc import Sequence
from pathlib import Path

import click

from ...science.ensemble.configuration import for_member
from . import log, pairs
from .command import AMOUNT, member_ids_option, member_type_option, probtest_command


def stats_files(template: str, members: Sequence[int], member_type: str) -> list[Path]:
    """Name the reference's stats file, then each member's."""
    if "{member_id}" not in template:
        raise click.UsageError(f"--ensemble-files needs {{member_id}}, which {template!r} lacks.")
    names = (
        for_member(template, member, member_type).replace(
            "{member_type}", member_type * bool(member)
        )
        for member in (0, *members)
    )
    return list(map(Path, names))


def _feedback_files(template: str, members: Sequence[int], member_type: str) -> list[Path]:
    """Name feedback files, whose folders follow ICON's `EXP` and `EXP_member_id_TYPE_7`."""
    infix = f"_member_id_{member_type}_" if member_type else "_member_id_"
    fillings = [("", ""), *((infix, str(member)) for member in members)]
    return [
        Path(template.replace("{member_type}", a).replace("{member_id}", b)) for a, b in fillings
    ]


def spare_ensemble(files: Sequence[Path], *targets: str) -> None:
    ensemble = set(map(Path.resolve, files))
    for target in targets:
        if Path(target).resolve() in ensemble:
            raise click.UsageError(f"The result would overwrite the ensemble's {target}.")


def warn_of_unperturbed(unperturbed: Sequence[str], members: int) -> None:
    from ...science.ensemble.coverage import some

    if len(unperturbed) == members:
        log.warning(
            "all members are identical to the reference, so their spread is zero and only an "
            "identical run will pass. Check that the perturbation reaches the model."
        )
    elif unperturbed:
        log.warning(f"identical to the reference, so not perturbed: {some(unperturbed)}")


def _from_stats(files: Sequence[Path], target: Path, minimum: float) -> None:
    from ...science.ensemble.tables import read_stats, write_table
    from ...science.ensemble.tolerance import derive_tolerances

    spread = derive_tolerances(read_stats(files[0]), map(read_stats, files[1:]), minimum=minimum)
    warn_of_unperturbed(spread.unperturbed, spread.members)
    write_table(target, spread.tolerances)


def _from_feedback(files: Sequence[Path], target: Path, minimum: float) -> None:
    from ...science.ensemble.feedback_check import feedback_tolerances, write_feedback_tolerances

    largest = feedback_tolerances(files[0], files[1:])
    if not (largest > 0).any():
        warn_of_unperturbed(list(map(str, files[1:])), len(files) - 1)
    write_feedback_tolerances(target, largest.clip(min=minimum))


@probtest_command("tolerance")
@pairs.ensemble_files_option
@pairs.tolerance_files_option
@member_ids_option
@member_type_option
@pairs.fof_types_option
@click.option("--minimum-tolerance", type=AMOUNT, default=0.0, help="Raise smaller ones to this.")
def tolerance(
    ensemble_files: list[str],
    tolerance_files: list[str],
    member_ids: list[int],
    member_type: str,
    fof_types: list[str],
    minimum_tolerance: float,
) -> None:
    """Write how far the members stray from the reference.

    Example: probworks tolerance --ensemble-files 'stats_{member_id}.csv' --tolerance-files tol.csv
    """
    jobs = pairs.paired(fof_types, ensemble_files=ensemble_files, tolerance_files=tolerance_files)
    if len({target for _, target in jobs}) < len(jobs):
        raise click.UsageError("Several ensembles would be written to one tolerance file.")
    for template, target in jobs:
        files, derive = stats_files(template, member_ids, member_type), _from_stats
        feedback = _feedback_files(template, member_ids, member_type)
        if pairs.is_feedback(feedback[0]) or pairs.is_feedback(feedback[1]):
            files, derive = feedback, _from_feedback
        spare_ensemble(files, target)
        derive(files, Path(target), minimum_tolerance)
        log.info(f"writing tolerance file to {target}")
