"""Dates as people write them, without guessing between day and month."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from ..errors import ProbworksError

_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d{2,4}\b")
_UNIX = re.compile(r"\d{9,10}(\.\d+)?")


def as_stored(time: datetime) -> datetime:
    """Give UTC without a zone, to the millisecond that MongoDB keeps."""
    time = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return time - timedelta(microseconds=time.microsecond % 1000) if time.microsecond else time


def _day_first(texts: Iterable[str]) -> bool | None:
    """Learn the order of day and month from a date that allows only one."""
    for text in texts:
        if match := _DAY_AND_MONTH.match(text):
            if int(match[1]) > 12 or match[2] == ".":
                return True
            if int(match[3]) > 12:
                return False
    return None


def _read(text: str, day_first: bool | None) -> datetime:
    if _UNIX.fullmatch(text):
        return datetime.fromtimestamp(float(text), UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if len(text) > 60:
            raise
    from dateutil.parser import parse

    if match := _DAY_AND_MONTH.match(text):
        if day_first is None and int(match[1]) != int(match[3]):
            raise ProbworksError("may begin with the day or with the month")
        if int(match[3 if day_first else 1]) > 12:
            raise ProbworksError("has day and month in another order than the other dates")
    # A missing year, month or day would be taken from the default.
    first, second = (
        parse(
            text,
            default=default,
            dayfirst=bool(match and day_first),
            tzinfos=lambda _, offset: offset,
        )
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if first != second:
        raise ValueError(text)
    return first


def read_dates(texts: Mapping[str, object], where: str) -> dict[str, datetime]:
    """Read the dates of one source. `where`, followed by a text's value, names it in messages."""
    day_first = _day_first(texts)
    dates = {}
    for text, place in texts.items():
        try:
            dates[text] = as_stored(_read(text, day_first))
        except (ValueError, ArithmeticError, ProbworksError) as error:
            problem = error if isinstance(error, ProbworksError) else "is not a date"
            raise ProbworksError(
                f"{where} {place}: {text!r:.80} {problem}; write it as 2025-03-31T14:05:00."
            ) from None
    return dates
