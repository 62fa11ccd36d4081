"""A campaign's tasks as stock FireWorks objects, for workflows of the user's own."""

import json
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from fireworks import Firework, PyTask, Workflow

from ..db.connection import connected
from ..tasks import rocket
from .definition import read_definition
from .plan import rocket_spec
from .submit import describe_builds, fill, new_plan


def campaign_workflow(file: str | Path, launchpad: str | Path | None = None) -> Workflow:
    """Give the tasks of a campaign file, with its inputs frozen, for stock launchers to run.

    The last task is named `verdict`. Its children find `state` and `scores` in their spec, under
    `probworks_verdict`. No supervisor serves these tasks, and nothing enters the history. The
    `launchpad` is opened only to read a baseline or earlier timings.
    """
    definition = read_definition(path := Path(file))
    plan = new_plan(definition)
    with ExitStack() as stack:
        connect = cache(
            lambda: stack.enter_context(connected(Path(launchpad) if launchpad else None))
        )
        fill(plan, path.absolute().parent, describe_builds(definition), connect)
    made: dict[str, Firework] = {}
    for name, order in plan.orders.items():
        spec = {**rocket_spec(order), "probworks": {}}
        tasks = [PyTask(task) for task in spec.pop("_tasks")]
        made[name] = Firework(tasks, spec, name, parents=[made[p] for p in plan.parents[name]])
    cells: list[dict[str, Any]] = [
        {**cell, "folder": plan.orders[cell["step"]].folder} for cell in plan.cells
    ]
    conclusion = PyTask(
        func=f"{rocket.__name__}.{rocket.conclude.__name__}",
        args=[json.dumps(cells)],
        outputs=["probworks_verdict"],
        stored_data_varname="probworks",
    )
    last = Firework(conclusion, name="verdict", parents=[made[cell["step"]] for cell in cells])
    return Workflow([*made.values(), last], name=definition.name)
