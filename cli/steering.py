"""logs, rerun, extend and cancel."""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..science.errors import ProbworksError
from .options import json_option, launchpad_option, open_database, print_json
from .progress import show_messages

if TYPE_CHECKING:
    from ..db.records import Campaign, Database
    from ..db.task import Task

F = TypeVar("F", bound=Callable[..., Any])

_WAIT = click.option("--wait", is_flag=True, help="Then wait for the verdict, as `wait` does.")


def _choosing_steps(command: F) -> F:
    for decorate in (
        click.option(
            "--member", type=click.IntRange(0), help="A member's run; 0 is the unperturbed one."
        ),
        click.option("--build", help="A build's run."),
        click.option("--experiment", help="Only this experiment's runs."),
        click.argument("step", required=False),
        click.argument("campaign", required=False),
    ):
        command = decorate(command)
    return command


def _chosen(
    database: "Database",
    campaign: "Campaign",
    step: str | None,
    experiment: str | None,
    build: str | None,
    member: int | None,
) -> list["Task"]:
    """Find tasks by the end of their name, or runs by what they are of."""
    from ..db.task import among, find_tasks

    if step is None:
        spans = [
            s
            for s in campaign["runs"]
            if experiment in (None, s["experiment"]) and build in (None, s["build"])
        ]
        number = member or 0
        run = f"member-{number}/run" if number else "run"
        names = [
            f"{s['experiment']}/{s['build']}/{run}"
            for s in spans
            if s["first"] <= number <= s["last"]
        ]
    else:
        known = database.fireworks.distinct("name", among([campaign["_id"]]))
        names = [name for name in known if f"/{name}".endswith((f"/{step}", f"/{step}/run"))]
        names = [name for name in names if experiment in (None, name.partition("/")[0])]
    if tasks := find_tasks(database, {**among([campaign["_id"]]), "name": {"$in": names}}):
        return tasks
    some = [task.name for task in find_tasks(database, among([campaign["_id"]]), limit=3)]
    raise ProbworksError(
        f"{campaign['_id']} has no such step. Its steps have names like {', '.join(some)}."
    )


def _log_files(tasks: Sequence["Task"], attempt: int | None) -> list[dict[str, Any]]:
    from ..tasks.ledger import Ledger, numbers
    from ..tasks.order import Order

    found = []
    for task in tasks:
        order = Order.loads(task.order)
        for number in (n for n in numbers(order.folder) if attempt in (None, n)):
            ledger = Ledger(order, number)
            result = ledger.result() or {"outcome": "running"}
            told = {key: result.get(key, "") for key in ("outcome", "cause", "log_tail")}
            found.append({"step": task.name, "attempt": number, "log": str(ledger.log), **told})
    return found


@click.command()
@_choosing_steps
@click.option("--attempt", type=click.IntRange(1), help="This attempt only.")
@json_option
@launchpad_option
def logs(campaign: str | None, attempt: int | None, as_json: bool, **choice: Any) -> None:
    """Print what the attempts at a STEP wrote, such as `gpu/run` or `member-3`.

    With none named: those of the steps that failed at some point, else of the builds' own runs.
    """
    from ..db.records import find_attempts
    from ..db.task import among, find_tasks
    from ..launcher.current import current_campaign

    database = open_database()
    found = current_campaign(database, campaign)
    tasks = []
    if all(value is None for value in choice.values()):
        failed = find_attempts(database, found["_id"], fields=["step"], outcome="failed")
        names = list(dict.fromkeys(attempt["step"] for attempt in failed))[:20]
        tasks = find_tasks(database, {**among([found["_id"]]), "name": {"$in": names}})
    entries = _log_files(tasks or _chosen(database, found, **choice), attempt)
    if not entries:
        raise ProbworksError("No such attempt has begun.")
    for entry in entries:
        log, tail = Path(entry["log"]), entry.pop("log_tail")
        if as_json:
            entry["text"] = log.read_text(errors="replace") if log.exists() else tail
            continue
        cause = f": {entry['cause']}" if entry["cause"] else ""
        click.secho(
            f"==> {entry['step']}, attempt {entry['attempt']}, {entry['outcome']}{cause}", bold=True
        )
        if log.exists():
            with log.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
        elif tail:
            click.echo(tail)
    if as_json:
        print_json(entries)


def _go_on(database: "Database", name: str, wait: bool) -> None:
    from ..db.records import find_campaign
    from ..launcher.current import is_supervised
    from .campaigns import exit_with, follow

    if wait:
        exit_with(follow(find_campaign(database, name)))
    if not is_supervised(database, name):
        click.echo(f"To see it through: probworks wait {name}", err=True)


@click.command()
@_choosing_steps
@click.option(
    "--failed", is_flag=True, help="All that failed, was skipped or was cancelled (the default)."
)
@_WAIT
@launchpad_option
def rerun(campaign: str | None, failed: bool, wait: bool, **choice: Any) -> None:
    """Redo a STEP or run of CAMPAIGN, or all that failed, and whatever depends on it.

    Example: probworks rerun nightly --build gpu --wait
    """
    from ..launcher import steering
    from ..launcher.current import current_campaign

    show_messages()
    database = open_database()
    found = current_campaign(database, campaign)
    named = any(value is not None for value in choice.values())
    tasks = _chosen(database, found, **choice) if named else []
    tasks += steering.failed_tasks(database, found) if failed or not named else []
    if not tasks:
        raise ProbworksError(
            f"No step of {found['_id']} has failed to run. "
            "To redo a build whose check failed, give --build."
        )
    steering.rerun(database, found, tasks)
    more = f" and {len(tasks) - 1} more" if len(tasks) > 1 else ""
    click.echo(f"Redoing {tasks[0].name}{more}, and what depends on that.", err=True)
    _go_on(database, found["_id"], wait)


@click.command()
@click.argument("campaign")
@click.option(
    "--members", required=True, type=click.IntRange(1, 10**6), help="The new size of each ensemble."
)
@_WAIT
@launchpad_option
def extend(campaign: str, members: int, wait: bool) -> None:
    """Add members to CAMPAIGN. Its runs are kept; its tolerances and checks are redone."""
    from ..launcher import extension
    from ..launcher.current import current_campaign

    show_messages()
    database = open_database()
    found = current_campaign(database, campaign)
    click.echo(f"Added {extension.extend(database, found, members)} tasks.", err=True)
    _go_on(database, found["_id"], wait)


@click.command()
@click.argument("campaign")
@launchpad_option
def cancel(campaign: str) -> None:
    """Stop CAMPAIGN, its SLURM jobs and its local runs. `rerun` takes it up again."""
    from ..launcher import steering
    from ..launcher.current import current_campaign

    database = open_database()
    found = current_campaign(database, campaign)
    if found["state"] not in ("running", "cancelled"):
        click.echo(f"{found['_id']} has already ended: {found['state']}.")
        return
    if trouble := steering.cancel(database, found):
        click.echo(
            f"SLURM could not be told ({trouble}). Its jobs will stop by themselves.", err=True
        )
    click.echo(f"Cancelled {found['_id']}.")
