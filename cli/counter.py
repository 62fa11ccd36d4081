"""A count of work done on stderr: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yield the function to tell how many `unit` are done, and how many there are."""
    last = time.monotonic()

    def line(done: int, total: int) -> None:
        nonlocal last
        if done == total or time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            click.echo(f"{done:,} of {total:,} {unit}", err=True)

    if not sys.stderr.isatty():
        yield line
        return
    from tqdm import tqdm

    with tqdm(unit=f" {unit}", leave=False) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance
