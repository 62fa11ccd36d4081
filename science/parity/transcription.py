"""Checking that the numbers copied from a reference's script are the ones that stand in it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_NUMBER = re.compile(r"(?<![\w.])([-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?)")
# Numbers, with Fortran's kinds, amid the brackets and separators of a list in any language.
_VALUE = re.compile(rf"""(?:c\(|\(/|{_NUMBER.pattern}(?:_\w+)?|[\s,;()\[\]{{}}"'&])*""")
_COMMENTS = {
    r"--\[\[[\s\S]*?(?:\]\]|\Z)|--.*": (".lua",),
    r"/\*[\s\S]*?(?:\*/|\Z)|//.*": (".c", ".cc", ".cpp", ".h", ".java", ".js"),
    r"!.*": (".f", ".f90", ".f03", ".nml"),
    r"%.*": (".m",),
}
_QUOTED = r"""("[^"\n]*"|'[^'\n]*')"""


def _without_comments(text: str, suffix: str) -> str:
    found = (marks for marks, suffixes in _COMMENTS.items() if suffix.lower() in suffixes)
    return re.sub(f"{_QUOTED}|{next(found, '#.*|!(?!=).*')}", lambda m: m[1] or " ", text)


def _numbers(text: str) -> list[float]:
    return [float(number.lower().replace("d", "e")) for number in _NUMBER.findall(text)]


def _leaves(
    value: Any, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], list[float]]]:
    """Give the path of each name, and the number or the flattened list of numbers under it."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, (*path, str(key)))
    elif isinstance(value, list):
        inner = [leaf for item in value for leaf in _leaves(item, path)]
        if own := [number for at, numbers in inner if at == path for number in numbers]:
            yield path, own
        yield from (leaf for leaf in inner if leaf[0] != path)
    elif _NUMBER.fullmatch(str(value)):
        yield path, _numbers(str(value))


def _assigned(name: str, text: str) -> list[list[float]]:
    """Give the numbers that follow each use of a name."""
    start = rf"(?<!\w){re.escape(name)}[\"'\]]*(?:\s*(?:=|:|<-)|[ \t]+(?=[-+.\d]))"
    values = (_VALUE.match(text, use.end()) for use in re.finditer(start, text, re.IGNORECASE))
    return [numbers for value in values if value and (numbers := _numbers(value[0]))]


def transcription_problems(
    text: str, suffix: str, parameters: Mapping[str, Any], numbers: Mapping[str, Any]
) -> list[str]:
    """Look up `parameters` after their names, and `numbers` anywhere, outside comments.

    Equal names must come in the script's order, so that a coefficient swapped between two
    classes is found too.
    """
    text = _without_comments(text, suffix)
    anywhere = set(_numbers(text))
    problems = [
        f"{'.'.join(path)}: {number!r} is nowhere in the script"
        for path, values in _leaves(numbers)
        for number in values
        if number not in anywhere
    ]
    uses: dict[str, list[list[float]]] = {}
    taken: dict[str, int] = {}
    for path, values in _leaves(parameters):
        name = path[-1]
        if name not in uses:
            uses[name] = _assigned(name, text)
        left = uses[name][taken.get(name, 0) :]
        if values in left:
            taken[name] = taken.get(name, 0) + left.index(values) + 1
            continue
        stated = " then ".join(map(_shown, uses[name][:8])) or "no number after that name"
        problems.append(f"{'.'.join(path)} is {_shown(values)}, but the script has {stated}")
    return problems


def _shown(values: list[float]) -> str:
    return repr(values[0] if len(values) == 1 else values)[:300]
