"""Text cells that mean the same, whichever program spelt them: truth values and dates."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DAYS = (
    *("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S")


def _iso(moment: datetime) -> str:
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")


def _word(word: str) -> str:
    if word.lower() in ("true", "false"):
        return word.lower()
    if _ISO_DATE.match(word) and not re.search(r"\.\d{7}", word):
        with suppress(ValueError, OverflowError):
            return _iso(datetime.fromisoformat(word))
    return word


def canonical(words: Sequence[str]) -> list[str]:
    """Spell a column's words one way. Dates that could be read in two ways stay as typed."""
    words, readings = [word.strip() for word in words], set()
    first = next(filter(None, words), "")
    if re.search(r"\b\d{4}\b", first) and not _ISO_DATE.match(first):
        for day, clock in product(_DAYS, _CLOCKS):
            with suppress(ValueError):
                readings.add(tuple(w and _iso(datetime.strptime(w, day + clock)) for w in words))
    return list(readings.pop() if len(readings) == 1 else map(_word, words))
