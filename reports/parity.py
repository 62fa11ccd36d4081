"""Parity results as tables: of scenarios, of coverage, and of one score in a campaign's report."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..suites.record import ScoreRecord
from .blocks import Block, Listing, Paragraph, Table
from .cells import Cell
from .maps import side_by_side


def _error(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"


def _iterations(details: Mapping[str, Any]) -> str:
    found = details.get("series", {}).get("iterations")
    if found and found["reference"]:
        return "identical" if found["equal"] else "differ"
    return " ".join(f"{count:g}" for _, count in found["current"][:12]) if found else ""


def scenario_table(scores: Sequence[ScoreRecord]) -> Table:
    """A row for each scenario. Cells are those of one step, if the golden is a table."""
    header = ("Scenario", "Cells", "Steps", "Iterations", "Mean error", "Largest error")
    rows = []
    for score in scores:
        details = score.details
        status = details.get("status", "not compared")
        cells = details.get("rows_per_step") or details.get("cells")
        rows.append(
            [
                score.name,
                f"{cells:,.0f}" if cells else "",
                " to ".join(map(str, details.get("steps", ()))),
                _iterations(details),
                _error(details.get("mae")),
                _error(details.get("max_abs_error")),
                details.get("criterion", ""),
                status if score.outcome == "pass" else f"{score.outcome.upper()}: {status}",
            ]
        )
    return Table("Scenarios", (*header, "Criterion", "Status"), rows)


def _series_table(name: str, sides: Mapping[str, Any]) -> Table:
    reference, current = dict(sides["reference"]), dict(sides["current"])
    rows = [
        [
            step,
            *(
                "" if side.get(step) is None else f"{side[step]:.15g}"
                for side in (reference, current)
            ),
        ]
        for step in reference | current
    ]
    return Table(f"The series {name}", ("Step", "Reference", "Current"), rows)


def section(details: Mapping[str, Any]) -> list[Block]:
    """Explain one scenario's score."""
    blocks: list[Block] = []
    if "criterion" in details:
        blocks.append(
            Paragraph(f"Expected: {details['expect']}. Criterion: {details['criterion']}.")
        )
    if golden := details.get("golden"):
        pinned = f", SHA-256 {golden['sha256']}" if golden["sha256"] else ""
        blocks.append(Paragraph(f"Golden: {golden['path']}{pinned}."))
    if len(details.get("failures", ())) > 1:
        blocks.append(Listing("\n".join(details["failures"])))
    blocks += [Paragraph(f"Note: {note}.") for note in details.get("notes", ())]
    columns = sorted(details.get("columns", {}).items(), key=lambda c: -c[1]["max_abs_error"])
    totals: list[list[Cell]] = []
    steps: list[list[Cell]] = []
    for name, column in columns:
        at = (
            ", ".join(f"{k}={v}" for k, v in column["worst"]["at"].items())
            if column["worst"]
            else ""
        )
        totals.append([name, f"{column['cells']:,}", column["max_abs_error"], column["mae"], at])
        steps += [
            [name, str(s["step"]), s["max_abs_error"], s["mae"]] for s in column["steps"] if at
        ]
    errors = ("Largest error", "Mean error")
    if totals:
        blocks.append(Table("Errors by column", ("Column", "Cells", *errors, "Worst cell"), totals))
    if details.get("map"):
        blocks.append(side_by_side(details["map"]))
    if steps:
        blocks.append(Table("Errors by step", ("Column", "Step", *errors), steps))
    return blocks + [_series_table(*item) for item in details.get("series", {}).items()]
