"""Start and lead times as people write them, and the calendar units of arrays of them."""

import re
import warnings
from typing import Any

import numpy as np

from ..errors import ProbworksError
from ..settings import unknown_name
from .field import Array

MAX_TIMES = 1_000_000
HOUR = np.timedelta64(3600 * 10**9, "ns")

SECONDS = {
    **dict.fromkeys(("ns", "nanosecond"), 1e-9),
    **dict.fromkeys(("us", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86400.0),
    "week": 7 * 86400.0,
}


def seconds_in(unit: str) -> float | None:
    unit = unit.strip().lower()
    return SECONDS.get(unit) or SECONDS.get(unit.removesuffix("s"))


def duration(given: Any) -> np.timedelta64:
    """Hours, or text with a unit such as `30min` or `5d`."""
    if isinstance(given, np.timedelta64) or hasattr(given, "total_seconds"):
        return np.timedelta64(given).astype("m8[ns]")  # type: ignore[no-any-return]
    match = re.fullmatch(r"\s*([-+]?\d+\.?\d*)\s*([a-zA-Z]*)\s*", str(given)[:40], re.ASCII)
    unit = seconds_in(match[2] or "h") if match else None
    if not match or not unit or abs(seconds := float(match[1]) * unit) > 3e9:
        raise ProbworksError(f"{given!r:.60} is no duration; write hours, or 30min, 6h or 5d")
    return np.timedelta64(round(seconds * 1e6) * 1000, "ns")


def instant(given: Any) -> np.datetime64:
    """An ISO 8601 date and time, in UTC unless it names an offset. YYYYMMDDHH is taken too."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(\d\d)?$", r"\1-\2-\3T\4", str(given).strip())
    try:
        with warnings.catch_warnings(action="ignore"):  # that an offset is turned into UTC
            time: Any = np.datetime64(text.upper().removesuffix("T"), "us")
    except (ValueError, OverflowError):
        time = np.datetime64("NaT")
    if not (text[:4].isdigit() and np.datetime64("1700") < time < np.datetime64("2250")):
        raise ProbworksError(
            f"{given!r:.60} is no time between 1700 and 2250; write it like 2020-01-31T12:00"
        )
    return time.astype("M8[ns]")  # type: ignore[no-any-return]


def series(given: Any, parse: Any) -> Array:
    """Distinct, rising times from one, a list, or `start`, `stop` (excluded) and `step`."""
    if isinstance(given, dict):
        if set(given) != {"start", "stop", "step"}:
            raise ProbworksError("a range of times has the keys start, stop and step")
        start, stop, step = parse(given["start"]), parse(given["stop"]), duration(given["step"])
        if step <= 0 * HOUR or (stop - start) / step > MAX_TIMES:
            raise ProbworksError(f"the step must be above 0 and give at most {MAX_TIMES:,} times")
        times = np.arange(start, stop, step)
    elif getattr(given, "dtype", np.dtype(int)).kind in "mM":
        times = np.atleast_1d(given).astype(f"{given.dtype.kind}8[ns]")
    else:
        times = np.array([parse(item) for item in np.atleast_1d(np.array(given, object))])
    if not times.size:
        raise ProbworksError("no time is selected; `stop` is excluded and must follow `start`")
    return np.unique(times)


def in_unit(times: Array, unit: str) -> Array:
    """The hour, month, ... of times; or the whole units in durations or in numbers of seconds."""
    if times.dtype.kind != "M":
        length = 365 * 86400 if unit == "year" else seconds_in(unit)
        if not length:
            raise ProbworksError(unknown_name("unit of a duration", unit, SECONDS))
        seconds = times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times
        return np.asarray(seconds // length, int)

    def since(small: str, large: str) -> Array:
        return np.asarray(times.astype(f"M8[{small}]") - times.astype(f"M8[{large}]")).astype(int)

    units = {
        "year": lambda: times.astype("M8[Y]").astype(int) + 1970,
        "season": lambda: np.array(["DJF", "MAM", "JJA", "SON"])[(since("M", "Y") + 1) // 3 % 4],
        "quarter": lambda: since("M", "Y") // 3 + 1,
        "month": lambda: since("M", "Y") + 1,
        "date": lambda: times.astype("M8[D]").astype("M8[ns]"),
        "dayofyear": lambda: since("D", "Y") + 1,
        "dayofweek": lambda: (times.astype("M8[D]").astype(int) + 3) % 7,
        "day": lambda: since("D", "M") + 1,
        "hour": lambda: since("h", "D"),
        "minute": lambda: since("m", "h"),
        "second": lambda: since("s", "m"),
    }
    if unit not in units:
        raise ProbworksError(unknown_name("unit of time", unit, units))
    return np.asarray(units[unit]())  # type: ignore[no-untyped-call]
