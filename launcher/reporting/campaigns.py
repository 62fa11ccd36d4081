"""The report's index of all campaigns, with the trend of each score from one to the next."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from ...db.records import CAMPAIGNS, Campaign, Database
from ...db.view import load_scores
from ...reports.cells import gravest_first, quantity, score_title
from ...reports.timers import Trend
from ...suites.record import ScoreRecord, worst
from ...templates.render import render

MAX_CAMPAIGNS = 1000
MAX_NAMES = 20
MAX_RECENT = 30
"""How many campaigns of one name a trend covers."""
MAX_SCORES = 50

_FIELDS = ["name", "state", "created", "finished", "directory", "notice", "builds.source"]


def _seconds(campaign: Campaign) -> float | None:
    end = campaign["finished"]
    return (end - campaign["created"]).total_seconds() if end else None


def _row(title: str, outcomes: Sequence[str], values: Sequence[float | None], unit: str) -> Any:
    known = [value for value in values if value is not None and math.isfinite(value)]
    newest = "" if values[-1] is None else quantity(values[-1], unit)
    trend = Trend(title, known) if len(known) > 1 else None
    return {"title": title, "outcomes": outcomes, "trend": trend, "newest": newest}


def _series(database: Database, campaigns: Sequence[Campaign]) -> dict[str, Any]:
    """Follow the campaigns of one name, given oldest first."""
    ids = [campaign["_id"] for campaign in campaigns]
    scores: dict[str, dict[str, ScoreRecord]] = {}
    for found in database[CAMPAIGNS].find({"_id": {"$in": ids}}, ["state", "cells"]):
        for score in load_scores(database, cast(Campaign, found)):
            scores.setdefault(score_title(score), {})[found["_id"]] = replace(score, details={})
    order = sorted(
        scores, key=lambda t: gravest_first(worst(s.outcome for s in scores[t].values()))
    )
    states = [campaign["state"] for campaign in campaigns]
    rows = [_row("Verdict and time taken", states, list(map(_seconds, campaigns)), "s")]
    for title in order[:MAX_SCORES]:
        own = list(map(scores[title].get, ids))
        outcomes = [score.outcome if score else "" for score in own]
        rows.append(_row(title, outcomes, [score.value if score else None for score in own], ""))
    return {
        "name": campaigns[-1]["name"],
        "state": states[-1],
        "brief": f"{states.count('passed')} of the last {len(states)} passed",
        "ids": ids,
        "rows": rows,
        "left_out": len(order) - MAX_SCORES,
    }


def _entry(campaign: Campaign) -> dict[str, str]:
    sources = [source for build in campaign["builds"] if (source := build.get("source"))]
    revisions = (source["revision"][:10] + " (dirty)" * source["dirty"] for source in sources)
    seconds = _seconds(campaign)
    return {
        "id": campaign["_id"],
        "name": campaign["name"],
        "state": campaign["state"],
        "created": f"{campaign['created']:%Y-%m-%d %H:%M}",
        "took": "" if seconds is None else quantity(seconds, "s"),
        "revisions": ", ".join(dict.fromkeys(revisions)),
    }


def recent_campaigns(database: Database) -> tuple[list[Campaign], int]:
    """Give the newest campaigns, with only what an index shows, and the count of all."""
    query = {"state": {"$ne": "submitting"}}
    found = database[CAMPAIGNS].find(query, _FIELDS, sort=[("created", -1)], limit=MAX_CAMPAIGNS)
    return cast(list[Campaign], list(found)), database[CAMPAIGNS].count_documents(query)


def campaigns_part(database: Database, first: str) -> str:
    """Give the trends of each name, starting with `first`, and the list of campaigns."""
    campaigns, count = recent_campaigns(database)
    named: dict[str, list[Campaign]] = {}
    for campaign in sorted(campaigns, key=lambda each: each["name"] != first):
        named.setdefault(campaign["name"], []).append(campaign)
    return render(
        "report/campaigns.html.j2",
        names=[_series(database, own[:MAX_RECENT][::-1]) for own in [*named.values()][:MAX_NAMES]],
        names_left_out=len(named) - MAX_NAMES,
        index=list(map(_entry, campaigns)),
        left_out=count - len(campaigns),
    )
