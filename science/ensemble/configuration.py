"""probtest.json: its sections, both generations of its keys, and the names of members."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..delimited import read_text
from ..errors import ProbworksError
from ..jsonfile import parse_object

MAX_BYTES = 16 << 20
MAX_MEMBERS = 1_000_000
_SELF_DESCRIBING = ("GRIB", "Zarr")
"""File types that probtest's configurations lack. Their dimensions are found from the file."""

Configuration = Mapping[str, Any]


def as_list(value: Any) -> list[Any]:
    """Read a JSON list, or comma-separated text without its empty items."""
    if isinstance(value, list | tuple):
        return list(value)
    return [item.strip() for item in str(value).split(",") if item.strip()]


def as_members(value: Any) -> list[int]:
    """Read member ids. Each is a whole number from 1, and one given twice counts once."""
    items = [str(item).strip() for item in as_list(value)]
    if not items or not all(item.isdecimal() and len(item) < 11 and int(item) for item in items):
        raise ProbworksError(
            f"Members are whole numbers from 1, such as 1,3,14, not {value!r:.80}."
        )
    return list(dict.fromkeys(map(int, items)))


def _counted_members(value: Any) -> list[int]:
    """`member_num`: one value is a count, several are ids."""
    members = as_members(value)
    if len(as_list(value)) > 1:
        return members
    if members[0] > MAX_MEMBERS:
        raise ProbworksError(f"{members[0]:,} members are more than the limit, {MAX_MEMBERS:,}.")
    return list(range(1, members[0] + 1))


class Alias(NamedTuple):
    old: str
    current: str
    commands: Sequence[str]
    translate: Callable[[Any], Any] = lambda value: value


_CHECKS = ("check", "check-plot")
_ENSEMBLES = ("tolerance", "select-members")
ALIASES = (
    Alias(
        "member_num",
        "member_ids",
        ("init", "perturb", "run-ensemble", "stats", "tolerance"),
        _counted_members,
    ),
    Alias("member_num", "member_id", ("cdo-table",), lambda value: _counted_members(value)[0]),
    Alias("stats_file_name", "ensemble_files", _ENSEMBLES),
    Alias("tolerance_file_name", "tolerance_files", _ENSEMBLES + _CHECKS),
    Alias("input_file_ref", "reference_files", _CHECKS),
    Alias("input_file_cur", "current_files", _CHECKS),
    Alias("max_member_num", "max_member_count", ("select-members",)),
    Alias("total_member_num", "total_member_count", ("select-members",)),
    Alias("test_tolerance", "enable_check_only", ("select-members",)),
    Alias("timing_regex", "log_file", ("performance",)),
)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in pairs:
        # Keys that nothing reads serve as comments, and may repeat.
        if kept.setdefault(key, value) != value and key[:1].isalpha() and key != "comment":
            raise ValueError(f"the key {key!r} is given twice, with different values")
    return kept


def parse_configuration(text: str, source: str) -> dict[str, Any]:
    wanted = 'sections, such as {"default": {...}}'
    return parse_object(text, source, wanted=wanted, object_pairs_hook=_without_repeats)


def read_configuration(path: Path) -> Configuration:
    return parse_configuration(read_text(path, limit=MAX_BYTES), str(path))


def settings_for(configuration: Configuration, command: str) -> dict[str, Any]:
    """Merge `default` and a section for each hyphen prefix of `command`, under current names."""
    words = command.split("-")
    merged: dict[str, Any] = {}
    for name in ("default", *("-".join(words[: n + 1]) for n in range(len(words)))):
        section = configuration.get(name) or {}
        if not isinstance(section, dict):
            raise ProbworksError(f"The section {name!r} should hold keys with values.")
        level = {key.lower().replace("-", "_"): value for key, value in section.items()} | section
        if level.get("member_id") == "[{member_id}]":  # what probtest's template leaves there
            del level["member_id"]
        for alias in ALIASES:
            given = level.get(alias.old) is not None
            if command in alias.commands and given and alias.current not in level:
                level[alias.current] = alias.translate(level[alias.old])
        merged |= level
    return {key: value for key, value in merged.items() if value is not None}


def file_types(settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Give `file_specification` as {type: specification}; it is stored in a list of one."""
    given = settings.get("file_specification", [])
    parts = given if isinstance(given, list) else [given]
    if not all(isinstance(p, dict) and all(isinstance(s, dict) for s in p.values()) for p in parts):
        raise ProbworksError('file_specification should be [{"TYPE": {"format": ...}, ...}].')
    types = {name: specification for part in parts for name, specification in part.items()}
    return types and types | {name: {} for name in _SELF_DESCRIBING if name not in types}


def member_name(member: int, member_type: str = "") -> str:
    """`7`, or `mixed_7` with a type. Member 0 is the reference, `ref`, which has no type."""
    if member == 0:
        return "ref"
    return f"{member_type}_{member}" if member_type else str(member)


def for_member(template: str, member: int, member_type: str = "") -> str:
    """Fill in `{member_id}`. Other braces are the user's text."""
    return template.replace("{member_id}", member_name(member, member_type))
