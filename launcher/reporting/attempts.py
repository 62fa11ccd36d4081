"""The report's timeline, and the causes of the attempts that did not complete."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ...db.records import ATTEMPTS, Attempt, Campaign, Database, find_attempts
from ...reports.cells import duration
from ...reports.timeline import Span, timeline
from ...tasks.provenance import without_secrets
from ...templates.render import render

MAX_CAUSES = 30
MAX_RUNS = 300

_FIELDS = [
    *("step", "kind", "experiment", "build", "outcome", "cause"),
    *("start", "wall_seconds", "queue_seconds", "number", "member", "seed", "host", "slurm_job"),
]


def _spans(attempt: Attempt, origin: datetime) -> Iterator[Span]:
    experiment, start = attempt["experiment"], (attempt["start"] - origin).total_seconds()
    place = (experiment, attempt["step"].removeprefix(f"{experiment}/"), attempt["build"])
    if waited := attempt.get("queue_seconds"):
        yield Span(*place, "queued", start - waited, waited)
    kind = attempt["kind"] if attempt["outcome"] == "completed" else attempt["outcome"]
    yield Span(*place, kind, start, attempt.get("wall_seconds") or 0, attempt.get("cause", ""))


def attempts_part(database: Database, campaign: Campaign) -> str:
    attempts = list(find_attempts(database, campaign["_id"], fields=_FIELDS))
    if not attempts:
        return ""
    recovered = {a["step"]: a["outcome"] == "completed" for a in attempts}  # the last one counts
    alike: dict[tuple[bool, str, str], list[Attempt]] = {}
    for attempt in attempts:
        if attempt["outcome"] != "completed":
            cause = attempt.get("cause") or attempt["outcome"]
            key = (recovered[attempt["step"]], attempt["build"], cause)
            alike.setdefault(key, []).append(attempt)
    shown = sorted(alike, key=lambda key: (key[0], -len(alike[key])))[:MAX_CAUSES]
    causes: list[dict[str, Any]] = [
        {
            "example": database[ATTEMPTS].find_one({"_id": alike[key][-1]["_id"]}),
            "count": len(alike[key]),
            "text": without_secrets(key[2]),
            "sequel": "a later attempt completed" if key[0] else "no later attempt completed",
        }
        for key in shown
    ]
    spans = [span for attempt in attempts for span in _spans(attempt, campaign["created"])]
    runs = [attempt for attempt in attempts if attempt["kind"] == "run"]
    runs.sort(key=lambda run: (bool(run["member"]), run["experiment"], run["member"]))
    return render(
        "report/attempts.html.j2",
        timeline=timeline(spans),
        causes=causes,
        left_out=len(alike) - len(shown),
        runs=runs[:MAX_RUNS],
        runs_left_out=len(runs) - MAX_RUNS,
        duration=duration,
        shown=without_secrets,
    )
