"""The report's section on an ensemble check."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from ..suites.record import ScoreRecord
from .blocks import Block, Paragraph, Plot, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Details = Mapping[str, Any]


def about_the_ensemble(details: Details) -> list[str]:
    return [
        f"The calibrated limits rest on {details['members']:,} members, for a false-alarm rate of "
        f"{100 * details['false_alarm_rate']:.2g} %.",
        *(f"Note: {finding['message']}." for finding in details["findings"]),
    ]


def visible_errors(details: Details) -> Table:
    keys = ("whole_field", "any_one_level", "last_step")
    return Table(
        "The smallest relative error that this ensemble could have seen",
        ("Variable", "In the whole field", "On any one level", "At the last step"),
        [
            (entry["variable"], *(f"{entry[key]:.1e}" if entry[key] else "-" for key in keys))
            for entry in details["visible"]
        ],
    )


def _edges(first: float, last: float, count: int) -> list[float]:
    """Give the edges of evenly spaced cells from the outer centres. A lone cell is 1 wide."""
    width = (last - first) / (count - 1) if count > 1 else 1
    return [first + (n - 0.5) * width for n in range(count + 1)]


def _draw_ratios(curves: Details, figure: "Figure") -> None:
    import numpy as np
    from matplotlib.colors import TwoSlopeNorm
    from matplotlib.ticker import MaxNLocator

    names, steps = curves["variables"], curves["steps"]
    digits = np.ma.log10(np.array(curves["ratios"], dtype=float)).clip(-2, 12)
    top = 2 * int(np.ceil(digits.filled(0).max(initial=1) / 2))
    axes = figure.subplots()
    image = axes.pcolormesh(
        _edges(0, steps[-1], len(steps)),
        _edges(0, len(names) - 1, len(names)),
        digits,
        cmap="RdBu_r",
        norm=TwoSlopeNorm(0, -2, top),
    )
    axes.set_yticks(range(len(names)), [name[:30] for name in names])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="output step", facecolor="0.75")
    axes.invert_yaxis()
    bar = figure.colorbar(image, label="ratio to the limit", extend="both")
    bar.set_ticks([-2, 0, top // 2, top], labels=["0.01", "1", f"1e{top // 2}", f"1e{top}"])


def _draw_growth(curves: Details, figure: "Figure") -> None:
    import numpy as np
    from matplotlib.ticker import MaxNLocator

    steps, runs = curves["steps"], np.array(curves["departure"], dtype=float)
    least, most = np.array(curves["envelope"], dtype=float)
    every = np.array([runs, least, most])
    bottom = every[every > 0].min(initial=1e-15) / 3
    panels = figure.subplots(1, len(runs), sharey=True, squeeze=False)[0]
    for n, axes in enumerate(panels):
        low, high, run = np.maximum(every[[1, 2, 0], n], bottom)
        axes.fill_between(steps, low, high, color="C5", alpha=0.6, label="members")
        axes.plot(steps, run, ".-", color="C1", label="this build")
        axes.set(yscale="log", title=curves["variables"][n][:30], xlabel="output step")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    panels[0].set_ylabel("relative difference")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)


def _draw_map(grid: Details, figure: "Figure") -> None:
    import numpy as np

    values = np.array(grid["values"], dtype=float)
    reach = float(np.fmax.reduce(np.abs(values), axis=None, initial=0)) or 1.0
    west, east, south, north = grid["extent"]
    x, y = _edges(west, east, values.shape[1]), _edges(south, north, values.shape[0])
    axes = figure.subplots()
    image = axes.pcolormesh(x, y, values, cmap="RdBu_r", vmin=-reach, vmax=reach)
    axes.set(xlabel=grid["labels"][0], ylabel=grid["labels"][1], facecolor="0.75")
    figure.colorbar(image, label="build minus reference")


def _rules(details: Details) -> Table:
    rules, rows = details["rules"], []
    for key in sorted(rules, key=lambda key: key != details["rule"]):
        rule = rules[key]
        name = f"{key}, factor {rule['factor']:g}" if "factor" in rule else key
        role = "decides" if key == details["rule"] else "for comparison"
        rows.append((f"{name} ({role})", rule["outcome"], rule["ratio"], rule["summary"]))
    return Table("Both rules", ("Rule", "Outcome", "Ratio to the limit", "Why"), rows)


def _divergence(details: Details) -> list[Block]:
    first = details["rules"][details["rule"]]["first"]
    if not first:
        return []
    keys = ("step", "variable", "level", "statistic", "ratio", "file_id")
    items = ("Step", "Variable", "Level", "Statistic", "Ratio to the limit", "File")
    rows = [(item, first[key]) for item, key in zip(items, keys, strict=True)]
    rows = [row for row in rows if row != ("Level", -1)]
    blocks: list[Block] = [Table("The first divergence", ("Item", "Value"), rows)]
    grid = details.get("map", {})
    if "values" in grid:
        where = ", ".join(f"{item.lower()} {value}" for item, value in rows[:-3])
        blocks.append(Plot(f"The difference at {where}", partial(_draw_map, grid), (8.0, 3.4)))
    elif grid:
        blocks.append(Paragraph(f"There is no map of the difference: {grid['absent']}"))
    return blocks


def ensemble_section(score: ScoreRecord) -> list[Block]:
    details = score.details
    if "findings" not in details:
        return []
    blocks: list[Block] = []
    if "rules" in details:
        curves = details["curves"]
        size = (8.0, max(2.8, 0.9 + 0.2 * len(curves["variables"])))
        blocks += [
            Plot(
                "Each variable's distance as a ratio to the calibrated limit; grey: no difference",
                partial(_draw_ratios, curves),
                size,
            ),
            Plot(
                "Error growth in the worst variables, beside the ensemble's envelope",
                partial(_draw_growth, curves),
                (8.0, min(size[1], 4.0)),
            ),
            *_divergence(details),
            _rules(details),
        ]
    blocks += [*map(Paragraph, about_the_ensemble(details)), visible_errors(details)]
    if skipped := details["not_compared"]:
        rows = [(entry["variable"], entry["file_id"], entry["reason"]) for entry in skipped]
        blocks.append(Table("Not compared", ("Variable", "File", "Reason"), rows))
    return blocks
