"""Comparing two files of any format that has cells."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import ProbworksError
from ..fields.reader import field_format
from .differences import Comparison


def compare_files(
    reference: Path,
    current: Path,
    *,
    keys: Sequence[str] = (),
    step: str | None = None,
    ignore: Sequence[str] = (),
) -> Comparison:
    """Compare two tables by key, or two datasets by coordinate."""
    gridded = [field_format(path) is not None for path in (reference, current)]
    if all(gridded):
        from .gridded import compare_datasets

        result = compare_datasets(reference, current, keys=keys, step=step, ignore=ignore)
    elif any(gridded):
        dataset, other = (reference, current) if gridded[0] else (current, reference)
        raise ProbworksError(f"{dataset} is a dataset, but {other} is not, or is damaged.")
    else:
        from .keyed import compare_tables

        result = compare_tables(reference, current, keys=keys, step=step, ignore=ignore)
    if empty := [c.name for c in result.columns if c.absent and not c.cells]:
        result.notes.append(f"no value on either side in {', '.join(empty)}")
    if reference.samefile(current):
        result.notes.append("both paths lead to the same file")
    return result
