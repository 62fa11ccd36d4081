"""db start, stop, config, backup and restore."""

from pathlib import Path

import click

from ..science.errors import ProbworksError
from .options import json_option, launchpad_file, launchpad_option, open_database, print_json
from .progress import show_messages

_PEM = click.Path(exists=True, dir_okay=False, resolve_path=True)


@click.group()
@launchpad_option
def db() -> None:
    """The launchpad: the embedded MongoDB, or the server named in my_launchpad.yaml."""
    show_messages()


def _require_embedded() -> None:
    from ..db.address import configured_address

    if address := configured_address(launchpad_file()):
        raise ProbworksError(
            f"{address.file} names the server {address}, which is not ours to start or stop."
        )


@db.command()
@click.option("--listen", metavar="HOST[:PORT]", help="Open TCP for workers, with a password.")
@click.option(
    "--tls-certificate",
    type=_PEM,
    help="Require TLS: the server's certificate and key, as one PEM file.",
)
@click.option(
    "--tls-ca",
    type=_PEM,
    help="The authority by which clients trust it (default: the certificate).",
)
@click.option(
    "--take-over", is_flag=True, help="Start although the data belongs to a host that has crashed."
)
@launchpad_option
def start(
    listen: str | None, tls_certificate: str | None, tls_ca: str | None, take_over: bool
) -> None:
    """Start the embedded server. Other commands do so by themselves, on a private socket."""
    from ..db import server

    _require_embedded()
    if (tls_certificate and not listen) or (tls_ca and not tls_certificate):
        raise click.UsageError("--tls-certificate goes with --listen, and --tls-ca with both.")
    host, _, port = (listen or "").partition(":")
    if listen and (
        not host
        or "," in host
        or "/" in host
        or not 0 < int(port if port.isdecimal() else 0 if port else 1) < 65536
    ):
        raise click.BadParameter(
            "write a host name or IPv4 address, with or without :PORT", param_hint="--listen"
        )
    address = server.ensure_running(take_over=take_over)
    if listen:
        authority = tls_ca or tls_certificate
        address = server.listen_on(
            server.Listen(
                host=host, port=int(port or 27017), certificate=tls_certificate, authority=authority
            )
        )
    open_database()
    where = (
        "a private socket" if address.settings.get("uri_mode") else f"{address}, with a password"
    )
    click.echo(f"MongoDB listens on {where}. Its launchpad file is {address.file}.")


@db.command()
@launchpad_option
def stop() -> None:
    """Stop the embedded server. Its data is kept, and TCP stays closed at the next start."""
    from ..db import server

    _require_embedded()
    click.echo("MongoDB has stopped." if server.stop() else "MongoDB was not running.")


@db.command()
@json_option
@launchpad_option
def config(as_json: bool) -> None:
    """Print the path of a launchpad file for `lpad -l` and `rlaunch -l`."""
    from ..db.connection import find_address

    open_database()
    file = str(find_address(launchpad_file()).file)
    if as_json:
        print_json({"launchpad": file})
    else:
        click.echo(file)


@db.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@launchpad_option
def backup(file: Path) -> None:
    """Write the whole launchpad and its baselines to FILE. Run directories are not included."""
    from ..db.backup import write_backup

    click.echo(f"Wrote {write_backup(open_database(), file):,} documents to {file}.")


@db.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Discard what the launchpad holds now.")
@launchpad_option
def restore(file: Path, replace: bool) -> None:
    """Fill an empty launchpad from the backup FILE."""
    from ..db.backup import restore_backup

    click.echo(f"Restored {restore_backup(open_database(), file, overwrite=replace):,} documents.")
