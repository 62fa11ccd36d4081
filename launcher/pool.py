"""Running tasks on this machine, several at a time, fairly among campaigns.

Quick tasks are claimed and recorded in batches, so that the database costs each of them little.
"""

import math
import select
import signal
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..db import moves
from ..db.identity import identify
from ..db.records import ATTEMPTS, Campaign, Database
from ..db.task import Claim, Task, ready_tasks
from ..science.cores import usable_cores
from ..tasks.ledger import Ledger, Record, next_number
from ..tasks.order import Order
from .breaker import suspects
from .child import Child
from .settle import settle

_AHEAD_SECONDS = 0.3
_AHEAD_TASKS = 200
_MARGIN = 1.5


@dataclass
class Slot:
    task: Task
    ledger: Ledger
    weight: int


def inherited(campaign: Campaign) -> dict[str, str]:
    """Give the search paths and switches that the campaign was submitted with."""
    return {k: v for k, v in campaign["environment"].items() if not k.startswith("SLURM_")}


class Pool:
    """With `workers`, so many tasks run at once; without, as many as their cores fit.

    A pool with a `deadline`, on the monotonic clock, takes no task that would outlast it.
    """

    def __init__(self, workers: int | None, *, inherit: bool, deadline: float = math.inf) -> None:
        self._workers, self._inherit, self._deadline = workers, inherit, deadline
        self._capacity = usable_cores() if workers is None else workers
        self._idle: list[Child] = []
        self._busy: dict[Child, Slot] = {}
        self._backlog: deque[Slot] = deque()
        self._ended: list[tuple[Task, Record]] = []
        self._campaigns: dict[str, Campaign] = {}
        self._seconds: dict[str, float] = {}
        self._served: dict[str, float] = {}
        self._held: dict[str, list[dict[str, Any]]] = {}
        self.too_long: set[str] = set()
        self.adopted = 0
        """Runs that an earlier supervisor left on this machine; they take up room too."""

    def launches(self) -> set[int | None]:
        slots = (*self._busy.values(), *self._backlog)
        return {slot.task.launch_id for slot in slots} | {task.launch_id for task, _ in self._ended}

    def _room(self) -> int:
        return self._capacity - self.adopted - sum(slot.weight for slot in self._busy.values())

    def _weight(self, order: Order) -> int:
        cores: int = order.resources.get("tasks", 1) * order.resources.get("cpus", 1)
        return 1 if self._workers else min(cores, self._capacity)

    def _fits_in_time(self, database: Database, task: Task, order: Order) -> bool:
        if self._deadline == math.inf:
            return True
        needed = order.time_limit(task.faults) or self._seconds.get(task.group, 0) * _MARGIN
        if not needed:
            like_it = {"campaign": task.campaign, "outcome": "completed", "group": task.group}
            earlier = database[ATTEMPTS].find(like_it, ["wall_seconds"], limit=100)
            needed = max((attempt["wall_seconds"] for attempt in earlier), default=0) * _MARGIN
        return time.monotonic() + needed < self._deadline

    def _offers(self, database: Database, campaign: str) -> deque[Task]:
        quick = any(seconds < _AHEAD_SECONDS for seconds in self._seconds.values())
        limit = self._room() + quick * min(_AHEAD_TASKS, 40 * self._capacity)
        unfit = [{"spec.probworks.group": group} for group in self.too_long]
        return deque(ready_tasks(database, campaign, limit, but=[*self._held[campaign], *unfit]))

    def _choose(self, database: Database, campaigns: Mapping[str, Campaign]) -> list[Slot]:
        """Fill the room, and queue as many quick tasks as keep it busy for a moment."""
        offers = {name: self._offers(database, name) for name in campaigns}
        load = Counter(slot.task.campaign for slot in self._busy.values())
        room, ahead, chosen = self._room(), _AHEAD_SECONDS * self._capacity, []

        def turn(name: str) -> tuple[int, int, float]:
            return -campaigns[name]["priority"], load[name], self._served.get(name, 0)

        def may_grow(name: str) -> bool:
            cap = campaigns[name]["workers"]
            return not cap or cap >= self._capacity or load[name] < cap

        while waiting := [name for name, tasks in offers.items() if tasks and may_grow(name)]:
            task = offers[name := min(waiting, key=turn)].popleft()
            order = Order.loads(task.order)
            if not self._fits_in_time(database, task, order):
                self.too_long.add(task.group)
                continue
            weight, seconds = self._weight(order), self._seconds.get(task.group, math.inf)
            if weight > room and (room > 0 or seconds > ahead):
                break
            room, ahead = room - weight, ahead - min(seconds, ahead)
            load[name] += 1
            self._served[name] = time.monotonic()
            chosen.append(
                Slot(task, Ledger(order, next_number(order.folder, task.counted)), weight)
            )
        return chosen

    def _claim(self, database: Database, campaigns: Mapping[str, Campaign]) -> None:
        while (
            self._room() > 0 and not self._backlog and (chosen := self._choose(database, campaigns))
        ):
            me, now = identify(), time.time()
            wanted = [
                (
                    s.task,
                    Claim(number=s.ledger.number, holder=me, time=now),
                    str(s.ledger.directory),
                )
                for s in chosen
            ]
            slots = {slot.task.fw_id: slot for slot in chosen}
            for task in moves.claim(database, wanted, "RUNNING"):
                slots[task.fw_id].task = task
                self._backlog.append(slots[task.fw_id])
            self._dispatch()

    def _child(self) -> Child:
        while self._idle:
            if (child := self._idle.pop()).is_alive:
                return child
            child.dismiss()
        return Child(max(1, usable_cores() // self._capacity))

    def _dispatch(self) -> None:
        while self._backlog and self._backlog[0].weight <= self._room():
            child, slot = self._child(), self._backlog.popleft()
            task = slot.task
            ticket = {"order": task.order, "number": slot.ledger.number}
            ticket["time_limit"] = slot.ledger.order.time_limit(task.faults)
            ticket["env"] = inherited(self._campaigns[task.campaign]) if self._inherit else None
            self._busy[child] = slot
            child.send(ticket)

    def _receive(self, seconds: float) -> None:
        children = {child.answers.fileno(): child for child in self._busy}
        listening = select.poll()
        for descriptor in children:
            listening.register(descriptor, select.POLLIN)
        for descriptor, _ in listening.poll(1000 * max(0.0, seconds)):
            child = children[descriptor]
            slot = self._busy.pop(child)
            if record := child.receive(slot.ledger):
                self._ended.append((slot.task, record))
                if record["outcome"] == "completed":
                    before = self._seconds.get(slot.task.group, record["wall_seconds"])
                    self._seconds[slot.task.group] = (before + record["wall_seconds"]) / 2
            self._idle.append(child)
        self._dispatch()

    def record(self, database: Database) -> bool:
        """Settle what has ended, and say whether any of it failed."""
        settle(database, self._campaigns, self._ended)
        ended, self._ended = self._ended, []
        return any(record["outcome"] != "completed" for _, record in ended)

    def work(self, database: Database, campaigns: Mapping[str, Campaign], seconds: float) -> bool:
        """Work for so long, or until the last task at hand has ended. Say whether any ended."""
        until = time.monotonic() + seconds
        self._campaigns |= campaigns
        failed, worked = True, False
        while True:
            if failed:
                self._held = {c: [s.untried for s in suspects(database, c)] for c in campaigns}
            self._claim(database, campaigns)
            if time.monotonic() > until or (worked and not self._busy):
                return worked
            self._receive(until - time.monotonic())
            while self._backlog and time.monotonic() < until:
                self._receive(until - time.monotonic())
            worked = worked or bool(self._ended)
            failed = self.record(database)

    def hand_back(self, database: Database) -> None:
        """Leave no task claimed that is not under way."""
        self.record(database)
        waiting, self._backlog = self._backlog, deque()
        moves.release(database, [slot.task for slot in waiting])

    def interrupt(self) -> None:
        """Stop the attempts under way, and wait until each has said so."""
        for child in self._busy:
            child.process.send_signal(signal.SIGTERM)
        backlog, self._backlog = self._backlog, deque()
        until = time.monotonic() + 15
        while self._busy and time.monotonic() < until:
            self._receive(1)
        self._backlog = backlog

    def close(self) -> None:
        """Let the children go. Those at work finish their attempt first."""
        for child in (*self._idle, *self._busy):
            child.dismiss()
