"""A campaign as `status --json` shows it."""

from collections import defaultdict
from typing import Any, cast

from ..suites.record import ScoreRecord
from .records import ATTEMPTS, Attempt, Campaign, Cell, Database, find_attempts, placed, scores_of
from .task import FLYING, among, count_states, find_tasks, job_of

_SHOWN = (
    *("number", "outcome", "cause", "directory", "seed", "host", "slurm_job", "revision"),
    *("start", "wall_seconds", "cpu_seconds", "peak_memory_bytes"),
)


def current_cells(database: Database, campaign: Campaign) -> list[Cell]:
    """Give the cells, each with the attempt that holds its scores if its step has completed."""
    if campaign["state"] != "running":
        return campaign["cells"]
    scoring = {**among([campaign["_id"]], ["COMPLETED"]), "spec.probworks.scores": True}
    done = {task.name: task.counted for task in find_tasks(database, scoring | {"recorded": True})}
    cells = []
    for old in campaign["cells"]:
        cell = Cell(
            step=old["step"], experiment=old["experiment"], build=old["build"], check=old["check"]
        )
        if cell["step"] in done:
            cell["attempt"] = f"{campaign['_id']}/{cell['step']}#{done[cell['step']]}"
        cells.append(cell)
    return cells


def scores_in(database: Database, cells: list[Cell]) -> list[ScoreRecord]:
    ids = [cell["attempt"] for cell in cells if "attempt" in cell]
    attempts = {a["_id"]: a for a in database[ATTEMPTS].find({"_id": {"$in": ids}}, ["scores"])}
    scores = []
    for cell in cells:
        found = scores_of(cast(Attempt, attempts.get(cell.get("attempt"), {})), cell)
        if not found and ("attempt" in cell or "error" in cell):
            summary = cell.get("error", f"{cell['step']} gave no score")
            details = {"log_tail": cell.get("log_tail", "")}
            found = [placed(ScoreRecord("error", summary, details=details), cell)]
        scores += found
    return scores


def load_scores(database: Database, campaign: Campaign) -> list[ScoreRecord]:
    """Give the scores so far. Once the campaign has ended, a cell without any holds an error."""
    return scores_in(database, current_cells(database, campaign))


def _runs(database: Database, campaign: Campaign) -> list[dict[str, Any]]:
    attempts: dict[tuple[str, str, int], list[dict[str, Any]]] = defaultdict(list)
    fields = ["experiment", "build", "member", *_SHOWN]
    for attempt in find_attempts(database, campaign["_id"], fields=fields, kind="run"):
        shown: dict[str, Any] = dict(attempt)
        del shown["_id"]
        shown["start"] = shown["start"].isoformat()
        attempts[shown.pop("experiment"), shown.pop("build"), shown.pop("member")].append(shown)
    return [
        {"experiment": runs["experiment"], "build": runs["build"], "member": member}
        | {"attempts": attempts[runs["experiment"], runs["build"], member]}
        for runs in campaign["runs"]
        for member in range(runs["first"], runs["last"] + 1)
    ]


def campaign_summary(database: Database, campaign: Campaign) -> dict[str, Any]:
    """Give what a list of campaigns shows of each."""
    finished = campaign["finished"]
    return {
        "id": campaign["_id"],
        "name": campaign["name"],
        "state": campaign["state"],
        "created": campaign["created"].isoformat(),
        "finished": finished and finished.isoformat(),
        "directory": campaign["directory"],
        "notice": campaign["notice"],
    }


def campaign_view(database: Database, campaign: Campaign, *, runs: bool = True) -> dict[str, Any]:
    view = campaign_summary(database, campaign)
    view["tasks"] = count_states(database, campaign["_id"])
    flying = database.fireworks.find(among([campaign["_id"]], FLYING), ["name", "state", "claim"])
    view["in_flight"] = [
        {"step": f["name"], "state": f["state"], "slurm_job": job_of(f.get("claim", {}))}
        for f in flying
    ]
    view["scores"] = [
        {key: value for key, value in vars(score).items() if key != "details"}
        | ({"log_tail": score.details["log_tail"]} if score.details.get("log_tail") else {})
        for score in load_scores(database, campaign)
    ]
    if runs:
        view["runs"] = _runs(database, campaign)
    return view
