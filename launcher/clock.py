"""Durations as SLURM writes them."""

import math
import re

_CLOCK = re.compile(r"(?:(\d{1,4})-)?(\d{1,7})(?::(\d{1,2}))?(?::(\d{1,2}))?", re.ASCII)
_SPOKEN = re.compile(r"(\d{1,9}(?:\.\d{1,3})?) ?(s|m|min|h|d)", re.ASCII)
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def clock_seconds(text: str) -> int | None:
    """Read a time as SLURM does: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = _CLOCK.fullmatch(text)
    if not match:
        return None
    days, *parts = (int(part) if part else None for part in match.groups())
    given = [part for part in parts if part is not None]
    units = (3600, 60, 1) if days is not None or len(given) == 3 else (60, 1)
    return (days or 0) * 86400 + sum(n * unit for n, unit in zip(given, units, strict=False))


def duration_seconds(text: str) -> float | None:
    """Read a time as SLURM does, or with a unit: 90s, 45min, 2h, 1d."""
    spoken = _SPOKEN.fullmatch(text := text.strip().lower())
    return float(spoken[1]) * _SECONDS[spoken[2]] if spoken else clock_seconds(text)


def clock_text(seconds: float) -> str:
    minutes, rest = divmod(math.ceil(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
