"""Setting values in Fortran namelists and in the run scripts that hold them, as text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ..errors import ProbworksError

# Groups repeat as `(?>(?:...)*)`, since Python before 3.11.5 matches `(?:...)*+` wrongly.
# What may hide a separator: quoted text, and brackets nested up to three deep.
_ROUND = r"\((?>(?:[^()]++|\((?>(?:[^()]++|\([^()]*+\))*)\))*)\)"
_CURLY = r"\{(?>(?:[^{}]++|\{[^{}]*+\})*)\}"
_OPAQUE = rf"""'[^']*+'?|"[^"]*+"?|`[^`]*+`?|{_ROUND}|{_CURLY}"""
_NAME = r"[A-Za-z_](?>(?:[\w.%-]++|\([^()=]*+\))*)"
_ASSIGNED = re.compile(
    rf"[\s,;]*+(?P<key>(?:(?:export|readonly|local|set)\s++)?(?P<name>{_NAME}))\s*+=(?!=)"
)
_BLANKS = re.compile(r"\s*+")
_COMMENT = re.compile(r"\s*+#")
_GROUP = re.compile(r"\s*+&(?!end\b)\w++", re.IGNORECASE)
_CLOSED = re.compile(r"[\s,]*+(/|&end\b)", re.IGNORECASE)
_LISTED_VALUE = (
    rf"(?>(?:(?![\s,]*+(?:$|[!;]|{{end}})|\s++#|[\s,]++{_NAME}\s*+=)(?:{_OPAQUE}|[\s,]++|.))*)"
)
_VALUE_IN_GROUP = re.compile(_LISTED_VALUE.replace("{end}", r"/\s*+(?:$|[!&])|(?i:&end)"))
_VALUE = re.compile(_LISTED_VALUE.replace("{end}", r"(?<=[\s,])/\s*+(?:$|!)"))
_SHELL_WORD = re.compile(rf"(?>(?:{_OPAQUE}|\\.|(?!,\s*+$)[^\s;&|])*)")


@dataclass(frozen=True)
class Edit:
    key: str
    value: str
    old: str | None = None
    """If given, only an assignment whose present value holds this text is edited."""


@dataclass(frozen=True)
class _Assignment:
    keys: tuple[str, str]
    """With and without a leading `export`."""
    start: int
    end: int
    in_group: bool

    @cached_property
    def folded(self) -> set[str]:
        return set(map(_folded, self.keys))


def _folded(name: str) -> str:
    """Fortran ignores letter case and blanks in names; a shell does not."""
    return name.lower().replace(" ", "")


def _end_of(pattern: re.Pattern[str], line: str, start: int) -> int:
    match = pattern.match(line, start)
    return match.end() if match else start


def _scan(lines: Sequence[str]) -> Iterator[list[_Assignment]]:
    """Find the values that each line assigns, minding whether a namelist group is open."""
    in_group = False
    for line in lines:
        found, opened = [], _GROUP.match(line)
        in_group, at = in_group or bool(opened), opened.end() if opened else 0
        if in_group and not _ASSIGNED.match(line, at) and not _COMMENT.match(line, at):
            at = _end_of(_VALUE_IN_GROUP, line, at)  # the line goes on with an earlier list
        while match := _ASSIGNED.match(line, at):
            start = match.end()
            in_shell = not in_group and start == match.end("key") + 1
            in_shell = in_shell and not line.startswith(" ", start)
            start = _end_of(_BLANKS, line, start)
            pattern = _VALUE_IN_GROUP if in_group else _SHELL_WORD if in_shell else _VALUE
            at = _end_of(pattern, line, start)
            found.append(_Assignment((match["key"], match["name"]), start, at, in_group))
        in_group = in_group and not _CLOSED.match(line, at)
        yield found


@lru_cache(maxsize=1)  # one script is edited for each of many members
def _parsed(text: str) -> tuple[Sequence[str], Sequence[list[_Assignment]]]:
    """Give lines and line ends in turn, and each line's assignments."""
    pieces = re.split(r"(\r?\n)", text)
    return pieces, list(_scan(pieces[::2]))


def _fits(edit: Edit, assignment: _Assignment, line: str) -> bool:
    named = edit.key in assignment.keys or (
        assignment.in_group and _folded(edit.key) in assignment.folded
    )
    return named and (edit.old or "") in line[assignment.start : assignment.end]


def _stands_alone(edit: Edit, assignment: _Assignment, line: str) -> bool:
    left, _, right = line.partition("=")
    rest = line[assignment.end :].lstrip()
    return left.strip() == edit.key and "=" not in right and rest[:1] in ("", "!", "#")


def edit_script(
    text: str, edits: Sequence[Edit], *, rename: tuple[str, str] | None = None, terse: bool = False
) -> str:
    """Apply `edits` to every assignment they fit, and `rename` (old, new) to all other text.

    With `terse`, a line that holds one assignment and at most a comment becomes `key=value`,
    as probtest writes it. An edit that fits nowhere is an error.
    """

    def renamed(part: str) -> str:
        return part.replace(*rename) if rename and rename[0] else part

    original, assignments = _parsed(text)
    pieces = list(original)
    unused = dict.fromkeys(edits)
    names = {_folded(edit.key) for edit in edits}
    for n, found in enumerate(assignments):
        line, done, at = pieces[2 * n], "", 0
        for assignment in found:
            if names.isdisjoint(assignment.folded):
                continue
            if edit := next((edit for edit in edits if _fits(edit, assignment, line)), None):
                unused.pop(edit, None)
                if terse and len(found) == 1 and _stands_alone(edit, assignment, line):
                    done, at = f"{edit.key}={edit.value}", len(line)
                else:
                    done += renamed(line[at : assignment.start]) + edit.value
                    at = assignment.end
        pieces[2 * n] = done + renamed(line[at:])
    if unused:
        wanted = (e.key + (f" (with {e.old!r} in its value)" if e.old else "") for e in unused)
        raise ProbworksError(f"No line assigns a value to {', '.join(wanted)}.")
    return "".join(pieces)


def edit_assignments(text: str, values: Mapping[str, str]) -> str:
    """Give each key its new value wherever it is assigned, and leave all else as it is."""
    return edit_script(text, [Edit(key, value) for key, value in values.items()])
