"""daemon and worker."""

import signal
import subprocess
import sys
import time
from contextlib import suppress

import click

from ..science.errors import ProbworksError
from .options import (
    json_option,
    launchpad_file,
    launchpad_option,
    open_database,
    poll_option,
    print_json,
)
from .progress import show_messages

_PATIENCE = 120


@click.group()
@launchpad_option
def daemon() -> None:
    """The supervisor for all campaigns of a launchpad."""


def _detach(workers: int | None, poll: float | None) -> None:
    from ..db import leases
    from ..db.address import configured_address
    from ..db.home import home, private_folder
    from ..tasks.ledger import tail

    database = open_database()
    folder = private_folder("daemon")
    (folder / "embedded.yaml").write_text("host: null\n")
    address = configured_address(launchpad_file())
    command = [sys.executable, "-P", "-m", "probworks.cli", "daemon", "start", "--foreground"]
    command += ["--launchpad", str(address.file if address else folder / "embedded.yaml")]
    command += [
        f"--{name}={value}"
        for name, value in (("workers", workers), ("poll", poll))
        if value is not None
    ]
    with (folder / "daemon.log").open("ab") as log:
        child = subprocess.Popen(
            ["env", f"PROBWORKS_HOME={home()}", *command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    deadline = time.monotonic() + _PATIENCE
    while not (holder := leases.holder(database, leases.DAEMON)):
        if child.poll() is not None or time.monotonic() > deadline:
            raise ProbworksError(f"The daemon did not start: {tail(folder / 'daemon.log', 3)}")
        time.sleep(0.05)
    click.echo(f"The daemon runs as process {holder['pid']}; its log is {folder / 'daemon.log'}.")


@daemon.command()
@click.option(
    "--foreground", is_flag=True, help="Stay attached and log to stderr, as systemd expects."
)
@click.option(
    "--workers",
    type=click.IntRange(0, 4096),
    help="Local tasks at once (default: as the cores fit).",
)
@poll_option
@launchpad_option
def start(foreground: bool, workers: int | None, poll: float | None) -> None:
    """Start the daemon, unless the launchpad has one."""
    from ..db import leases

    show_messages(dated=foreground)
    holder = leases.holder(open_database(), leases.DAEMON)
    if foreground:
        from ..launcher.serving import serve_all

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            serve_all(launchpad_file(), workers=workers, poll=poll)
    elif holder:
        click.echo(f"The daemon already runs on {holder['host']}, as process {holder['pid']}.")
    else:
        _detach(workers, poll)


@daemon.command()
@launchpad_option
def stop() -> None:
    """Stop the daemon. Runs under way go on, and the next daemon adopts them."""
    from ..db import leases
    from ..db.identity import is_alive, signal_process

    database = open_database()
    if not (holder := leases.holder(database, leases.DAEMON)):
        click.echo("No daemon is running.")
        return
    leases.recall(database, leases.DAEMON, holder)
    signal_process(holder, signal.SIGTERM)
    deadline = time.monotonic() + _PATIENCE
    while is_alive(holder) or leases.holder(database, leases.DAEMON) == holder:
        if time.monotonic() > deadline:
            raise ProbworksError(
                f"The daemon on {holder['host']} has been asked to stop, but has not yet."
            )
        time.sleep(0.05)
    click.echo("The daemon has stopped.")


@daemon.command()
@json_option
@launchpad_option
def status(as_json: bool) -> None:
    """Say whether a daemon is running, and where."""
    from ..db import leases
    from ..db.records import CAMPAIGNS

    database = open_database()
    holder = leases.holder(database, leases.DAEMON)
    running = database[CAMPAIGNS].distinct("_id", {"state": "running"})
    if as_json:
        place = {"host": holder["host"], "pid": holder["pid"]} if holder else {}
        print_json({"running": bool(holder), **place, "campaigns": running})
    else:
        where = holder and f"The daemon is running on {holder['host']}, as process {holder['pid']}"
        click.echo(f"{where or 'No daemon is running'}. Unfinished campaigns: {len(running)}.")


@click.command()
@click.argument("campaign", required=False)
@click.option(
    "--workers",
    type=click.IntRange(1, 4096),
    help="Tasks at once (default: as many as the cores fit).",
)
@click.option("--time", "limit", metavar="TIME", help="Time left, such as 2h (default: ask SLURM).")
@click.option(
    "--idle",
    default=60.0,
    type=click.FloatRange(0),
    help="Leave after so many seconds without a task.",
)
@launchpad_option
def worker(campaign: str | None, workers: int | None, limit: str | None, idle: float) -> None:
    """Run the tasks of CAMPAIGN, or of all, here; take none that cannot finish in the time left."""
    from ..db.records import find_campaign
    from ..launcher.clock import duration_seconds
    from ..launcher.serving import allocation_deadline, work

    show_messages()
    seconds = duration_seconds(limit) if limit else None
    if limit and not seconds:
        raise click.BadParameter("write 1:30:00, 90s, 45min or 2h", param_hint="--time")
    database = open_database()
    only = find_campaign(database, campaign)["_id"] if campaign else None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    left = work(
        launchpad_file(), only, workers=workers, deadline=allocation_deadline(seconds), idle=idle
    )
    if left:
        click.echo(f"Left for lack of time: {', '.join(sorted(left))}", err=True)
