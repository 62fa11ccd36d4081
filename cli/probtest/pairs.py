"""The lists of files that tolerance, check and their kin pair up, and the flags that name them."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from .command import AMOUNT, STRINGS

_Command = Callable[..., None]


def _files_option(flag: str, text: str) -> Callable[[_Command], _Command]:
    return click.option(flag, type=STRINGS, required=True, help=text)


def _read_rules(ctx: click.Context, param: click.Parameter, given: Any) -> dict[str, list[float]]:
    try:
        rules = json.loads(given) if isinstance(given, str) else given
        if all(isinstance(values, list) for values in rules.values()):
            return {name: [float(value) for value in values] for name, values in rules.items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    raise click.BadParameter(f'expected JSON such as {{"state": [1, 5]}}, not {given!s:.80}.')


reference_files_option = _files_option("--reference-files", "Stats or feedback files to trust.")
current_files_option = _files_option("--current-files", "The files under test, in the same order.")
tolerance_files_option = _files_option("--tolerance-files", "Tolerance files, in the same order.")
ensemble_files_option = _files_option("--ensemble-files", "The members' files, with {member_id}.")
factor_option = click.option(
    "--factor", type=AMOUNT, default=5.0, help="Multiplies the tolerances.  [default: 5]"
)
short_run_option = click.option(
    "--allow-short-run", is_flag=True, help="Check a run that stops early on the steps it has."
)
fof_types_option = click.option(
    "--fof-types", type=STRINGS, default="", help="Values for {fof_type}, such as AIREP,TEMP."
)
rules_option = click.option(
    "--rules",
    type=click.UNPROCESSED,
    default="{}",
    callback=_read_rules,
    help='Values of feedback variables that count as equal: {"state": [1, 5]}.',
)


def paired(fof_types: Sequence[str] = (), **lists: Sequence[str]) -> list[tuple[str, ...]]:
    """Pair lists item by item; a pair that names `{fof_type}` repeats for each type."""
    if len({len(names) for names in lists.values()}) > 1:
        counts = (f"--{flag.replace('_', '-')} has {len(names)}" for flag, names in lists.items())
        raise click.UsageError(f"Files are paired item by item, but {', '.join(counts)}.")
    pairs = []
    for names in zip(*lists.values(), strict=True):
        typed = any("{fof_type}" in name for name in names)
        if typed and not fof_types:
            raise click.UsageError("A file name holds {fof_type}, but --fof-types is empty.")
        for fof_type in fof_types if typed else [""]:
            pairs.append(tuple(name.replace("{fof_type}", fof_type) for name in names))
    return pairs


def only_pair(**lists: Sequence[str]) -> tuple[str, ...]:
    pairs = paired((), **lists)
    if len(pairs) != 1:
        raise click.UsageError(f"This command takes one file for each flag, not {len(pairs)}.")
    return pairs[0]


def is_feedback(path: Path) -> bool:
    """Tell a feedback file from a stats file by its content: only one of them is NetCDF."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
