"""Checking that the values copied from a reference's script are the ones that stand in it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

_NUMBER = re.compile(r"(?<![\w.])([-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?)")
_BETWEEN = r"""c\(|\(/|[\s,;()\[\]{}"'&]"""
"""The brackets and separators of a list, in any language."""
# A number, with Fortran's kind or C's suffix, that is no key and no part of a formula.
_GOES_ON = r"""[\w+-]|["']?[ \t]*(?:[:=*^]|[-+] |/ ?[\w(])"""
_PLAIN = rf"(?>{_NUMBER.pattern}(?:_\w+|[fFL])?)(?!{_GOES_ON})"
_VALUE = re.compile(rf"(?>(?:{_BETWEEN}|{_PLAIN})*)")  # `*+` errs before Python 3.11.5
_MORE_TEXT = r"""["']\s*,\s*["'][^"'\n]*["'](?!\s*[:=])"""
_ASSIGNED = r"""(?:\[\]|\(:\)|["'\]]*)(?:\s*(?:=(?!=)|:|<-)|[ \t]+(?=[-+.\d]))"""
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


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Give the path of each name, and the value or the flattened list of values under it."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, (*path, str(key)))
    elif isinstance(value, list):
        inner = [leaf for item in value for leaf in _leaves(item, path)]
        if own := [one for at, values in inner if at == path for one in values]:
            yield path, own
        yield from (leaf for leaf in inner if leaf[0] != path)
    else:
        yield path, _numbers(str(value)) if _NUMBER.fullmatch(str(value)) else [value]


def _spelling(value: Any) -> str:
    """Give the pattern of a value that is no number, as scripts write it."""
    if isinstance(value, bool):
        return rf"(?i:\.?{'t(rue)?' if value else 'f(alse)?'}\b\.?)"
    if value is None:
        return r"(?i:nil|null|none)\b"
    text = re.escape(str(value))
    return rf"""(?:(?<=["']){text}(?=["'])|(?<!["']){text}(?![^\s,;)\]}}]))"""


def _stands(values: list[Any], text: str, start: int) -> bool:
    if all(isinstance(value, float) for value in values):
        return values == _numbers(_following(text, start))
    pattern = "".join(f"(?:{_BETWEEN})*?{_spelling(value)}" for value in values)
    return bool(re.compile(f"{pattern}(?!{_MORE_TEXT})").match(text, start))


def _following(text: str, start: int) -> str:
    return found[0] if (found := _VALUE.match(text, start)) else ""


def _uses(name: str, text: str) -> list[int]:
    """Give the places where a value may follow the name."""
    start = rf"(?<!\w){re.escape(name)}{_ASSIGNED}"
    return [use.end() for use in re.finditer(start, text, re.IGNORECASE)]


def _said(text: str, start: int) -> str:
    numbers = _numbers(_following(text, start))
    return _shown(numbers) if numbers else text[start : start + 40].strip().partition("\n")[0]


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
        f"{'.'.join(path)}: {number!r} is not a number of the script"
        for path, values in _leaves(numbers)
        for number in values
        if not isinstance(number, float) or number not in anywhere
    ]
    uses, taken = cache(lambda name: _uses(name, text)), Counter[str]()
    for path, values in _leaves(parameters):
        name = path[-1]
        starts = uses(name)
        left = range(taken[name], len(starts))
        if (at := next((n for n in left if _stands(values, text, starts[n])), None)) is not None:
            taken[name] = at + 1
            continue
        stated = " then ".join(_said(text, start) for start in starts[:8]) or "no such name"
        if any(_stands(values, text, start) for start in starts[: taken[name]]):
            stated += "; values of one name must be listed in that order"
        problems.append(f"{'.'.join(path)} is {_shown(values)}, but the script has {stated}")
    return problems


def _shown(values: list[Any]) -> str:
    return repr(values[0] if len(values) == 1 else values)[:300]
