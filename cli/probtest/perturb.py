"""`perturb`: write each member's input files."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

import click

from ...science.ensemble.configuration import for_member
from ...science.files import replacing
from . import log
from .command import (
    AMOUNT,
    STRINGS,
    member_ids_option,
    member_type_option,
    probtest_command,
    require_member_id,
)
from .stats import without_blas_threads


def _other_files(source: Path, perturbed: Collection[str], members: list[Path]) -> list[Path]:
    """List what else lies below the input folder, which may itself hold the members' folders."""
    seen = {folder.resolve() for folder in (source, *members)}
    left_out = {Path(os.path.normpath(name)) for name in perturbed}
    found = []
    for folder, below, names in os.walk(source, followlinks=True):
        below[:] = [name for name in below if Path(folder, name).resolve() not in seen]
        seen.update(Path(folder, name).resolve() for name in below)
        found += [Path(folder, name).relative_to(source) for name in names]
    return [name for name in found if name not in left_out]


def _write_members(
    source: Path, variables: list[str], amplitude: float, seeds: dict[Path, int]
) -> None:
    from ...science.fields.blocks import in_threads
    from ...science.fields.perturb import template

    *earlier, last = seeds.items()
    with template(source, variables, amplitude=amplitude, beside=last[0], as_probtest=True) as made:
        written = [*in_threads(lambda member: made.write(*member), earlier), made.write_last(*last)]
    for target, unchanged in zip(seeds, written, strict=True):
        log.info(f"wrote {target}")
        if unchanged:
            log.warning(f"no value of {', '.join(unchanged)} changed in {target}.")


@probtest_command("perturb")
@click.option("--model-input-dir", required=True, help="The folder of the unperturbed input.")
@click.option("--perturbed-model-input-dir", required=True, help="A member's, with {member_id}.")
@click.option("--files", type=STRINGS, required=True, help="NetCDF or HDF5 files in that folder.")
@click.option("--variable-names", type=STRINGS, required=True, help="Such as T,QV or core/temp.")
@click.option(
    "--perturb-amplitude", type=AMOUNT, required=True, help="The largest relative change."
)
@member_ids_option
@member_type_option
@click.option("--copy-all-files/--no-copy-all-files", help="Copy the rest of the folder too.")
@click.option("--experiment-name", expose_value=False, help="Not used.")
def perturb(
    model_input_dir: str,
    perturbed_model_input_dir: str,
    files: list[str],
    variable_names: list[str],
    perturb_amplitude: float,
    member_ids: list[int],
    member_type: str,
    copy_all_files: bool,
) -> None:
    """Write each member a copy of the input, with each cell times 1 + amplitude * U(-1, 1).

    Example: probworks perturb --member-ids 1,2,3 --files ic.nc --variable-names T,QV
    """
    without_blas_threads()
    from ...science.ensemble.seeds import member_seed
    from ...science.fields.perturb import require_variables

    source = Path(model_input_dir)
    seeds = {member: member_seed(member) for member in member_ids}
    require_member_id("--perturbed-model-input-dir", perturbed_model_input_dir, len(seeds))
    folders = {m: Path(for_member(perturbed_model_input_dir, m, member_type)) for m in seeds}
    if len({folder.resolve() for folder in folders.values()}) < len(folders):
        raise click.UsageError("--perturbed-model-input-dir gives two members the same folder.")
    for name in files:
        original = source / name
        for copy in (folder / name for folder in folders.values()):
            if copy.parent.resolve() / copy.name in (
                original.resolve(),
                original.parent.resolve() / copy.name,
            ):
                raise click.UsageError(f"{copy} is the input itself; give members other folders.")
        require_variables(original, variable_names)
    others = _other_files(source, files, list(folders.values())) if copy_all_files else []
    for name in files:
        targets = {folders[member] / name: seed for member, seed in seeds.items()}
        _write_members(source / name, variable_names, perturb_amplitude, targets)
    for folder in folders.values():
        for other in others:
            with replacing(folder / other) as scratch:
                shutil.copy(source / other, scratch)
