"""Where and when the cubes lie, and which of their tokens are hidden."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..errors import ProbworksError
from .archive import Archive
from .design import Design
from .options import TokenField
from .pieces import Indices
from .stitching import apart

# Each use of the seed has a stream of its own, so that batching changes no draw.
PLACES, MASKS, MODEL = range(3)


@dataclass(frozen=True)
class Place:
    """One sample's cube, as indices into the archive."""

    sample: int
    steps: Indices
    rows: Indices
    columns: Indices


def row_starts(rows: int, height: int, overlap: int) -> list[int]:
    """Give the first row of each row of tiles, the last of which ends on the last row.

    These are AtmoRep's, and one more where its rows leave a gap.
    """
    stride, last = height - overlap, rows - height
    starts = list(range(0, last - 1, stride))
    if (starts[-1] + height if starts else 0) < last:
        starts.append(len(starts) * stride)
    return [*starts, last]


def column_starts(columns: int, width: int, overlap: int) -> list[int]:
    """Give the first column of each of AtmoRep's tiles around the globe."""
    stride = width - overlap
    count = math.ceil((columns + overlap / 2) / stride)
    return [index * stride - overlap // 2 for index in range(count)]


def places(design: Design, archive: Archive, share: range) -> tuple[int, Iterator[Place]]:
    """Count and give the cubes of a `share` of the dates or samples; refuse data that lacks any."""
    _, height, width = design.cube
    rows, columns = len(archive.lat), len(archive.lon)
    if height > rows or width > columns:
        raise ProbworksError(
            f"A cube spans {height} x {width} points, but {archive.name} has {rows} x {columns}."
        )
    ends, corners = _tiled(design, archive) if design.tiled else _sampled(design, archive)

    def cubes() -> Iterator[Place]:
        for unit in share:
            steps = np.searchsorted(archive.times, ends[unit] + _offsets(design, archive))
            mine = corners if design.tiled else [corners[unit]]
            for sample, (row, column) in enumerate(mine, unit * len(mine)):
                across = np.arange(column, column + width) % columns
                yield Place(sample, steps, np.arange(row, row + height), across)

    return len(share) * (len(corners) if design.tiled else 1), cubes()


Layout = tuple[NDArray[np.datetime64], list[tuple[int, int]]]


def _offsets(design: Design, archive: Archive) -> NDArray[np.timedelta64]:
    """The times of a cube's steps, counted from its last."""
    return np.arange(1 - design.cube[0], 1) * design.options.time_sampling * archive.step


def _tiled(design: Design, archive: Archive) -> Layout:
    ends = np.array(design.dates, "datetime64[s]")
    needed = ends[:, None] + _offsets(design, archive)
    for date, step in np.argwhere(~np.isin(needed, archive.times))[:1]:
        raise ProbworksError(
            f"The cube that ends at {ends[date]} needs {needed[date, step]}, which "
            f"{archive.name} lacks; it spans {archive.span}."
        )
    _, height, width = design.cube
    down, across = np.multiply(design.options.token_overlap, design.fields[0].token_size[1:])
    eastwards = column_starts if archive.wraps else row_starts
    return ends, [
        (row, column)
        for row in row_starts(len(archive.lat), height, down)
        for column in eastwards(len(archive.lon), width, across)
    ]


def _complete(design: Design, archive: Archive, years: Sequence[int] | None) -> Indices:
    """Find the steps at which a cube can end, with all of its steps in the archive and `years`."""
    times = archive.times
    if years:
        year = times.astype("datetime64[Y]").astype(int) + 1970
        for absent in sorted(set(years) - set(year.tolist()))[:1]:
            raise ProbworksError(
                f"{archive.name} has no times in {absent}; it spans {archive.span}. Set years_test."
            )
        times = times[np.isin(year, years)]
    ends = times
    for offset in _offsets(design, archive):
        ends = ends[times[np.searchsorted(times, ends + offset)] == ends + offset]
    return np.searchsorted(archive.times, ends)


def _sampled(design: Design, archive: Archive) -> Layout:
    options, (steps, height, width) = design.options, design.cube
    rng = np.random.default_rng([options.rng_seed, PLACES])
    possible = archive.times[_complete(design, archive, options.years_val)]

    hint = " Set years_test and months." if design.mode == "fixed_location" else ""

    def draw(among: NDArray[np.datetime64], count: int, when: str) -> NDArray[np.datetime64]:
        if not among.size:
            raise ProbworksError(
                f"{archive.name} has no {steps} steps in a row that end in {when}; "
                f"it spans {archive.span}.{hint}"
            )
        # In order of time, so that no forecast's future has been shown by an earlier sample.
        return np.sort(np.resize(rng.permutation(among), count))

    if design.mode == "fixed_location":
        month = possible.astype("datetime64[M]")
        wanted = [f"{year:04}-{number:02}" for year, number in design.months]
        count = options.num_t_samples_per_month
        ends = [draw(possible[month == np.datetime64(name)], count, name) for name in wanted]
        return np.concatenate(ends), [_centred(design, archive)] * design.size
    rows = rng.integers(len(archive.lat) - height + 1, size=design.size)
    columns = rng.integers(len(archive.lon) - (0 if archive.wraps else width - 1), size=design.size)
    corners = list(zip(rows.tolist(), columns.tolist(), strict=True))
    return draw(possible, design.size, "the years asked for"), corners


def _centred(design: Design, archive: Archive) -> tuple[int, int]:
    """Give the corner of the cube around the grid point nearest to `pos`."""
    (lat, lon), (_, height, width) = design.options.pos, design.cube
    north_south, east_west = abs(archive.lat - lat), apart(archive.lon, lon)
    row, column = int(north_south.argmin()) - height // 2, int(east_west.argmin()) - width // 2
    near = north_south.min() <= np.ptp(north_south) and east_west.min() <= np.ptp(east_west)
    fits = archive.wraps or 0 <= column <= len(archive.lon) - width
    if not (near and fits and 0 <= row <= len(archive.lat) - height):
        raise ProbworksError(
            f"A cube of {height} x {width} points around pos [{lat:g}, {lon:g}] does not fit in "
            f"{archive.name}: latitudes {archive.lat[0]:g} to {archive.lat[-1]:g}, longitudes "
            f"{archive.lon[0]:g} to {archive.lon[-1]:g}."
        )
    return row, column


def batches(design: Design, cubes: Iterator[Place]) -> Iterator[list[Place]]:
    """Group the cubes in order. A batch ends early where one cube would show what another hides."""
    batch: list[Place] = []
    for place in cubes:
        full = len(batch) == design.options.batch_size_validation
        if full or any(_reveals(design, place, other) for other in batch):
            yield batch
            batch = []
        batch.append(place)
    yield batch


def _reveals(design: Design, one: Place, other: Place) -> bool:
    if design.strategy != "BERT" and one.steps[-1] == other.steps[-1]:
        return False
    pairs = (one.steps, other.steps), (one.rows, other.rows), (one.columns, other.columns)
    return design.tiled or all(np.isin(*pair).any() for pair in pairs)


def hidden_tokens(design: Design, field: TokenField, sample: int) -> NDArray[np.bool_]:
    """Say which tokens are hidden: (level, time, latitude, longitude)."""
    hidden = np.zeros((len(field.levels), *field.tokens), bool)
    if field.rate and design.strategy == "BERT":
        position = design.fields.index(field)
        for level, tokens in zip(field.levels, hidden, strict=True):
            rng = np.random.default_rng([design.options.rng_seed, MASKS, sample, position, level])
            count = math.ceil((1 - rng.random()) * field.rate * tokens.size)
            tokens.flat[rng.choice(tokens.size, count, replace=False)] = True
    elif field.rate:
        hidden[:, design.hidden_times(field)] = True
    return hidden
