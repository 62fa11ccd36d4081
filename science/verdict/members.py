"""The members' distances from the reference, in bounded memory."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO

import numpy as np

from ..ensemble.tables import Floats
from ..errors import NoVerdictError
from .distances import Reference, Run

_WORTH_FORKING = 4 << 20
_forked: list["Members"] = []


def unfit_member(name: str, gap: str) -> NoVerdictError:
    return NoVerdictError(f"{name} cannot serve as a member: {gap}. Run it again or leave it out.")


class Members:
    """Each is read once, and its distances wait in a scratch file. On a full disk it is reread."""

    def __init__(
        self, reference: Reference, readers: Mapping[str, Callable[[], Run]], scratch: IO[bytes]
    ) -> None:
        self._reference, self._readers, self._file = reference, readers, scratch.fileno()
        self.names = list(readers)
        self._slots = {name: n for n, name in enumerate(readers)}
        self._kept: set[str] = set()
        self.shape = self.signed(self.names[0]).shape

    def signed(self, name: str) -> Floats:
        if name in self._kept:
            signed = np.empty(self.shape)
            if self._transfer(os.preadv, name, signed):
                return signed
        measured = self._reference.measure(self._readers[name]())
        if measured.gaps:
            raise unfit_member(name, measured.gaps[0])
        signed = np.ascontiguousarray(measured.signed)
        with suppress(OSError):
            if self._transfer(os.pwritev, name, signed):
                self._kept.add(name)
        return signed

    def _transfer(self, how: Callable[..., int], name: str, signed: Floats) -> bool:
        """Read or write a member's slot of the scratch file, and say whether all of it went."""
        return how(self._file, [signed.data], self._slots[name] * signed.nbytes) == signed.nbytes

    def read_ahead(self, processes: int) -> None:
        """Read from several processes, since parsing text holds Python's lock."""
        rest = self.names[1:]
        if processes > 1 and 8 * np.prod(self.shape) * len(rest) > _WORTH_FORKING:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            count, fork = min(processes, len(rest), 8), get_context("fork")
            with ProcessPoolExecutor(count, fork, _forked.append, (self,)) as pool:
                kept = pool.map(Members._keep, rest, chunksize=1 + len(rest) // 64)
                self._kept.update(name for name, done in zip(rest, kept, strict=True) if done)

    @staticmethod
    def _keep(name: str) -> bool:
        _forked[0].signed(name)
        return name in _forked[0]._kept
