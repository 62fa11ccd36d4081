"""run, submit, wait and status."""

import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from .options import (
    json_option,
    launchpad_file,
    launchpad_option,
    open_database,
    poll_option,
    print_json,
)
from .progress import Progress, show_messages

if TYPE_CHECKING:
    from ..db.records import Campaign, Database

_FILE = click.argument("file", type=click.Path(path_type=Path))
_WORKERS = click.option(
    "--workers",
    type=click.IntRange(0, 4096),
    help="Tasks to run at once here (default: as many as the cores fit). 0 leaves the work, "
    "SLURM's too, to rlaunch, qlaunch or `probworks worker`.",
)


def _submit(file: Path, workers: int | None) -> "Campaign":
    from ..launcher.definition import read_definition
    from ..launcher.submit import submit

    definition = read_definition(file)
    return submit(open_database(), definition, file, workers)


def follow(
    campaign: "Campaign", poll: float | None = None, as_json: bool = False
) -> dict[str, Any]:
    """See a campaign out, print its matrix, write its report, and give its view."""
    from ..db.task import count_states
    from ..db.view import campaign_view
    from ..launcher.conclude import announce
    from ..launcher.serving import see_out
    from .matrix import campaign_text
    from .report import write_report

    name, progress = campaign["_id"], Progress()

    def report(database: "Database", now: "Campaign") -> None:
        nonlocal campaign
        campaign = now
        progress.show(count_states(database, name), final=now["state"] != "running")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        see_out(launchpad_file(), campaign, poll=poll, report=report)
    except KeyboardInterrupt:
        click.echo(
            f"\nInterrupted. Runs under way go on, and nothing is lost.\n"
            f"To continue: probworks wait {name}\nTo stop it:  probworks cancel {name}",
            err=True,
        )
        raise
    finally:
        progress.close()
    database = open_database()
    view = campaign_view(database, campaign, runs=as_json)
    if not as_json:
        click.echo(campaign_text(view))
    try:
        view["report"] = str(write_report(database, name))
        click.echo(f"Report: {view['report']}", err=as_json)
    except OSError as error:  # the verdict stands, and so must the exit code
        click.echo(f"The report could not be written: {error}", err=True)
    if as_json:
        print_json(view)
    announce(database, name)
    return view


def see_through(file: Path, workers: int | None = None) -> dict[str, Any]:
    """Do what `run` does, and give the whole view instead of exiting."""
    from ..db.records import find_campaign
    from ..db.view import campaign_view

    show_messages()
    view = follow(_submit(file, workers))
    database = open_database()
    return view | campaign_view(database, find_campaign(database, view["id"]))


def exit_with(view: dict[str, Any]) -> NoReturn:
    from ..suites.record import EXIT_CODES

    raise SystemExit(EXIT_CODES.get(view["state"], EXIT_CODES["broken"]))


@click.command()
@_FILE
@_WORKERS
@poll_option
@json_option
@launchpad_option
def run(file: Path, workers: int | None, poll: float | None, as_json: bool) -> None:
    """Submit the campaign in FILE, supervise it until it ends, and print the matrix.

    FILE may also be a probtest.json. Exits with 0 if it passed, 1 if a check failed, 2 for bad
    input and 3 if no verdict could be reached.
    """
    show_messages()
    campaign = _submit(file, workers)
    click.echo(f"Campaign {campaign['_id']} runs in {campaign['directory']}", err=True)
    exit_with(follow(campaign, poll, as_json))


@click.command()
@_FILE
@_WORKERS
@json_option
@launchpad_option
def submit(file: Path, workers: int | None, as_json: bool) -> None:
    """Add the campaign in FILE and print its id. The daemon, or `wait`, sees it through."""
    from ..db import leases

    show_messages()
    name, database = _submit(file, workers)["_id"], open_database()
    leases.release(database, [name])
    if as_json:
        print_json({"id": name})
    else:
        click.echo(name)
    if sys.stderr.isatty() and not leases.holder(database, leases.DAEMON):
        click.echo(
            f"No daemon is running: `probworks daemon start` or `probworks wait {name}`.", err=True
        )


@click.command()
@click.argument("campaign", required=False)
@_WORKERS
@poll_option
@json_option
@launchpad_option
def wait(campaign: str | None, workers: int | None, poll: float | None, as_json: bool) -> None:
    """Wait until CAMPAIGN ends, supervising it if nobody else does, and exit as `run` does."""
    from ..db.records import CAMPAIGNS
    from ..launcher.current import current_campaign

    show_messages()
    database = open_database()
    found = current_campaign(database, campaign)
    if workers is not None:
        database[CAMPAIGNS].update_one({"_id": found["_id"]}, {"$set": {"workers": workers}})
        found["workers"] = workers
    exit_with(follow(found, poll, as_json))


def _one(database: "Database", name: str, as_json: bool) -> tuple[Any, bool]:
    from ..db.view import campaign_view
    from ..launcher.current import current_campaign, is_supervised
    from .matrix import campaign_text

    view = campaign_view(database, current_campaign(database, name), runs=as_json)
    running = view["state"] == "running"
    if running and not is_supervised(database, view["id"]):
        view["notice"] = (
            f"Nobody supervises it: `probworks wait {view['id']}` or `probworks daemon start`."
        )
    return view if as_json else campaign_text(view), running


def _all(database: "Database", limit: int, as_json: bool) -> tuple[Any, bool]:
    from ..db.records import list_campaigns
    from ..db.task import count_states
    from ..db.view import campaign_summary
    from ..launcher.current import current_campaign
    from .matrix import columns
    from .progress import count_text

    found = [current_campaign(database, c["_id"]) for c in list_campaigns(database, limit=limit)]
    running = any(campaign["state"] == "running" for campaign in found)
    if as_json:
        return [campaign_summary(database, campaign) for campaign in found], running
    rows = [
        [
            c["_id"],
            c["state"],
            f"{c['created'].astimezone():%Y-%m-%d %H:%M}",
            count_text(count_states(database, c["_id"])),
        ]
        for c in found
    ]
    return columns(
        [["campaign", "state", "submitted", ""], *rows]
    ) if rows else "No campaigns yet.", running


@click.command()
@click.argument("campaign", required=False)
@click.option("--watch", is_flag=True, help="Show it again as it changes, until it has ended.")
@click.option("--limit", default=50, type=click.IntRange(0), help="Campaigns to list; 0 for all.")
@json_option
@launchpad_option
def status(campaign: str | None, watch: bool, limit: int, as_json: bool) -> None:
    """Show CAMPAIGN, named by id or by name for its newest; without one, list the campaigns."""
    database, before = open_database(), None
    while True:
        shown, running = (
            _one(database, campaign, as_json) if campaign else _all(database, limit, as_json)
        )
        if shown != before:
            if watch and not as_json:
                click.clear()
            (print_json if as_json else click.echo)(before := shown)
        if not (watch and running):
            return
        time.sleep(1)
