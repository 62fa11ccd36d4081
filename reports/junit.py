"""Scores as JUnit XML, which CI systems show as test results."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..science.files import write_text
from ..suites.record import ScoreRecord, worst

_TAGS = {"fail": "failure", "error": "error", "n/a": "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _counts(scores: Sequence[ScoreRecord]) -> dict[str, str]:
    count = Counter(score.outcome for score in scores)
    return {
        "tests": str(len(scores)),
        "failures": str(count["fail"]),
        "errors": str(count["error"]),
        "skipped": str(count["n/a"]),
    }


def junit_xml(title: str, scores: Sequence[ScoreRecord]) -> str:
    """Give one test suite for each experiment and one test case for each score.

    CI shows skipped tests as green, so scores that judged nothing get an error beside them.
    """
    if worst(score.outcome for score in scores) == "n/a":
        scores = [*scores, ScoreRecord("error", "Nothing was judged.", name="verdict")]
    experiments: dict[str, list[ScoreRecord]] = {}
    for score in scores:
        experiments.setdefault(score.experiment or title, []).append(score)

    root = Element("testsuites", _counts(scores), name=title)
    for experiment, own in experiments.items():
        suite = SubElement(root, "testsuite", _counts(own), name=experiment)
        for score in own:
            case = SubElement(
                suite,
                "testcase",
                classname=".".join(filter(None, (experiment, score.build))),
                name=": ".join(filter(None, (score.check, score.name))) or title,
            )
            if score.outcome == "pass":
                SubElement(case, "system-out").text = score.summary
            else:
                SubElement(case, _TAGS[score.outcome], message=score.summary).text = score.summary
    indent(root)
    body = _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def write_junit(path: Path, title: str, scores: Sequence[ScoreRecord]) -> None:
    write_text(path, junit_xml(title, scores))
