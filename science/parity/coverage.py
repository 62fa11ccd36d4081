"""Which of the reference's cases the model reproduces, and which it could."""

from collections.abc import Mapping
from typing import Any

from .settings import Case, ParityFile


def coverage(settings: ParityFile, outcomes: Mapping[str, str]) -> dict[str, Any]:
    """Go through the catalogue, given the latest outcome of the scenarios that have one.

    A case is validated if it has scenarios that must match, all of them passed, and none of its
    other scenarios went wrong.
    """
    catalogue = settings.catalogue or {s.case: Case() for s in settings.scenarios.values()}
    cases = []
    for name, case in catalogue.items():
        own = {key: s.expect for key, s in settings.scenarios.items() if s.case == name}
        matching = [key for key, expect in own.items() if expect == "match"]
        if any(outcomes.get(key, "pass") != "pass" for key in own):
            state = "failed"
        elif matching:
            state = "validated" if all(key in outcomes for key in matching) else "not run"
        else:
            state = "no scenario"
        cases.append(
            {"name": name, **dict(case), "state": state, "control": "fails" in own.values()}
        )
    return {
        "cases": cases,
        "total": len(cases),
        "validated": sum(case["state"] == "validated" for case in cases),
        "implementable": sum(not case.missing for case in catalogue.values()),
    }
