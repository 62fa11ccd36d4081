"""The kinds of check. To add one, write its file and name its class here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..check import Check

KINDS = {
    "ensemble": "ensemble:EnsembleCheck",
    "performance": "performance:PerformanceCheck",
    "golden": "golden:GoldenCheck",
    "suite": "suite:SuiteCheck",
    "skill": "skill:SkillCheck",
    "evaluate": "evaluate:EvaluateCheck",
    "probtest": "probtest:ProbtestCheck",
}


def check_class(kind: str) -> type["Check"]:
    found: type[Check] = resolve_name(f"{__name__}.{KINDS[kind]}")
    return found
