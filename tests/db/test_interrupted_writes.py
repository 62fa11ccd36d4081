"""A supervisor that dies between any two of its writes leaves a campaign that can be finished."""

import itertools
from contextlib import suppress

import pytest
from pymongo.collection import Collection

from probworks.db import moves
from probworks.db.identity import identify
from probworks.db.records import find_campaign
from probworks.db.task import Claim, ready_tasks
from probworks.launcher import submit as submission
from probworks.launcher.definition import read_definition
from probworks.launcher.settle import settle
from probworks.launcher.snapshot import Snapshot
from probworks.launcher.tending import Tending
from probworks.science.errors import ProbworksError
from probworks.tasks.ledger import Ledger, next_number
from probworks.tasks.order import Order

WRITES = ("insert_many", "bulk_write", "update_many", "update_one", "find_one_and_update")


class Death(BaseException):
    pass


def one_round(database, campaign, done):
    """Take what is READY, complete it on disk as a worker would, and record it."""
    wanted = []
    for task in ready_tasks(database, campaign["_id"], 0):
        number = next_number(Order.loads(task.order).folder, task.counted)
        wanted.append((task, Claim(number=number, holder=identify(), time=0.0), ""))
    ended = []
    for task in moves.claim(database, wanted, "RUNNING") if wanted else ():
        ledger = Ledger(Order.loads(task.order), task.claim["number"])
        ledger.begin({})
        score = {"outcome": "pass", "summary": "", "name": "", "value": None, "details": "{}"}
        record = {"outcome": "completed", "wall_seconds": 1.0, "scores": [score]}
        ended.append((task, ledger.decide(ledger.label() | record)))
        done.append(task.name)
    settle(database, {campaign["_id"]: campaign}, ended)


def test_every_task_is_done_once_wherever_the_writes_stop(project, database, monkeypatch):
    definition = read_definition(project.write(members=1).file)
    for survived in itertools.count():
        campaign, done = submission.submit(database, definition, project.file), []
        budget = iter(range(survived))

        def mortal(write, budget=budget):
            def call(*arguments, **options):
                if next(budget, None) is None:
                    raise Death
                return write(*arguments, **options)

            return call

        finished = False
        with monkeypatch.context() as patch, suppress(Death):
            for name in WRITES:
                patch.setattr(Collection, name, mortal(getattr(Collection, name)))
            one_round(database, campaign, done)
            one_round(database, campaign, done)
            finished = True
        successor = Tending()
        for _ in range(10):
            if successor.tend(database, campaign):
                break
            successor.poll(database, campaign, Snapshot(), ())
            one_round(database, campaign, done)

        assert find_campaign(database, campaign["_id"])["state"] == "passed", survived
        assert len(done) == len(set(done)) == 8, survived
        assert database.probworks_attempts.count_documents({"campaign": campaign["_id"]}) == 8
        if finished:
            break
    assert survived > 15


def test_a_task_can_be_claimed_only_once(project, database):
    campaign = submission.submit(database, read_definition(project.write().file), project.file)
    claim = Claim(number=1, holder=identify(), time=0.0)
    wanted = [(task, claim, "") for task in ready_tasks(database, campaign["_id"], 0)]

    first, second = (
        moves.claim(database, wanted[:3], "RESERVED"),
        moves.claim(database, wanted, "RESERVED"),
    )

    assert [task.fw_id for task in first + second] == [task.fw_id for task, _, _ in wanted]


def test_a_task_too_large_for_mongodb_is_refused_before_anything_is_stored(project, database):
    large = {"BIG": "x" * 900_000}
    definition = read_definition(project.write(env=large).file)
    definition.env.update({f"BIG{index}": large["BIG"] for index in range(17)})

    with pytest.raises(ProbworksError, match="over 15 MB"):
        submission.submit(database, definition, project.file)

    assert not database.fireworks.find_one() and not (project.folder / "runs").exists()
