"""`probworks report`, and the report with which every campaign ends."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..science.errors import ProbworksError
from ..science.files import write_text
from ..suites.record import ScoreRecord, verdict
from .options import json_option, launchpad_option, open_database, print_json

if TYPE_CHECKING:
    from ..db.records import Campaign, Database
    from ..launcher.reporting.page import Scope

_FILE = click.Path(path_type=Path, dir_okay=False)


def require_part(
    campaign: "Campaign", *, experiment: str | None = None, build: str | None = None
) -> None:
    """Refuse an experiment or a build that the campaign does not have."""
    for what, name, known in (
        ("experiment", experiment, campaign["experiments"]),
        ("build", build, [entry["name"] for entry in campaign["builds"]]),
    ):
        if name is not None and name not in known:
            from ..science.settings import unknown_name

            raise ProbworksError(f"Campaign {campaign['_id']}: {unknown_name(what, name, known)}")


def _with_state(campaign: "Campaign", scores: Sequence[ScoreRecord]) -> Sequence[ScoreRecord]:
    """Scores that passed so far must not read as a campaign that passed."""
    if campaign["state"] != "passed" and verdict(score.outcome for score in scores) == "passed":
        summary = f"No verdict: the campaign is {campaign['state']}."
        return [*scores, ScoreRecord("error", summary, name="verdict")]
    return scores


def _markdown(campaign: "Campaign", scores: Sequence[ScoreRecord]) -> str:
    from ..reports.markdown import escape, scores_markdown

    text = scores_markdown(campaign["name"], scores, campaign["state"])
    return f"{text}\nCampaign {escape(campaign['_id'])}\n"


def _write(
    database: "Database", campaign: "Campaign", scope: "Scope", path: Path | None = None
) -> tuple[Path, list[ScoreRecord]]:
    from ..db.view import load_scores
    from ..launcher.reporting.page import report_html
    from ..reports.markdown import append_step_summary

    scores = load_scores(database, campaign)
    html = report_html(database, campaign, scores, scope)
    if path:
        write_text(path, html)
    else:
        try:
            path = Path(campaign["directory"], "report.html")
            path.parent.stat()
            write_text(path, html)
        except OSError:  # the records outlive the run directories, and others may read them
            write_text(path := Path(f"{campaign['_id']}.html").absolute(), html)
    try:
        append_step_summary(_markdown(campaign, scores))
    except OSError as error:
        click.echo(f"Cannot append to GITHUB_STEP_SUMMARY: {error}", err=True)
    return path, scores


def write_report(database: "Database", campaign_id: str) -> Path:
    """Write report.html in the campaign's directory, with plots only for what did not pass."""
    from ..db.records import find_campaign
    from ..launcher.reporting.page import Scope

    return _write(database, find_campaign(database, campaign_id), Scope())[0]


@click.command()
@click.argument("campaign", required=False)
@click.option("--all", "index", is_flag=True, help="Add an index of all campaigns, with trends.")
@click.option("-o", "--output", type=_FILE, help="The HTML file; else report.html with the runs.")
@click.option("--junit", type=_FILE, help="Also write JUnit XML to this file.")
@click.option("--markdown", type=_FILE, help="Also write Markdown to this file.")
@click.option("--experiment", help="Draw plots and history only for this experiment.")
@click.option("--build", help="Draw plots and history only for this build.")
@json_option
@launchpad_option
def report(
    campaign: str | None,
    index: bool,
    output: Path | None,
    junit: Path | None,
    markdown: Path | None,
    experiment: str | None,
    build: str | None,
    as_json: bool,
) -> None:
    """Write the report of CAMPAIGN, by default the newest, as one HTML file, and print its path.

    Markdown is appended to the file that GITHUB_STEP_SUMMARY names, if it is set.

    Example: probworks report gpu-port --junit results.xml
    """
    from ..db.view import campaign_summary, campaign_view
    from ..launcher.current import current_campaign
    from ..launcher.reporting.campaigns import recent_campaigns
    from ..launcher.reporting.page import Scope

    database = open_database()
    found = current_campaign(database, campaign)
    require_part(found, experiment=experiment, build=build)
    scope = Scope(
        plots=120, plots_with_passes=12, series=600, experiment=experiment, build=build, index=index
    )
    path, scores = _write(database, found, scope, output)
    if junit:
        from ..reports.junit import write_junit

        write_junit(junit, found["name"], _with_state(found, scores))
    if markdown:
        write_text(markdown, _markdown(found, scores))
    if not as_json:
        click.echo(path)
        return
    view = campaign_view(database, found, runs=False)
    view |= {"report": path.absolute(), "junit": junit, "markdown": markdown}
    if index:
        view["campaigns"] = [campaign_summary(database, c) for c in recent_campaigns(database)[0]]
    print_json(view)
