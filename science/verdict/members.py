"""The members' distances from the reference, in bounded memory."""

from collections.abc import Callable, Mapping

from ..ensemble.tables import Floats
from ..errors import NoVerdictError
from .distances import Reference, Run

CACHE_BYTES = 128 << 20
_WORTH_FORKING = 4 << 20
_forked: list["Members"] = []


def unfit_member(name: str, gap: str) -> NoVerdictError:
    return NoVerdictError(f"{name} cannot serve as a member: {gap}. Run it again or leave it out.")


class Members:
    """Distances are kept while they fit the cache, and read again beyond that."""

    def __init__(self, reference: Reference, readers: Mapping[str, Callable[[], Run]]) -> None:
        self._reference, self._readers = reference, readers
        self._kept: dict[str, Floats] = {}

    def signed(self, name: str) -> Floats:
        if name in self._kept:
            return self._kept[name]
        measured = self._reference.measure(self._readers[name]())
        if measured.gaps:
            raise unfit_member(name, measured.gaps[0])
        if len(self._kept) * measured.signed.nbytes < CACHE_BYTES:
            self._kept[name] = measured.signed
        return measured.signed

    def read_ahead(self, processes: int) -> None:
        """Fill the cache from several processes, since parsing text holds Python's lock."""
        first, *rest = self._readers
        size = self.signed(first).nbytes
        rest = rest[: CACHE_BYTES // size]
        if processes > 1 and size * len(rest) > _WORTH_FORKING:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            count, fork = min(processes, len(rest), 8), get_context("fork")
            with ProcessPoolExecutor(count, fork, _forked.append, (self,)) as pool:
                found = pool.map(_signed, rest, chunksize=1 + len(rest) // 64)
                self._kept.update(zip(rest, found, strict=True))


def _signed(name: str) -> Floats:
    return _forked[0].signed(name)
