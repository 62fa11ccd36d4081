"""Comparing two tables, row by row, joined on their keys."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..cores import usable_cores
from ..ensemble.coverage import counted
from ..errors import ProbworksError
from .differences import (
    STEP_NAMES,
    Array,
    Cell,
    Column,
    Comparison,
    Place,
    Steps,
    cell_errors,
    label,
    one_sided,
    pair_names,
    place_text,
    require_names,
)
from .tables import Table, Words, read_table
from .thumbnails import thumbnail
from .words import canonical

_POSITION = "row number"
_SIDES = ("the reference", "the current file")


@dataclass(frozen=True)
class _Pair:
    """One column of both tables. Text is coded alike on both sides."""

    sides: tuple[Array, Array]
    words: Sequence[str] | None = None

    def value(self, side: int, row: int) -> Any:
        value = self.sides[side][row].item()
        return value if self.words is None else self.words[value]


def _pair(name: str, reference: Array | Words, current: Array | Words) -> _Pair:
    texts = [column for column in (reference, current) if isinstance(column, Words)]
    if not isinstance(reference, Words) and not isinstance(current, Words):
        return _Pair((reference, current))
    if len(texts) == 1 and len(reference) and len(current):
        side = _SIDES[isinstance(current, Words)]
        raise ProbworksError(f"{name} is text in {side} but numbers in the other: {texts[0].why}.")
    sides = [
        c if isinstance(c, Words) else Words([], np.zeros(0, int)) for c in (reference, current)
    ]
    spelt = [canonical(side.words) for side in sides]
    codes = {word: code for code, word in enumerate(sorted({*spelt[0], *spelt[1]}))}
    first, second = (
        np.array([codes[word] for word in words], np.int64)[side.codes]
        for words, side in zip(spelt, sides, strict=True)
    )
    return _Pair((first, second), list(codes))


def _as_key(pair: _Pair) -> _Pair:
    """Where one side keeps a key in float32, 0.1 must find its 0.1 on the other."""
    if {side.dtype.name for side in pair.sides} != {"float32", "float64"}:
        return pair
    return _Pair((pair.sides[0].astype(np.float32), pair.sides[1].astype(np.float32)))


def _ranks(values: Array) -> tuple[Array, int]:
    """Number values in their order, and give a bound on those numbers near their count."""
    low, high = (values.min().item(), values.max().item()) if len(values) else (0, 0)
    if high - low <= 4 * len(values) and low > -(2**62) and high < 2**62:
        whole = values.astype(np.int64, copy=False)
        if values.dtype.kind != "f" or np.array_equal(whole, values):
            return whole - int(low), int(high - low) + 1
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks, len(distinct)


def _identify(keys: Sequence[Array]) -> tuple[Array, int]:
    """Give rows with equal keys one number."""
    codes, bound = _ranks(keys[0])
    for key in keys[1:]:
        ranks, count = _ranks(key)
        if bound * count >= 2**62:
            codes, bound = _ranks(codes)
        codes, bound = codes * count + ranks, bound * count
    return (codes, bound) if bound <= 4 * len(codes) else _ranks(codes)


def _guess_keys(pairs: dict[str, _Pair]) -> list[str]:
    """Take the fewest leading columns of text or whole numbers that tell the rows apart."""
    keys: list[str] = []
    for name, pair in list(pairs.items())[:-1][:8]:
        if not np.array_equal(pair.sides[0], np.round(pair.sides[0])):
            break
        keys.append(name)
        if np.bincount(_identify([pairs[key].sides[0] for key in keys])[0]).max(initial=0) <= 1:
            return keys
    return []


class _Join:
    """The rows that both tables have, and what is wrong with the others."""

    def __init__(self, keys: dict[str, _Pair]) -> None:
        self.keys, self.problems = keys, list[str]()
        codes, bound = _identify([np.concatenate(key.sides) for key in keys.values()])
        sides = np.split(codes, [len(next(iter(keys.values())).sides[0])])
        rows = np.full((2, bound), -1, np.int32 if len(codes) < 2**31 else np.int64)
        for side, own in enumerate(sides):
            numbers = np.arange(len(own), dtype=rows.dtype)
            rows[side][own] = numbers
            if np.count_nonzero(rows[side] >= 0) < len(own):
                self._blame(side, rows[side][own] != numbers, "with a duplicate key in")
            for name, key in keys.items():
                self._blame(side, np.isnan(key.sides[side]), f"with no {name} in")
        twins = rows[1][sides[0]]
        self._blame(0, twins < 0, "whose key is only in")
        self._blame(1, (rows[0] < 0)[sides[1]], "whose key is only in")
        self.rows = (np.flatnonzero(twins >= 0), twins[twins >= 0].astype(np.intp))
        self.in_order = not self.problems and np.array_equal(*self.rows)

    def _blame(self, side: int, rows: Array, what: str) -> None:
        if count := np.count_nonzero(rows):
            example = place_text(self._place(side, int(rows.argmax())))
            self.problems.append(
                f"{counted(int(count), 'row')} {what} {_SIDES[side]}, such as {example}"
            )

    def _place(self, side: int, row: int) -> Place:
        return {name: label(key.value(side, row)) for name, key in self.keys.items()}

    def values(self, pair: _Pair, side: int) -> Array:
        whole = self.in_order or (side == 0 and not self.problems)
        return pair.sides[side] if whole else pair.sides[side][self.rows[side]]

    def cell(self, pair: _Pair, at: Any) -> Cell:
        first, second = (int(rows[at]) for rows in self.rows)
        return Cell(self._place(0, first), pair.value(0, first), pair.value(1, second))


class _Stepping:
    """Sums errors over the rows of each step."""

    def __init__(self, join: _Join, name: str) -> None:
        self.name, count = name, len(join.rows[0])
        values = join.values(join.keys[name], 0) if name else np.zeros(count, np.int64)
        self.order = None if (values[1:] >= values[:-1]).all() else _sorting(values)
        values = values if self.order is None else values[self.order]
        self.starts = np.flatnonzero(np.r_[count > 0, values[1:] != values[:-1]])
        self.sizes = np.diff(self.starts, append=count)
        words = join.keys[name].words if name else None
        self.labels = [words[v] if words else label(v) for v in values[self.starts].tolist()]

    def reduce(self, errors: Array, absent: Array | None) -> Steps:
        def by_step(how: np.ufunc, values: Array) -> Array:
            return how.reduceat(values, self.starts) if len(values) else values

        order = slice(None) if self.order is None else self.order
        errors = errors[order]
        cells = self.sizes - (0 if absent is None else by_step(np.add, absent[order].astype(int)))
        return Steps(
            self.name, self.labels, cells, by_step(np.maximum, errors), by_step(np.add, errors)
        )


def _sorting(values: Array) -> Array:
    ranks, bound = _ranks(values)
    return np.argsort(ranks.astype(np.min_scalar_type(bound)), kind="stable")  # a radix sort


def _measure(name: str, pair: _Pair, join: _Join, stepping: _Stepping) -> tuple[Column, str]:
    errors, absent, lopsided = cell_errors(join.values(pair, 0), join.values(pair, 1))
    if pair.words is not None:
        np.minimum(errors, 1, out=errors)
    steps = stepping.reduce(errors, absent)
    worst = join.cell(pair, errors.argmax()) if steps.largest.any() else None
    count = 0 if lopsided is None else int(lopsided.sum())
    both = len(errors) - int(steps.cells.sum()) - count
    problem = ""
    if lopsided is not None and count:
        problem = one_sided(name, count, join.cell(pair, lopsided.argmax()))
    return Column(name, steps, worst, both, exact=pair.words is not None), problem


def _thumbnail(column: Column, pair: _Pair, join: _Join, step: str) -> dict[str, Any]:
    axes, rows, at = [name for name in join.keys if name != step], np.arange(len(join.rows[0])), {}
    chosen = column.worst.at if column.worst else join.cell(pair, -1).at
    for name in [*axes[:-2], *([step] if step and axes else [])]:
        key, at[name] = join.keys[name], chosen[name]
        wanted = at[name] if key.words is None else key.words.index(at[name])
        rows = rows[join.values(key, 0)[rows] == wanted]
    places = {name: join.values(join.keys[name], 0)[rows] for name in axes[-2:] or [step]}
    return thumbnail(column.name, at, places, *(join.values(pair, side)[rows] for side in (0, 1)))


def compare_tables(
    reference: Path, current: Path, *, keys: Sequence[str], step: str | None, ignore: Sequence[str]
) -> Comparison:
    """Join on `keys`; without them on the leading columns, or failing that by row number."""
    result = Comparison()
    with ThreadPoolExecutor(usable_cores()) as pool:
        tables: list[Table] = list(pool.map(read_table, (reference, current), (keys, keys)))
        sizes = [max(map(len, table.values()), default=0) for table in tables]
        if not sizes[0]:
            raise ProbworksError(f"{reference} has no rows to compare with.")
        result.rows = sizes[0]
        keys = require_names(f"key column in {reference} named", dict.fromkeys(keys), tables[0])
        names = pair_names(result, tables[0], tables[1], ignore)
        if not names or not set(keys) <= set(names):
            if not result.problems:
                raise ProbworksError("Ignoring these columns leaves no key, or nothing to compare.")
            return result
        pairs = {n: _pair(n, tables[0][n], tables[1][twin]) for n, twin in names.items()}
        positions = {_POSITION: _Pair((np.arange(sizes[0]) + 1, np.arange(sizes[1]) + 1))}
        chosen = {key: _as_key(pairs.pop(key)) for key in keys or _guess_keys(pairs)}
        join = _Join(chosen or positions)
        result.keys, result.problems = list(join.keys), result.problems + join.problems
        if step:
            (step,) = require_names("key to take as the step", [step], join.keys)
        timely = (key for key in join.keys if key.lower() in STEP_NAMES)
        stepping = _Stepping(join, step or next(timely, result.keys[0] * (len(join.keys) > 2)))
        measured = list(pool.map(lambda name: _measure(name, pairs[name], join, stepping), pairs))
    result.columns = [column for column, _ in measured]
    result.problems += [problem for _, problem in measured if problem]
    result.draw = lambda column: _thumbnail(column, pairs[column.name], join, stepping.name)
    return result
