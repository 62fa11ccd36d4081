"""Progress and messages on stderr: a bar on a terminal, plain lines elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import click


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        clear = "\r\033[K" if sys.stderr.isatty() else ""
        click.echo(clear + self.format(record), err=True)


def show_messages(*, dated: bool = False) -> None:
    """Print what the launcher and the database have to say."""
    handler = _Lines()
    if dated:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    for name in ("probworks.launcher", "probworks.db"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.DEBUG if dated else logging.INFO)


def count_text(tasks: Mapping[str, int]) -> str:
    names = {"RUNNING": "running", "RESERVED": "queued", "FIZZLED": "failed", "DEFUSED": "stopped"}
    others = [f", {tasks[state]} {word}" for state, word in names.items() if tasks.get(state)]
    return f"{tasks.get('COMPLETED', 0)} of {sum(tasks.values())} tasks done{''.join(others)}"


class Progress:
    """Plain lines grow rarer as time passes, so that a log of days stays short."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._begun = self._printed = time.monotonic()
        self._text = ""

    def show(self, tasks: Mapping[str, int], *, final: bool = False) -> None:
        self.count(tasks.get("COMPLETED", 0), sum(tasks.values()), count_text(tasks), final=final)

    def count(self, done: int, total: int, text: str, *, final: bool) -> None:
        now = time.monotonic()
        if sys.stderr.isatty():
            if self._bar is None:
                from tqdm import tqdm

                self._bar = tqdm(
                    bar_format="{bar:24} {elapsed} {desc}", dynamic_ncols=True, miniters=0
                )
            self._bar.total, self._bar.n = total, done
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(0)  # redraws at most ten times a second
        elif text != self._text and (
            final or now - self._printed > max(2, (now - self._begun) / 20)
        ):
            click.echo(text, err=True)
            self._text, self._printed = text, now

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yield the function to tell how many `unit` are done, and how many there are."""
    with closing(Progress()) as shown:
        yield lambda done, total: shown.count(
            done, total, f"{done:,} of {total:,} {unit}", final=done == total
        )
