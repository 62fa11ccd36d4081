"""Every statistic at every point, streamed to a Zarr store as `{statistic}.{variable}`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..errors import ProbworksError
from .aggregation import counted
from .blocks import statistics
from .engine import Evaluation, Progress
from .field import LEAD, LEVEL, START, Field, where
from .metric import MASK, Metric, Pair
from .results import part_names, replacing_zarr
from .state import as_dataset, places


def _at_each_point(pair: Pair, metrics: Mapping[str, Metric]) -> dict[str, Field]:
    found, stems = {}, part_names(metrics)
    for name, changed, parts in statistics(pair, metrics):
        own = {part: field for part, field in parts.items() if part != MASK}
        keep = counted(changed, parts, next(iter(own.values())).dims)
        for part, field in own.items():
            found[f"{stems(name, part)}.{pair.variable}"] = (
                field if keep is None else where(keep, field)
            )
    return found


def write_statistics(
    path: Path | str, evaluation: Evaluation, progress: Progress | None = None
) -> None:
    """Write block by block, in single precision. Points that do not count are NaN."""
    import zarr

    if evaluation.truth.sparse:
        raise ProbworksError(
            "Unreduced statistics are for grids. For stations, bin by the value of stationName."
        )
    whole, cut = {START: evaluation.starts, LEAD: evaluation.leads}, (START, LEAD, LEVEL)
    levels = [s.levels for s in evaluation.subjects if s.levels is not None]
    labels = whole | ({LEVEL: np.unique(np.concatenate(levels))} if levels else {})
    with replacing_zarr(Path(path)) as scratch:
        group, arrays = zarr.open_group(scratch, mode="w", zarr_format=2), {}
        for blocks in evaluation.map(_at_each_point, progress=progress):
            for name, field in (item for block in blocks for item in block.items()):
                dims = sorted(field.dims, key=lambda dim: dim not in cut)
                own = {dim: labels.setdefault(dim, field.labels(dim)) for dim in dims}
                if name not in arrays:
                    arrays[name] = group.create_array(
                        name,
                        shape=[x.size for x in own.values()],
                        chunks=tuple(1 if d in cut else x.size for d, x in own.items()),
                        dtype="f4",
                        fill_value=np.nan,
                        attributes={"_ARRAY_DIMENSIONS": list(dims)},
                    )
                index = [i if isinstance(i, slice) else i.ravel() for i in places(field, own, {})]
                arrays[name].oindex[tuple(index)] = field.laid_out(dims).astype(np.float32)
        axes = {f" {d}": Field(np.zeros(x.size), [d]).labelled(**{d: x}) for d, x in labels.items()}
        as_dataset(axes).drop_vars(list(axes)).to_zarr(scratch, mode="a", zarr_format=2)
