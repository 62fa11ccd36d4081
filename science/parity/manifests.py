"""A golden's manifest: what the file holds, and which script and overrides produced it."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ..delimited import read_text
from ..jsonfile import parse_object
from .differences import Comparison, find_name
from .settings import Scenario

MAX_BYTES = 64 << 20

_Claims = dict[str, tuple[Any, Any]]
"""For each key, what the manifest says and what is so."""


def read_json(path: Path) -> dict[str, Any]:
    return parse_object(read_text(path, limit=MAX_BYTES), path)


def _part(manifest: Mapping[str, Any], section: str, key: str) -> Any:
    inner = manifest.get(section) or {}
    return inner.get(key) if isinstance(inner, dict) else inner


def _disagreements(claims: _Claims) -> list[str]:
    return [
        f"the manifest's {key} is {claimed!r:.100}, not {actual!r:.100}"
        for key, (claimed, actual) in claims.items()
        if claimed != actual
    ]


def origin_problems(
    manifest: Mapping[str, Any], scenario: Scenario, hashes: Mapping[str, str]
) -> list[str]:
    """Check that the manifest is about this golden, made well, from this script and variant."""
    golden, script = scenario.golden or "", _part(manifest, "source", "sha256")
    claims: _Claims = {
        "status": (manifest.get("status"), "ok"),
        "overrides": (manifest.get("overrides") or {}, scenario.overrides),
    }
    if scenario.script:
        claims["source.sha256"] = (script, hashes.get(scenario.script))
    elif script:
        return ["the manifest gives the hash of a script, but the scenario pins no `script`"]
    if scenario.variant_of:
        claims["variant_of"] = (manifest.get("variant_of"), scenario.variant_of)
    for key, actual in (("name", PurePosixPath(golden).name), ("sha256", hashes.get(golden))):
        if (claimed := _part(manifest, "file", key)) is not None:
            claims[f"file.{key}"] = (claimed, actual)
    return _disagreements(claims)


def content_problems(manifest: Mapping[str, Any], comparison: Comparison) -> list[str]:
    """Check that all that the manifest promises was compared."""
    compared = [*(column.name for column in comparison.columns), *comparison.keys]
    columns = manifest.get("columns") or []
    problems = [
        f"the manifest's column {name} was not compared"
        for name in (columns if isinstance(columns, list | dict) else [columns])
        if not find_name(str(name), compared)
    ]
    claims: _Claims = {"file.rows": (_part(manifest, "file", "rows"), comparison.rows)}
    if steps := comparison.steps:
        years = manifest.get("years")
        ends = isinstance(years, list) and len(years) == 2
        claims["years"] = (years, [steps[0], steps[-1]] if ends else steps)
    claims["n_cells"] = (manifest.get("n_cells"), comparison.rows_per_step)
    return problems + _disagreements({k: v for k, v in claims.items() if None not in v})
