"""The report of a campaign: one HTML file that needs nothing beside it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from ... import __version__
from ...db.records import Campaign, Database
from ...reports.blocks import Block, Listing
from ...reports.cells import duration, score_title
from ...reports.matrix import matrix
from ...reports.sections import fault_text, sections
from ...suites.record import ScoreRecord
from ...tasks.checks import check_class
from ...templates.render import render
from ..provenance.facts import facts, folded
from .attempts import attempts_part
from .campaigns import campaigns_part
from .timers import timers_part

MAX_FACTS = 400
"""Of one topic."""

_TOPICS = {
    "source": "Source",
    "executable": "Executables (SHA-256)",
    "input": "Inputs (SHA-256)",
    "definition": "Frozen definition",
    "baseline": "Baseline",
    "machine": "Machines",
    "module": "Loaded modules",
    "environment": "Environment",
    "package": "Packages",
    "result": "Results of the unperturbed runs (SHA-256)",
}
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
        return [Listing(text) for text in score.details.values() if text]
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
    about.append(f"{runs:,} run{'s' * (runs != 1)}, {campaign['executor']}")
    if campaign["baseline"]:
        about.append(f"baseline: {campaign['baseline']['name']}")
    elif campaign["reference"]:
        about.append(f"reference: {campaign['reference']}")
    return about


def _provenance_part(database: Database, campaign: Campaign) -> str:
    topics = []
    for topic, group in groupby(facts(database, campaign).items(), lambda fact: fact[0].topic):
        rows = [(builds, key.name, values) for key, builds, values in folded(group)]
        if topic == "definition":
            rows.insert(0, ("", "SHA-256", [campaign["definition_sha256"]]))
        topics.append(
            {
                "title": _TOPICS[topic],
                "rows": rows[:MAX_FACTS],
                "left_out": max(0, len(rows) - MAX_FACTS),
                "by_build": any(build for build, _, _ in rows),
                "opened": topic in ("source", "executable") and len(rows) <= 12,
            }
        )
    return render("report/provenance.html.j2", topics=topics)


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
    fill = partial(render, findings=findings, title=score_title)
    places = [(cell["experiment"], cell["build"], cell["check"]) for cell in campaign["cells"]]
    parts: dict[str, Callable[[], str]] = {
        "Verdict": lambda: fill(
            "report/verdict.html.j2",
            matrix=matrix(places, scores),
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
        "Provenance": lambda: _provenance_part(database, campaign),
    }
    filled = [_guarded(*part) for part in parts.items()]
    html = render(
        "report/page.html.j2",
        campaign=campaign,
        headline=_headline(campaign, scores),
        about=_about(campaign),
        parts=[part for part in filled if part["html"].strip() or part["fault"]],
        version=__version__,
    )
    return html.encode(errors="replace").decode()  # a log may hold half a character
