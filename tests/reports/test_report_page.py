"""The report, from records in a real MongoDB, in a real browser."""

import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.campaign_records import add_campaign
from probworks.cli.main import program
from probworks.cli.report import write_report
from probworks.db import leases
from probworks.db.records import ATTEMPTS, CAMPAIGNS
from probworks.launcher.reporting import page as reporting
from probworks.reports.blocks import Listing, Paragraph, Plot, Table
from probworks.reports.matrix import matrix
from probworks.reports.timeline import WIDTH, Span, timeline
from probworks.suites.record import ScoreRecord
from probworks.tasks.checks.suite import SuiteCheck

HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "\"'><script>alert(1)<script>",
    "{{ 7*7 }} $\\bad{$ &amp; 温度 <!--",
    "W" * 100,
]


@pytest.fixture
def show(browser):
    """Open a report offline, and require that it asks for nothing and breaks no rule."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 800})
    page, stray = context.new_page(), []
    page.on("request", lambda r: r.is_navigation_request() or stray.append(r.url))
    page.on("console", lambda message: stray.append(message.text))

    def open_(path):
        page.goto(Path(path).as_uri())
        return page

    yield open_
    context.close()
    assert stray == []


def report(*arguments, code=0):
    done = CliRunner().invoke(program, ["report", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output.strip()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def explain_with(monkeypatch, section):
    monkeypatch.setattr(SuiteCheck, "section", staticmethod(section))


def test_it_opens_on_the_matrix_and_a_box_leads_to_its_score(database, tmp_path, show):
    add_campaign(database, tmp_path, failing=["global"])

    page = show(report())

    assert page.title() == "nightly: failed"
    assert page.locator(".matrix tbody th").all_inner_texts() == ["gpu", "mixed"]
    assert page.locator(".matrix .box b").all_inner_texts() == ["pass", "fail"]
    assert page.locator(".matrix").bounding_box()["y"] < 400
    assert page.locator(".score.fail .finding").is_visible()
    assert not page.locator(".score.pass .finding").is_visible()
    page.click(".matrix .pass a")
    page.locator(".score.pass .finding").wait_for()
    assert "exit code 139 · a later attempt completed" in page.inner_text("main")
    assert page.locator("rect.is-failed").count() == 1
    assert "could not be shown" not in page.content()


def test_the_commands_of_the_manual_on_the_demo(database, probworks, tmp_path, show):
    docs = Path(__file__).parents[2] / "docs"
    text = "".join((docs / name).read_text() for name in ("reports.md", "provenance.md"))
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    said = [probworks(*shlex.split(line, comments=True)[1:]) for line in dict.fromkeys(lines)]

    page = show(re.search("Report: (.*)", said[0].stdout)[1])

    assert page.locator(".matrix .box b").all_inner_texts() == ["pass", "fail"]
    captions = " ".join(page.locator(".score.fail figcaption").all_inner_texts())
    for words in ("ratio to the", "envelope", "first divergence", "The difference"):
        assert words in captions
    assert page.locator(".score.fail img:visible").count() == 3
    assert "member-3/run" in page.locator("summary", has_text="SIGKILL").inner_text()
    assert "momentum" in page.inner_text(".timers") and "could not be shown" not in page.content()
    assert ElementTree.parse("results.xml").getroot().get("failures") == "1"
    assert Path("summary.md").read_text().startswith("## demo: failed")
    assert show(tmp_path / "index.html").locator(".index tbody tr").count() == 1
    assert Path("demo.zip").exists()


def test_a_box_is_pending_until_all_its_scores_are_in_unless_one_has_failed():
    scores = [
        ScoreRecord("pass", "", experiment="e", build="a", check="suite"),
        ScoreRecord("fail", "", experiment="e", build="b", check="suite"),
    ]

    rows = matrix(scores, [("e", build, "suite") for build in "abc"]).rows

    assert [boxes[0].outcome for _, boxes in rows] == ["pending", "fail", "pending"]


def test_with_forty_experiments_the_failures_are_on_the_first_screen(database, tmp_path, show):
    names = [f"case-{number}" for number in range(40)]
    add_campaign(database, tmp_path, experiments=names, members=3, failing=["case-17", "case-39"])

    page = show(report())

    rows = page.locator(".matrix tbody th").all_inner_texts()
    assert rows[:2] == ["case-17", "case-39"] and sorted(rows) == sorted(names)
    assert all(box.bounding_box()["y"] < 700 for box in page.locator(".matrix .fail").all())
    assert page.inner_text(".lead") == "80 scores: 2 failed, 78 passed."
    page.locator(".matrix .pass a").last.click()
    page.locator(".score.pass .finding:visible").wait_for()


def test_hostile_names_stay_text(database, tmp_path, show, monkeypatch):
    def section(score):
        name = score.experiment
        plot = Plot(name, lambda figure: figure.subplots().set_title(name), (2, 1))
        return [Paragraph(name + "\ud800"), Listing(name), Table(name, [name], [[name]]), plot]

    explain_with(monkeypatch, section)
    for day in range(2):
        names = {"name": HOSTILE[0], "experiments": HOSTILE, "builds": HOSTILE[:3]}
        add_campaign(database, tmp_path, **names, day=day, members=3, failing=HOSTILE)

    page = show(report("--all", "--junit", "j.xml"))
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")

    assert page.inner_text("h1 bdi") == HOSTILE[0]
    assert page.locator(".matrix tbody th").all_text_contents() == HOSTILE
    assert page.locator("script, [onerror], img:not([src^='data:image/png'])").count() == 0
    assert page.evaluate("[...document.images].filter(each => each.naturalWidth).length") == 8
    assert page.locator("footer").count() == 1 and "could not be shown" not in page.content()
    assert [suite.get("name") for suite in ElementTree.parse("j.xml").getroot()] == HOSTILE
    for width in (1280, 600):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_history_names_the_revision_of_a_step_and_the_index_follows(database, tmp_path, show):
    campaigns = [
        add_campaign(
            database,
            tmp_path,
            builds=["cpu", "gpu"],
            members=1,
            day=day,
            radiation=1.5 if day >= 12 else 1,
            failing=["global"] * (day == 5),
        )
        for day in range(20)
    ]
    revision = campaigns[12]["builds"][0]["source"]["revision"]

    page = show(report("--all"))

    chart = page.locator(".trend", has_text="gpu: total/physics/radiation")
    size, _, named, _ = chart.locator(".change").inner_text().split()
    assert float(size.rstrip("%")) == pytest.approx(50, abs=3) and named == revision[:12]
    marks = (
        page.locator(".strip").last.locator("i").evaluate_all("all => all.map(i => i.className)")
    )
    assert marks == ["pass"] * 5 + ["fail"] + ["pass"] * 14
    assert page.locator(".index tbody tr").count() == 20
    assert show(report(campaigns[11]["_id"])).locator(".change").count() == 0


def test_a_part_that_raises_does_not_lose_the_report(database, tmp_path, monkeypatch):
    def section(score):
        if score.outcome == "pass":
            raise KeyError("no such detail")
        return [Plot("The map", lambda figure: 1 / 0), Paragraph("still here")]

    explain_with(monkeypatch, section)
    monkeypatch.setattr(reporting, "attempts_part", lambda *_: [][0])
    campaign = add_campaign(database, tmp_path, failing=["global"])

    html = write_report(database, campaign["_id"]).read_text()

    for text in ("no such detail", "ZeroDivisionError", "IndexError", "still here", "radiation"):
        assert text in html


def test_the_closing_report_draws_only_failures_and_says_how_to_get_more(
    database, tmp_path, monkeypatch
):
    drawn = []
    explain_with(monkeypatch, lambda s: [Plot("", lambda _: drawn.append(s.build), (1, 1))])
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    campaign = add_campaign(database, tmp_path, failing=["global"])
    Path(campaign["directory"]).mkdir()

    path = write_report(database, campaign["_id"])

    assert path == Path(campaign["directory"], "report.html") and drawn == ["mixed"]
    assert "--experiment global --build gpu" in path.read_text()
    assert "## nightly: failed" in (tmp_path / "summary.md").read_text()
    report("--experiment", "global", "--build", "gpu")
    assert drawn == ["mixed", "gpu"]
    assert "did you mean 'gpu'" in report("--build", "gpuu", code=2)


def test_thousands_of_members_make_a_small_report(database, tmp_path):
    campaign = add_campaign(database, tmp_path, members=2000)

    html = write_report(database, campaign["_id"]).read_text()

    assert len(html) < 200_000 and "×2,001" in html and "could not be shown" not in html  # noqa: RUF001


@pytest.mark.parametrize("state", ["running", "cancelled"])
def test_an_unfinished_campaign_is_green_in_no_format(database, tmp_path, state):
    leases.acquire(database, add_campaign(database, tmp_path)["_id"])
    database[CAMPAIGNS].update_many({}, {"$set": {"state": state, "finished": None}})

    view = json.loads(report("--json", "--junit", "j.xml", "--markdown", "m.md"))

    assert view["state"] == state and "No verdict" in Path(view["report"]).read_text()
    assert ElementTree.parse("j.xml").getroot().get("errors") == "1"
    assert Path("m.md").read_text().startswith(f"## nightly: {state}")


def test_a_score_that_was_never_reached_shows_its_cause_and_log(database, tmp_path):
    cell = add_campaign(database, tmp_path)["cells"][0]
    database[ATTEMPTS].delete_one({"_id": cell.pop("attempt")})
    cell |= {"error": "gpu/run failed: exit code 9", "log_tail": "CUDA out of memory"}
    database[CAMPAIGNS].update_many({}, {"$set": {"state": "broken", "cells.0": cell}})

    html = Path(report()).read_text()

    assert "1 reached no verdict" in html and "<pre>CUDA out of memory</pre>" in html


SECONDS = st.floats(0, 1e7)
KINDS = st.sampled_from(["run", "failed", "queued", "analysis"])


@given(st.lists(st.tuples(st.integers(0, 40), KINDS, SECONDS, SECONDS), min_size=1))
def test_every_kind_of_attempt_is_painted_inside_the_chart(drawn):
    chart = timeline([Span("e", f"b/member-{n}/run", "b", *rest) for n, *rest in drawn])

    bars = [bar for lane in chart.lanes for track in lane.tracks for bar in track]
    assert {bar.kind for bar in bars} == {kind for _, kind, _, _ in drawn}
    assert all(0 <= bar.left < bar.right <= WIDTH for bar in bars)
    assert 2 <= len(chart.ticks) <= 9
