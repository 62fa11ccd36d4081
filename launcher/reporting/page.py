"""The report of a campaign: one HTML file that needs nothing beside it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ... import __version__
from ...db.records import Campaign, Database
from ...db.view import current_cells
from ...reports.blocks import Block, Listing
from ...reports.cells import duration, score_title
from ...reports.matrix import matrix
from ...reports.sections import fault_text, sections
from ...suites.record import ScoreRecord
from ...tasks.checks import check_class
from ...tasks.provenance import without_secrets
from ...templates.render import render
from .attempts import attempts_part
from .campaigns import campaigns_part
from .provenance import Provenance
from .timers import timers_part

_WORDS = {"fail": "failed", "error": "reached no verdict", "pass": "passed", "n/a": "not judged"}


@dataclass(frozen=True)
class Scope:
    """How much a report holds. The default is the quick one that ends every campaign."""

    plots: int = 12
    plots_with_passes: int = 0
    """The lower total up to which scores that passed get their plots too."""
    series: int = 48
    """How many timers' histories are searched for lasting steps."""
    experiment: str | None = None
    build: str | None = None
    """With `experiment`: whose plots and histories to show. The matrix is always whole."""
    index: bool = False

    def covers(self, experiment: str, build: str) -> bool:
        return self.experiment in (None, experiment) and self.build in (None, build)


def _explain(score: ScoreRecord) -> Sequence[Block]:
    if score.outcome == "error" and score.details.keys() <= {"log_tail"}:
        return [Listing(without_secrets(text)) for text in score.details.values() if text]
    return check_class(score.check).section(score)


def _headline(campaign: Campaign, scores: Sequence[ScoreRecord]) -> str:
    count = Counter[str](score.outcome for score in scores)
    tally = ", ".join(f"{count[key]:,} {word}" for key, word in _WORDS.items() if count[key])
    text = f"{len(scores):,} score{'s' * (len(scores) != 1)}{': ' * bool(tally)}{tally}."
    if campaign["state"] in ("running", "cancelled"):
        return f"No verdict: the campaign is {campaign['state']}. {text}"
    return text


def _about(campaign: Campaign) -> list[str]:
    about = [campaign["_id"], f"{campaign['created']:%Y-%m-%d %H:%M} UTC by {campaign['user']}"]
    if campaign["finished"]:
        took = campaign["finished"] - campaign["created"]
        about.append(f"took {duration(took.total_seconds())}")
    runs = sum(runs["last"] - runs["first"] + 1 for runs in campaign["runs"])
    about.append(f"{runs:,} run{'s' * (runs != 1)}, " * bool(runs) + campaign["executor"])
    if campaign["baseline"]:
        about.append(f"baseline: {campaign['baseline']['name']}")
    elif campaign["reference"]:
        about.append(f"reference: {campaign['reference']}")
    return about


def _guarded(title: str, fill: Callable[[], str]) -> dict[str, str]:
    try:
        return {"title": title, "html": fill(), "fault": ""}
    except Exception as error:  # whatever else is wrong, the verdict is reported
        return {"title": title, "html": "", "fault": fault_text("This part", error)}


def report_html(
    database: Database, campaign: Campaign, scores: Sequence[ScoreRecord], scope: Scope
) -> str:
    def plots_for(score: ScoreRecord) -> int:
        most = scope.plots if score.outcome in ("fail", "error") else scope.plots_with_passes
        return most if scope.covers(score.experiment, score.build) else 0

    explained = list(sections(scores, _explain, plots_for))
    findings = [each for each in explained if each.score.outcome in ("fail", "error")]
    title = partial(score_title, experiment=len(campaign["experiments"]) > 1)
    fill = partial(render, findings=findings, title=title)
    cells = current_cells(database, campaign)
    unscored = (cell for cell in cells if not cell.keys() & {"attempt", "error"})
    pending = [(cell["experiment"], cell["build"], cell["check"]) for cell in unscored]
    origin = Provenance(database, campaign)
    parts: dict[str, Callable[[], str]] = {
        "Verdict": lambda: fill(
            "report/verdict.html.j2",
            matrix=matrix(scores, pending),
            explained={section.index for section in explained},
        ),
        "Campaigns": lambda: campaigns_part(database, campaign["name"]) if scope.index else "",
        "Scores": lambda: fill(
            "report/scores.html.j2",
            others=explained[len(findings) :],
            left_out=len(scores) - len(explained),
            command=f"probworks report {campaign['_id']}",
        ),
        "Attempts": lambda: attempts_part(database, campaign),
        "Timers": lambda: timers_part(database, campaign, scope.covers, scope.series),
        "Provenance": lambda: origin.part(cells, scores),
    }
    filled = [_guarded(*part) for part in parts.items()]
    remarks = _guarded("", origin.remarks)["html"]  # a fault shows under Provenance
    html = render(
        "report/page.html.j2",
        campaign=campaign,
        headline=_headline(campaign, scores),
        remarks=remarks,
        about=_about(campaign),
        parts=[part for part in filled if part["html"].strip() or part["fault"]],
        version=__version__,
    )
    return html.encode(errors="replace").decode()  # a log may hold half a character
