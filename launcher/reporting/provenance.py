"""The report's provenance: what changed since an earlier campaign, the lineage, and the facts."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from ...db.records import Campaign, Cell, Database, list_campaigns
from ...reports.cells import gravest_first
from ...suites.record import ScoreRecord
from ...templates.render import render
from ..provenance.facts import IN_RUN, Facts, differences, facts, folded, folded_differences
from ..provenance.lineage import DESCRIBED, lineage
from ..provenance.trace import with_ancestors

MAX_FACTS = 400
"""Of one topic."""
MAX_LINEAGES = 6
MAX_LINES = 60
"""Of one lineage."""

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


class Provenance:
    def __init__(self, database: Database, campaign: Campaign) -> None:
        self._database, self._campaign = database, campaign

    @cached_property
    def _facts(self) -> Facts:
        return facts(self._database, self._campaign)

    @cached_property
    def _since(self) -> dict[str, Any] | None:
        """Compare with the last campaign of this name that passed, else with the last judged."""
        campaign = self._campaign
        if campaign["state"] in ("running", "cancelled"):  # all it has yet to do would differ
            return None
        before = {"name": campaign["name"], "created": {"$lt": campaign["created"]}}
        for state in ("passed", "failed"):
            for earlier in list_campaigns(self._database, before | {"state": state}, limit=1):
                changes = differences(facts(self._database, earlier), self._facts)
                return {"campaign": earlier, "changes": folded_differences(changes)}
        return None

    def remarks(self) -> str:
        """Give what a reader of the verdict should know at once."""
        pins: dict[str, set[str]] = {}
        for key, values in self._facts.items():
            if key.topic == "executable" and not key.name.startswith(IN_RUN):
                pins.setdefault(key.name, set()).update(values)
        builds = self._campaign["builds"]
        changes = self._since["changes"] if self._since else ()
        return render(
            "report/remarks.html.j2",
            since=self._since,
            topics=list(dict.fromkeys(change["topic"] for change in changes)),
            swapped=[name for name, seen in pins.items() if len(seen) > 1],
            dirty=[build["name"] for build in builds if (build["source"] or {}).get("dirty")],
        )

    def _lineages(self, cells: Sequence[Cell], scores: Sequence[ScoreRecord]) -> list[str]:
        urgency: dict[tuple[str, str, str], int] = {}
        for score in sorted(scores, key=lambda score: gravest_first(score.outcome)):
            urgency.setdefault((score.experiment, score.build, score.check), len(urgency))
        scored = [cell for cell in cells if "attempt" in cell]
        scored.sort(key=lambda c: urgency.get((c["experiment"], c["build"], c["check"]), 0))
        ids = [cell["attempt"] for cell in scored[:MAX_LINEAGES]]
        found = with_ancestors(self._database, {"_id": {"$in": ids}}, DESCRIBED)
        attempts = {attempt["_id"]: attempt for attempt in found}
        walks = (list(lineage(each, attempts, self._campaign["_id"])) for each in ids)
        return ["\n".join(line[2:] for line in lines[:MAX_LINES]) for lines in walks]

    def part(self, cells: Sequence[Cell], scores: Sequence[ScoreRecord]) -> str:
        topics = []
        for topic, group in groupby(self._facts.items(), lambda fact: fact[0].topic):
            rows = [(builds, key.name, values) for key, builds, values in folded(group)]
            if topic == "definition":
                rows.insert(0, ("", "SHA-256", [self._campaign["definition_sha256"]]))
            opened = topic in ("source", "executable") and len(rows) <= 12
            topics.append({"title": _TOPICS[topic], "rows": rows, "opened": opened})
        lineages = self._lineages(cells, scores)
        return render(
            "report/provenance.html.j2",
            since=self._since,
            lineages=lineages,
            untraced=sum("attempt" in cell for cell in cells) - len(lineages),
            topics=topics,
            most=MAX_FACTS,
        )
