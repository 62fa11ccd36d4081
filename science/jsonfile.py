"""JSON that users bring, whose top level is an object."""

import json
from pathlib import Path
from typing import Any

from .errors import ProbworksError


def parse_object(
    content: str | bytes, source: str | Path, *, wanted: str = "keys with values", **options: Any
) -> dict[str, Any]:
    """`wanted` says what the object holds; `options` go to `json.loads`."""
    try:
        found = json.loads(content, **options)
    except (ValueError, RecursionError) as error:
        raise ProbworksError(f"{source} is not valid JSON: {error}.") from None
    if not isinstance(found, dict):
        raise ProbworksError(f"{source} should hold {wanted}.")
    return found
