"""What can cut an attempt short: a signal, its time limit, or having been given up."""

import os
import signal
import threading
import time
from contextlib import suppress
from types import FrameType
from typing import Self

from .ledger import Ledger
from .order import AttemptError

HEARTBEAT = 2.0
"""Seconds between touches of the start file, by which other hosts see that an attempt lives."""

_STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Interrupted(BaseException):
    """Not an `Exception`, so that a step's own handlers let it through."""


class Watchdog:
    """While `armed`, raises `Interrupted` in the main thread, once, and keeps the `reason`.

    A signal from outside is passed on when the block is left, so that the attempt can be
    recorded first.
    """

    def __init__(self, ledger: Ledger, time_limit: float | None) -> None:
        self._ledger, self._time_limit = ledger, time_limit
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._received: int | None = None
        self.reason: AttemptError | None = None
        self.armed = False

    def __enter__(self) -> Self:
        heeded = [number for number in _STOPPING if signal.getsignal(number) != signal.SIG_IGN]
        self._handlers = {n: signal.signal(n, self._on_signal) for n in (*heeded, signal.SIGALRM)}
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if self._received:
            signal.raise_signal(self._received)

    def arm(self) -> None:
        if self.reason:
            raise Interrupted
        self.armed = True

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        if number != signal.SIGALRM:
            self._received = number
            cause = f"its worker was stopped by {signal.Signals(number).name}"
            self.reason = self.reason or AttemptError("infrastructure", cause)
        if self.armed and self.reason:
            self.armed = False
            raise Interrupted

    def _watch(self) -> None:
        deadline = time.monotonic() + (self._time_limit or float("inf"))
        while not self._over.wait(min(HEARTBEAT, max(0, deadline - time.monotonic()))):
            with suppress(OSError):
                os.utime(self._ledger.start_file)
            if time.monotonic() >= deadline:
                reason = AttemptError("time", f"time limit of {self._time_limit:g} s")
            elif os.access(self._ledger.result_file, os.F_OK):
                reason = AttemptError("infrastructure", "given up by its supervisor")
            else:
                continue
            self.reason = self.reason or reason
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)
            return
