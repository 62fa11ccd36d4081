"""Pinning files by hash, at a cost that stays small beside the run that wrote them."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from ..science.cores import usable_cores
from ..science.files import sha256

SAMPLED = "sampled:"
"""Starts a pin that covers a file's size and pieces of it. All other pins are SHA-256."""

RUN_BYTES = 1 << 30
MEMBER_BYTES = 64 << 20
BYTES_PER_SECOND = 50 << 20
_PIECES, _PIECE_BYTES = 32, 8192
_WORTH_A_THREAD = 256 << 10


def sampled(path: Path) -> str:
    """Pin a file by its size and evenly spaced pieces, the first and the last among them."""
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        digest = hashlib.sha256()
        for piece in range(_PIECES):
            start = max(0, size - _PIECE_BYTES) * piece // (_PIECES - 1)
            digest.update(os.pread(file.fileno(), _PIECE_BYTES, start))
    return f"{SAMPLED}{size}:{digest.hexdigest()}"


def pin(paths: Iterable[Path], digest: Callable[[Path], str] = sha256) -> dict[Path, str]:
    """Give the SHA-256 of every file, on the cores this process was given."""
    sizes = {path: path.stat().st_size if os.access(path, os.F_OK) else 0 for path in paths}
    large = [path for path, size in sizes.items() if size >= _WORTH_A_THREAD]
    found = {}
    if len(large) > 1:
        from concurrent.futures import ThreadPoolExecutor

        large.sort(key=sizes.__getitem__, reverse=True)
        with ThreadPoolExecutor(usable_cores()) as pool:
            found = dict(zip(large, pool.map(digest, large), strict=True))
    return {path: found[path] if path in found else digest(path) for path in sizes}


def pin_outputs(paths: Iterable[Path], *, seconds: float, member: int) -> dict[Path, str]:
    """Pin what a run wrote in `seconds`: smallest first in full, and past its allowance sampled.

    The allowance grows with the run's wall time. It starts higher for an unperturbed run, whose
    output is what gets judged, than for each of the many members.
    """
    sizes = {path: path.stat().st_size for path in paths}
    allowance = (MEMBER_BYTES if member else RUN_BYTES) + seconds * BYTES_PER_SECOND
    whole = []
    for path in sorted(sizes, key=sizes.__getitem__):
        allowance -= sizes[path]
        if allowance >= 0 or sizes[path] <= _PIECES * _PIECE_BYTES:
            whole.append(path)
    found = pin(whole)
    return {path: found.get(path) or sampled(path) for path in sizes}
