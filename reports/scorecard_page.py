"""A scorecard as one HTML file that needs no network, and as plain values."""

import base64
import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from .. import __version__
from ..science.scorecard.card import Card
from ..templates.render import FOLDER, render
from .scorecard import (
    BREAKS,
    MARKS,
    SHADES,
    is_dark,
    lead_text,
    legend_text,
    score_text,
    shades,
    verdicts,
)

_CURVES = ("value", "change", "lower", "upper")


def _compact(values: Any) -> Any:
    return None if np.isnan(values).all() else np.ascontiguousarray(values, np.float32)


def scorecard_page(card: Card) -> str:
    shaded, marked = shades(card), verdicts(card)
    texts = np.vectorize(score_text, [object])(card.value[..., card.columns])
    panels = [
        {
            **vars(panel),
            "title": panel.title,
            "distance": bool(np.isfinite(panel.best)),
            "text": texts[n].tolist(),
            "shade": shaded[n].tolist(),
            "verdict": marked[n].tolist(),
            "q": _compact(card.q_value[n][..., card.columns]),
            **{name: _compact(getattr(card, name)[n]) for name in _CURVES},
        }
        for n, panel in enumerate(card.panels)
    ]
    rows = [
        {"label": row.label, "reference": row.reference, "differs": row.differs}
        | {"resolution": row.entry.resolution, "year": row.entry.year}
        for row in card.rows
    ]
    data = {"panels": panels, "rows": rows, "regions": card.regions, "marks": MARKS}
    data |= {"hours": card.hours.tolist(), "columns": card.columns.tolist()}
    data |= {"leads": [lead_text(hours) for hours in card.hours]}
    script = (FOLDER / "scorecard" / "page.js").read_text(encoding="utf-8")
    return render(
        "scorecard/page.html.j2",
        card=card,
        # With no "<" in it, no name can end the element.
        data=orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        shades=[(colour, is_dark(n)) for n, colour in enumerate(SHADES)],
        breaks=[*BREAKS[::-1], *BREAKS],
        legend=legend_text(card),
        version=__version__,
    )


def _cells(card: Card) -> Iterator[dict[str, Any]]:
    marked, numbers = verdicts(card), (*_CURVES, "p_value", "q_value")
    for panel, row, region, column in np.argwhere(~np.isnan(card.value[..., card.columns])):
        lead, about = card.columns[column], card.panels[panel]
        yield {
            "model": card.rows[row].label,
            "reference": card.rows[card.rows[row].reference].label,
            "region": card.regions[region],
            **{name: getattr(about, name) for name in ("variable", "where", "metric", "units")},
            "lead_hours": float(card.hours[lead]) if np.isfinite(card.hours[lead]) else None,
            **{name: float(getattr(card, name)[panel, row, region, lead]) for name in numbers},
            "mark": str(marked[panel, row, region, column]) or None,
        }


def scorecard_document(card: Card) -> dict[str, Any]:
    rows = [
        {"model": row.label, "path": row.entry.path, "differs": row.differs}
        | {"grid": row.entry.grid, "period": row.entry.period}
        for row in card.rows
    ]
    about = {"method": card.method, "alpha": card.alpha, "notes": card.notes}
    return about | {"rows": rows, "cells": list(_cells(card))}
