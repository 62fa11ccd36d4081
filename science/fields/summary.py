"""The stats of a run's output folder, and what they leave out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..ensemble.tables import STATISTICS, Stats, Table, write_table
from ..errors import ProbworksError
from .blocks import in_threads
from .dimensions import find_fields
from .outputs import Given, NoOutputError, Output
from .projections import PROJECTIONS, projections_path
from .reader import field_format, open_fields
from .reduction import Job, plan
from .series import Part, Timeline, join, timeline
from .variable import AUTO, Variable

__all__ = ["Summary", "projections_path", "summarise"]


@dataclass(frozen=True)
class Summary:
    """All but the tables are plain JSON values."""

    stats: Stats
    projections: Stats | None
    variables: list[dict[str, Any]]
    """file_id, variable, units, dtype as stored, scale (one step of packed values, else None),
    and cells: for each step, how many cells of all levels are not missing."""
    times: dict[str, dict[str, Any]]
    """By file ID: the values of its steps (empty if the files state none) and their units."""
    axes: dict[str, dict[str, list[float]]]
    """By file ID and horizontal coordinate: its first, middle and last value."""
    skipped: list[dict[str, str]]
    """file_id, variable, reason. The variable is empty for a pattern that matched nothing."""

    def write(self, path: Path) -> None:
        """Write the stats and, beside them, the projections. Those of earlier stats are removed."""
        projections_path(path).unlink(missing_ok=True)
        write_table(path, self.stats)
        if self.projections:
            write_table(projections_path(path), self.projections)


def matching_files(folder: Path, outputs: Iterable[Given]) -> dict[Output, list[Path]]:
    """List each pattern's files. Only an optional one may have none, and not all of them."""
    matches = {output: output.files(folder) for output in map(Output.of, outputs)}
    required = [output for output, files in matches.items() if not files and not output.optional]
    if required or not any(matches.values()):
        patterns = " or ".join(repr(output.pattern) for output in required or matches)
        absent = "" if folder.is_dir() else ": there is no such folder"
        raise NoOutputError(f"No file in {folder} matches {patterns or 'a pattern'}{absent}.")
    by_id = {output.file_id: output for output in matches}
    for output in matches:
        if vars(by_id[output.file_id]) != vars(output):
            raise ProbworksError(f"The pattern {output.pattern!r} is given twice, differently.")
    return {output: matches[output] for output in by_id.values()}


def is_text(path: Path, output: Output) -> bool:
    if output.format.lower() != AUTO:
        return output.format.lower() == "csv"
    tabular = output.parser_args or path.suffix.lower() in (".csv", ".tsv", ".txt", ".dat")
    return bool(tabular) and field_format(path) is None


def no_field(path: Path, output: Output, reasons: dict[str, str]) -> ProbworksError:
    told = sorted(reasons.items(), key=lambda item: item[1] == "a coordinate")[:4]
    why = "; ".join(f"{name}: {reason}" for name, reason in told) or "it has no variables"
    return ProbworksError(f"{path} holds no variable to compare as {output.file_id} ({why}).")


def _landmarks(axis: Variable) -> list[float]:
    places = (0, axis.shape[0] // 2, axis.shape[0] - 1)
    return [axis.decoded((slice(n, n + 1),)).item() for n in places]


class _Reading:
    """Goes through the files of one pattern, opening each as the threads come to need it."""

    def __init__(self, output: Output, projections: bool, stack: ExitStack) -> None:
        self.output, self.projections, self.stack = output, projections, stack
        self.parts: list[Part] = []
        self.reasons: dict[str, str] = {}
        self.axes: dict[str, list[float]] = {}

    def jobs(self, path: Path) -> Iterator[Job | ExitStack]:
        """Give a file's jobs and, last, what closes it."""
        output = self.output
        if is_text(path, output):
            from .text import read_parts

            parts, reasons = read_parts(path, output, projections=self.projections)
        else:
            opened = self.stack.enter_context(ExitStack())
            fields, reasons = find_fields(opened.enter_context(open_fields(path)), output)
            parts, named_key = [], output.fill_value_key != AUTO
            for field in fields:
                self.axes |= {a.name: _landmarks(a) for a in field.axes if a.name not in self.axes}
                values, jobs = plan(field, projections=self.projections, as_probtest=named_key)
                parts.append(Part.of(field, values))
                yield from jobs
            yield opened
        if not parts and not (output.variables or output.exclude):
            raise no_field(path, output, reasons)
        self.parts += parts
        self.reasons |= reasons

    def timeline(self, folder: Path) -> Timeline:
        for entry in self.output.variables or ():
            only = replace(self.output, variables=[entry])
            if all(only.leaves_out(part.name) for part in self.parts):
                why = self.reasons.get(entry, "no such variable")
                where = folder / self.output.pattern
                raise ProbworksError(f"{where}: {entry} cannot be compared: {why}.")
        if not self.parts:
            raise no_field(folder / self.output.pattern, self.output, self.reasons)
        return timeline(self.parts, self.output, folder)


def _run(job: Job | ExitStack) -> ExitStack | None:
    return job.run() if isinstance(job, Job) else job  # type: ignore[func-returns-value]


def _weight(job: Job | ExitStack) -> int:
    return job.weight if isinstance(job, Job) else 0


def summarise(folder: Path, outputs: Sequence[Given], *, projections: bool = False) -> Summary:
    """Reduce every field that the patterns match below `folder`, reading each byte once."""
    matches = matching_files(folder, outputs)
    with ExitStack() as stack:
        readings = [_Reading(output, projections, stack) for output in matches if matches[output]]
        jobs = (job for r in readings for path in matches[r.output] for job in r.jobs(path))
        with closing(in_threads(_run, jobs, weight=_weight)) as finished:
            for opened in filter(None, finished):
                opened.close()
    lines = {reading.output.file_id: reading.timeline(folder) for reading in readings}
    rows, values = join(list(lines.items()))
    parts = {(r.output.file_id, part.name): part for r in readings for part in r.parts}
    variables, first = [], 0
    for key, levels in groupby(rows, key=lambda row: row[:2]):
        last = first + len(list(levels))
        cells = np.nansum(values[first:last, :, 3], axis=0).astype(int).tolist()
        stored = {"units": parts[key].units, "dtype": parts[key].dtype, "scale": parts[key].scale}
        variables.append({"file_id": key[0], "variable": key[1], **stored, "cells": cells})
        first = last
    skipped = [(r.output.file_id, *reason) for r in readings for reason in r.reasons.items()]
    skipped += [
        (output.file_id, "", "no file matches") for output in matches if not matches[output]
    ]
    return Summary(
        Table(rows, STATISTICS, values[..., :3]),
        Table(rows, PROJECTIONS, values[..., 4:]) if projections else None,
        variables,
        {file_id: {"values": line.times, "units": line.units} for file_id, line in lines.items()},
        {reading.output.file_id: reading.axes for reading in readings},
        [dict(zip(("file_id", "variable", "reason"), entry, strict=True)) for entry in skipped],
    )
