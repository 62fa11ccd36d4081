"""Figures given once a step, such as iteration counts: from a manifest, a record or a log."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from .differences import label

Series = dict[str, float]
"""Values by step."""


def _number(given: Any) -> float:
    try:
        return float(str(given).replace("D", "e").replace("d", "e").rstrip(".,;"))
    except ValueError:
        return math.nan


def _step(given: Any) -> str:
    number = _number(given)
    return str(given).strip() if math.isnan(number) else str(label(number))


def stated(values: Any) -> Series:
    """Take a mapping of steps to values. A null value was not reported."""
    items = values.items() if isinstance(values, Mapping) else ()
    return {_step(step): _number(value) for step, value in items if value is not None}


def logged(text: str, pattern: str) -> dict[str, Series]:
    """Give a series for each named group but `step`. A step that comes again is numbered."""
    found: dict[str, Series] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for match in re.finditer(pattern, text, re.MULTILINE):
        step = _step(match["step"])
        for name, value in match.groupdict().items():
            if name != "step" and value is not None:
                seen[name, step] += 1
                again = f" #{seen[name, step]}" if seen[name, step] > 1 else ""
                found.setdefault(name, {})[step + again] = _number(value)
    return found


def gap(name: str, reference: Series, current: Series) -> str | None:
    """Say why two series cannot be compared, if so."""
    for side, own, other in (("reference", reference, current), ("run", current, reference)):
        if not own:
            return f"the {side} gives no series {name}"
        if bad := [step for step, value in own.items() if not math.isfinite(value)]:
            return f"the {side}'s {name} is no finite number at {bad[0]}"
        if other and (lacking := [step for step in other if step not in own]):
            return f"the {side} gives no {name} at {', '.join(lacking[:5])}"
    return None


def miss(name: str, reference: Series, current: Series, relative: float) -> str | None:
    """Name the first step at which the run is further than `relative` from the reference."""
    for step, expected in reference.items():
        if abs(current[step] - expected) > relative * abs(expected):
            return f"{name} at {step}: {label(expected)} became {label(current[step])}"
    return None
