from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from probworks.reports import markdown
from probworks.reports.blocks import Plot
from probworks.reports.figures import save_plot
from probworks.reports.junit import junit_xml
from probworks.suites.record import ScoreRecord

SCORES = [
    ScoreRecord("pass", "all within", experiment="a", build="gpu", check="ensemble"),
    ScoreRecord("fail", "T is 7x", experiment="a", build="bug", check="ensemble"),
    ScoreRecord("error", "crashed", experiment="b", build="gpu", check="suite", name="mass"),
    ScoreRecord("n/a", "no history", experiment="b", build="gpu", check="performance"),
]


def test_junit_has_a_case_for_each_score():
    root = ElementTree.fromstring(junit_xml("port", SCORES))

    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4111")
    assert [(c.get("classname"), c.get("name"), c[0].tag) for c in root.iter("testcase")] == [
        ("a.gpu", "ensemble", "system-out"),
        ("a.bug", "ensemble", "failure"),
        ("b.gpu", "suite: mass", "error"),
        ("b.gpu", "performance", "skipped"),
    ]


def test_junit_is_not_green_when_nothing_was_judged():
    for scores in ([], SCORES[3:]):
        assert ElementTree.fromstring(junit_xml("port", scores)).get("errors") == "1"


@given(st.text(st.characters(exclude_categories=())))
def test_junit_is_well_formed_for_any_text(text):
    xml = junit_xml(text, [ScoreRecord("fail", text, name=text, experiment=text)])

    assert len(ElementTree.fromstring(xml.encode()).findall(".//failure")) == 1


@given(st.lists(st.sampled_from([*"\\`*_[]()<>&|~#! a", "&amp;", "<b>", "http://x.y"])))
def test_a_markdown_parser_reads_back_the_text_of_a_cell(pieces):
    text = "".join(pieces)
    tokens = MarkdownIt("js-default", {"html": True}).parse(markdown.table(["h"], [[text]]))

    _, cell = (token for token in tokens if token.type == "inline")
    assert {child.type for child in cell.children} <= {"text"}
    assert "".join(child.content for child in cell.children) == text.strip()


def test_markdown_gives_the_verdict_and_failures_first():
    lines = markdown.scores_markdown("port", SCORES[:2]).splitlines()

    assert lines[0] == "## port: failed"
    assert lines[4] == "| ❌ fail | a / bug / ensemble | T is 7x |"


def test_the_step_summary_is_appended_to_within_githubs_limit(tmp_path, monkeypatch):
    summary = tmp_path / "summary.md"
    summary.write_text("earlier")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))

    markdown.append_step_summary("é line\n" * 200_000)

    assert summary.read_text().startswith("earlier\né line\n")
    assert summary.stat().st_size < 1 << 20


def test_a_name_that_looks_like_a_formula_is_drawn_as_text(tmp_path):
    def draw(figure):
        axes = figure.subplots()
        axes.semilogy([1e-14, 1e-3])
        axes.set_xticks([0], [r"$\nosuch{$"])

    save_plot(Plot("", draw), tmp_path / "plot.svg")

    drawn = (tmp_path / "plot.svg").read_text()
    assert r"$\nosuch{$" in drawn and "1e-12" in drawn and "mathdefault" not in drawn
