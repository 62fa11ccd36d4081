"""Station reports as the truth: one row for each report, in Parquet or CSV."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..errors import ProbworksError
from ..fields.variable import reading
from ..settings import unknown_name
from .field import LATITUDE, LEAD, LONGITUDE, REPORT, START, VALID, Array, Field, listed, plain
from .loader import Layout, Loader
from .stores import matching
from .times import HOUR, duration, instant
from .weights import OCCASION

if TYPE_CHECKING:
    import pandas as pd

    from .interpolation import Step

METAR_NAMES = {
    "seaLevelPress": "mean_sea_level_pressure",
    "temperature": "2m_temperature",
    "dewpoint": "2m_dewpoint_temperature",
    "windSpeed": "10m_wind_speed",
    "windGust": "10m_wind_gust",
    "windDir": "10m_wind_direction",
    "minTemp24Hour": "min_2m_temperature_24hr",
    "maxTemp24Hour": "max_2m_temperature_24hr",
    **{f"precip{hours}Hour": f"total_precipitation_{hours}hr" for hours in (1, 3, 6, 24)},
    "precipRate": "precipitation_rate",
}
_BAD_FLAGS = ["Z", "B", "X", "Q", "k"]
_TICK = np.timedelta64(1, "ns")
_ROW, _STATION = " row", " station"


def _read_csv(path: Path, time_column: str, station_column: str) -> "pd.DataFrame":
    import io

    import pandas as pd

    from ..delimited import read_delimited

    table = read_delimited(path, header={time_column.lower()})
    rows = table.rows()
    header, texts = next(rows, (0, []))[1], (station_column.lower(), time_column.lower())
    overlong = pd.errors.ParserWarning  # a row with more cells than the header
    with reading(path), warnings.catch_warnings(action="error", category=overlong):
        frame = pd.read_csv(
            io.StringIO(table.text.replace("\N{MINUS SIGN}", "-")),
            sep=table.separator, decimal=table.decimal,
            skipinitialspace=True, index_col=False,
            dtype={c: str for c in header if c.lower() in texts},
        )  # fmt: skip
    return frame.rename(columns=str.strip).dropna(how="all")


def _times(path: Path, texts: Array, index: Array) -> Array:
    """The times `texts[index]`, in one of the spellings that people use."""
    try:
        times = [instant(text) for text in texts]
    except ProbworksError:
        from ..timing.dates import read_dates

        rows = np.unique(index, return_index=True)[1] + 1
        dates = read_dates(dict(zip(map(str.strip, texts), rows, strict=True)), f"{path}, report")
        times = [instant(dates[text.strip()].isoformat()) for text in texts]
    return np.array(times, "M8[ns]")[index]


def _parquet(path: Path) -> Any:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise ProbworksError(
            "Reading Parquet needs pyarrow: pip install 'probworks[parquet]'"
        ) from None
    with reading(path):
        return ParquetFile(path)


def _span(path: Path) -> tuple[Any, Any]:
    """The times that a partition such as 2020-01.parquet covers."""
    try:
        first = np.datetime64(path.stem)
        return first.astype("M8[ns]"), (first + 1).astype("M8[ns]")
    except ValueError:
        raise ProbworksError(f"{path} is not named after its month, day or hour.") from None


class Stations(Loader):
    """Reports at the valid time, or within `tolerance` of it: [t - tolerance, t + tolerance).

    `source` is one table, or a folder of partitions named `2020-01.parquet`, by month, day or
    hour. `tolerance` may be a pair, before and after. With `every_report`, each report from the
    first lead to the last is scored at its own lead.
    """

    sparse = True

    def __init__(
        self,
        source: Any,
        *,
        metar: bool = False,
        time_column: str = "time",
        station_column: str = "stationName",
        coordinates: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
        tolerance: Any = None,
        closed_end: bool = False,
        closest_report_only: bool = False,
        every_report: bool = False,
        drop_missing: Literal["variable", "row", "none"] = "variable",
        row_variables: Sequence[str] = (),
        prepare: "Callable[[pd.DataFrame], pd.DataFrame] | None" = None,
        interpolation: Sequence["Step"] = (),
    ) -> None:
        if every_report and (tolerance is not None or closest_report_only):
            raise ProbworksError("every_report leaves no room for tolerance or closest_report_only")
        self.name, self.interpolation, self.all_leads = str(source), interpolation, every_report
        self._files, self._spans = matching(source), None
        if self._files[0].is_dir():
            self._files = sorted(self._files[0].rglob("*.parquet"), key=_span)
            if not self._files:
                raise ProbworksError(f"{source} holds no Parquet file.")
            self._spans = np.array([_span(path) for path in self._files])
        self._window: tuple[Any, Any] = (0 * _TICK, _TICK)
        if tolerance is not None:
            ends = list(tolerance) if np.ndim(tolerance) else [tolerance, tolerance]
            self._window = (-abs(duration(ends[0])), duration(ends[-1]) + closed_end * _TICK)
        if self._window[0] >= self._window[1]:
            raise ProbworksError("the tolerance leaves no time for a report")
        usual = {"lat": LATITUDE, "lon": LONGITUDE, time_column.lower(): VALID}
        usual |= {name.lower(): name for name in (LATITUDE, LONGITUDE, "elevation", station_column)}
        given = (METAR_NAMES if metar else {}) | dict(rename or {})
        self._name: Callable[[str], str] = lambda c: given.get(c) or usual.get(c.strip().lower(), c)
        self._metar, self._closest, self._closed = metar, closest_report_only, closed_end
        self._time, self._station, self._units = time_column, station_column, units or {}
        self._extra, self._prepare = list(coordinates), prepare
        self._drop, self._row_variables = drop_missing, list(row_variables)
        self._lock = threading.Lock()
        self._table = lru_cache(maxsize=3 if len(self._files) < 100 else 64)(self._open)
        self._column = lru_cache(maxsize=8 * self._table.cache_parameters()["maxsize"])(self._read)  # type: ignore[operator]

    @property
    def paths(self) -> Sequence[Path]:
        return self._files

    def _open(self, path: Path) -> tuple[Any, dict[str, str]]:
        """A table that gives columns, and its columns under the names used here."""
        if path.suffix.lower() != ".parquet":
            table = _read_csv(path, self._time, self._station)
        else:
            table = _parquet(path).read().to_pandas() if self._prepare else _parquet(path)
        table = self._prepare(table) if self._prepare else table
        columns = table.schema_arrow.names if hasattr(table, "schema_arrow") else table.columns
        return table, {self._name(column): column for column in columns}

    def _stored(self, path: Path, column: str) -> Array:
        table = self._table(path)[0]
        if not hasattr(table, "schema_arrow"):
            return np.asarray(table[column].to_numpy())
        with reading(path):
            values = table.read([column], use_threads=False).column(0).combine_chunks()
            if "string" not in str(values.type):
                return np.asarray(values.to_numpy(zero_copy_only=False))
            coded = values.cast("string").fill_null("").dictionary_encode()
            return np.asarray(np.array(coded.dictionary.to_pylist(), str)[coded.indices.to_numpy()])

    def _read(self, path: Path, name: str) -> Array:
        """One column, in order of time."""
        columns = self._table(path)[1]
        if name == _ROW:
            return np.argsort(self._column(path, "unsorted"), kind="stable")
        if name == _STATION:
            return self._column(path, self._station)
        wanted = VALID if name == "unsorted" else name
        wanted = next(
            (c for c in (wanted, *columns) if c in columns and c.lower() == wanted.lower()), wanted
        )
        if wanted not in columns:
            asked = self._time if wanted == VALID else wanted
            raise ProbworksError(f"{path}: {unknown_name('column', asked, columns.values())}")
        if name == VALID:
            return np.asarray(self._column(path, "unsorted")[self._column(path, _ROW)])
        values = self._stored(path, columns[wanted])
        if name == "unsorted":
            if values.dtype.kind != "M":
                texts, back = np.unique(values.astype(str), return_inverse=True)
                values = _times(path, texts, back)
            return plain(values)
        if name != self._station and name not in self._extra:
            try:
                values = values.astype(float, copy=False)
            except (ValueError, TypeError) as error:
                raise ProbworksError(f"{path}, column {columns[name]}: {error}") from None
        if self._metar and name == "elevation":
            values = np.where(values < 9999, values, np.nan)
        elif self._metar and name == LONGITUDE:
            values = values % 360
        elif self._metar and (flags := f"{columns[name]}DD") in columns:
            values = np.where(np.isin(plain(self._stored(path, flags)), _BAD_FLAGS), np.nan, values)
        return plain(values[self._column(path, _ROW)])

    @cached_property
    def _columns(self) -> list[str]:
        return list(self._table(self._files[0])[1])

    @property
    def _coordinates(self) -> list[str]:
        usual = [name for name in ("elevation", self._station) if name in self._columns]
        return list(dict.fromkeys([VALID, LATITUDE, LONGITUDE, *usual, *self._extra]))

    @property
    def variables(self) -> Sequence[str]:
        return [name for name in self._columns if name not in self._coordinates]

    def has(self, variable: str) -> bool:
        return variable.lower() in (name.lower() for name in self.variables)

    def layout(self, variable: str) -> Layout:
        return Layout(self._units.get(variable, ""))

    def check(self, variable: str, starts: Array, leads: Array) -> None:
        super().check(variable, starts, leads)
        valid = np.unique(starts[:, None] + leads)
        if self._spans is None:
            times = np.concatenate([self._column(path, VALID) for path in self._files])
            times = times[~np.isnat(times)]
            inside = np.zeros(valid.size, bool)
            if times.size:
                inside = (valid + self._window[1] > times.min()) | self.all_leads
                inside &= (valid + self._window[0] <= times.max()) | self.all_leads
        else:
            file = np.searchsorted(self._spans[:, 0], valid, side="right") - 1
            inside = (file >= 0) & (valid < self._spans[file, 1])
        if not inside.all():
            raise ProbworksError(f"its reports do not reach {listed(valid[~inside])}")

    def _between(self, names: list[str], first: Any, stop: Any) -> dict[str, Array]:
        paths = self._files
        if self._spans is not None:  # a report may be filed under the hour to which it belongs
            near = (self._spans[:, 0] < stop + HOUR) & (self._spans[:, 1] > first - HOUR)
            paths = [paths[n] for n in np.flatnonzero(near)]
        with self._lock:
            cuts = [slice(*np.searchsorted(self._column(p, VALID), [first, stop])) for p in paths]
            used = [(p, c) for p, c in zip(paths, cuts, strict=True) if c.start < c.stop]
            return {
                name: np.concatenate(
                    [self._column(p, name)[c] for p, c in used or [(paths[0], cuts[0])]]
                )
                for name in names
            }

    def _reports(self, variable: str, time: Any, first: Any, stop: Any) -> dict[str, Array]:
        needed = [variable] if self._drop == "variable" else []
        needed = self._row_variables or [variable] if self._drop == "row" else needed
        names = [variable, *self._coordinates]
        rows = self._between([*names, *needed, *[_ROW, _STATION] * self._closest], first, stop)
        keep = np.arange(rows[VALID].size)
        if self._closest:
            order = np.lexsort((rows[_ROW], abs(rows[VALID] - time)))
            keep = np.sort(order[np.unique(rows[_STATION][order], return_index=True)[1]])
        for name in needed:
            keep = keep[~np.isnan(rows[name][keep])]
        if np.isnan(rows[LATITUDE][keep] + rows[LONGITUDE][keep]).any():
            raise ProbworksError(f"a report near {listed(np.array([time]))} has no position")
        return {name: rows[name][keep] for name in names}

    def load(self, variable: str, starts: Array, leads: Array, levels: Array | None) -> Field:
        parts: list[dict[str, Array]] = []
        for start in starts:
            for lead in leads[:1] if self.all_leads else leads:
                time = start + lead
                last = (
                    leads[-1] - lead + self._closed * _TICK if self.all_leads else self._window[1]
                )
                rows = self._reports(variable, time, time + self._window[0], time + last)
                count = rows[VALID].size
                rows[LEAD] = rows[VALID] - start if self.all_leads else np.full(count, lead)
                parts.append(
                    rows | {START: np.full(count, start), OCCASION: np.full(count, len(parts))}
                )
        columns = {k: Field(np.concatenate([p[k] for p in parts]), [REPORT]) for k in parts[0]}
        return Field(columns.pop(variable).values, [REPORT], columns)
