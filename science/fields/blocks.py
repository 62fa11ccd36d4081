"""Cutting arrays into blocks of bounded size, and working on them in threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import TYPE_CHECKING, TypeVar

from ..cores import usable_cores
from .variable import Box, Variable, extents

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
R = TypeVar("R")

BLOCK = 1 << 20
"""Cells in a block: enough to hide the cost of a NumPy call, few enough to stay in cache."""
_LARGEST_BLOCK = 96 << 20
"""Bytes beyond which a chunk is rather decompressed again than kept."""
_MEMORY = 176 << 20
"""Bytes that the blocks being worked on may take together."""
_LIGHT = 1 << 20
"""Bytes below which handing work to a thread costs more than it saves."""


def _cut(size: int, extent: int, chunk: int) -> list[slice]:
    """Cut an axis so that a slice holds whole chunks, or lies within one."""
    if extent >= size:
        return [slice(0, size)]
    stride = max(chunk, extent // chunk * chunk)
    slices = []
    for start in range(0, size, stride):
        length = min(stride, size - start)
        parts = -(-length // extent)
        slices += [
            slice(start + length * n // parts, start + length * (n + 1) // parts)
            for n in range(parts)
        ]
    return slices


def cuts(
    variables: Sequence[Variable], *, cells: int = BLOCK, least: Sequence[int] = ()
) -> list[list[slice]]:
    """Cut each axis of equally shaped variables into slices that span about `cells` together.

    A block spans whole compressed chunks where memory allows, and on each axis at least `least`.
    """
    shape = variables[0].shape
    if prod(shape) <= cells:
        return [[slice(0, size)] if size else [] for size in shape]
    axes = range(len(shape))
    floor = least or [1] * len(shape)
    whole = [variable.chunks for variable in variables if variable.compressed]
    chunks = [max(sizes) for sizes in zip(*(whole or [v.chunks for v in variables]), strict=True)]
    extent = [min(shape[n], max(floor[n], chunks[n] if whole else 1)) for n in axes]
    room = max([_LARGEST_BLOCK // variables[0].dtype.itemsize, *map(prod, whole)])
    for n in axes:
        extent[n] = min(extent[n], max(floor[n], extent[n] * room // prod(extent)))
    # A block within one large chunk needs no copy, so chunks are filled before they are joined.
    for bounds in (chunks, shape):
        for n in reversed(axes):
            fits = extent[n] * cells // prod(extent)
            extent[n] = max(extent[n], min(fits, bounds[n], shape[n]))
        if prod(extent) * 4 > cells:
            break
    return [_cut(shape[n], extent[n], chunks[n]) for n in axes]


def boxes(*variables: Variable, cells: int = BLOCK) -> Iterator[Box]:
    """Cover equally shaped variables with boxes that suit the chunks of all."""
    return product(*cuts(variables, cells=cells))


def c_order_boxes(shape: Sequence[int], cells: int) -> Iterator[Box]:
    """Cover an array with boxes whose cells follow each other in C order."""
    extent = (max(1, cells // max(1, prod(shape[n + 1 :]))) for n in range(len(shape)))
    return product(*(_cut(size, n, size) for size, n in zip(shape, extent, strict=True)))


def footprint(variable: Variable, box: Box) -> int:
    """Estimate the bytes that reading a box and working on it take."""
    cells = prod(extents(box))
    inflating = 2 * prod(variable.chunks) if variable.compressed else 0
    return (cells + inflating) * variable.dtype.itemsize + 16 * min(cells, BLOCK)


def in_threads(
    function: Callable[[T], R], items: Iterable[T], *, weight: Callable[[T], int] | None = None
) -> Generator[R, None, None]:
    """Map in order on the cores this process was given, taking few items ahead.

    `weight` gives the bytes an item needs: heavy ones wait for memory, light ones get no thread.
    """
    threads = usable_cores()
    queue: deque[tuple[Future[R] | list[R], int]] = deque()
    pool = None

    def oldest() -> R:
        outcome = queue.popleft()[0]
        return outcome[0] if isinstance(outcome, list) else outcome.result()

    def too_heavy(need: int) -> bool:
        return sum(sorted([need, *(size for _, size in queue)])[-threads:]) > _MEMORY

    try:
        for item in items:
            need = weight(item) if weight else 16 * _LIGHT
            while queue and (len(queue) >= 4 * threads or too_heavy(need)):
                yield oldest()
            if threads == 1 or need < _LIGHT:
                queue.append(([function(item)], 0))
            else:
                from concurrent.futures import ThreadPoolExecutor

                pool = pool or ThreadPoolExecutor(threads)
                queue.append((pool.submit(function, item), need))
            while queue and isinstance(queue[0][0], list):
                yield oldest()
        while queue:
            yield oldest()
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
