"""Adding members to a campaign."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from ..db import workflow
from ..db.records import CAMPAIGNS, Campaign, Database
from ..db.task import among, find_tasks, stamp
from ..science.errors import ProbworksError
from ..science.files import write_text
from ..science.settings import validate
from ..tasks.order import Order
from .definition import Definition, Ensemble
from .plan import Plan
from .steering import redo, require_workflow, reread_sources
from .submit import fill


def _with_members(frozen: str, members: int) -> Mapping[str, object]:
    given = json.loads(frozen)
    own = [
        e["ensemble"]
        for e in given.get("experiments", {}).values()
        if "members" in e.get("ensemble", {})
    ]
    for ensemble in (given.setdefault("ensemble", {}), *own):
        before = ensemble.get("members", Ensemble().members)
        ids = before if isinstance(before, list) else range(1, before + 1)
        more = range(max(ids) + 1, max(ids) + 1 + members - len(ids))
        ensemble["members"] = [*ids, *more] if isinstance(before, list) else max(before, members)
    return dict(given)


def _graft(database: Database, name: str, plan: Plan) -> tuple[int, list[int]]:
    """Add the plan's new tasks. Give their number, and the tasks that now need other results."""
    tasks = {task.name: task for task in find_tasks(database, among([name]))}
    drafts = plan.drafts()
    new = [draft for draft in drafts if draft.name not in tasks]
    ids = {name: task.fw_id for name, task in tasks.items()}
    ids |= zip(
        (d.name for d in new), workflow.take_ids(database, "next_fw_id", len(new)), strict=True
    )
    if new:
        database.fireworks.insert_many(workflow.new_firework(d, ids[d.name]) for d in new)
    graph = workflow.graph_of(database, name)
    parents = {fw_id: graph.parents.get(fw_id, []) for fw_id in graph.children}
    states = {f"fw_states.{fw_id}": "WAITING" for fw_id in ids.values() if fw_id not in parents}
    parents |= {ids[draft.name]: [ids[parent] for parent in draft.parents] for draft in drafts}
    workflow.update_unlocked(database, name, workflow.link_fields(parents) | states)
    changed = []
    for draft in drafts:
        task = tasks.get(draft.name)
        if task and Order.loads(task.order).needs != plan.orders[task.name].needs:
            order = {"spec.probworks_step": draft.spec["probworks_step"], "updated_on": stamp()}
            database.fireworks.update_one({"fw_id": task.fw_id}, {"$set": order})
            changed.append(task.fw_id)
    return len(new), changed


def extend(database: Database, campaign: Campaign, members: int) -> int:
    """Grow every ensemble to `members`, and redo what they feed. Give the number of new tasks."""
    name, folder = campaign["_id"], Path(campaign["folder"])
    require_workflow(database, campaign)
    if campaign["baseline"]:
        raise ProbworksError(f"{name} takes its members from a baseline, so none can be added.")
    definition = validate(
        Definition,
        _with_members(campaign["definition"], members),
        source="--members",
        folder=folder,
    )
    reread_sources(database, campaign, [campaign["reference"] or ""])
    plan = Plan(name, Path(campaign["directory"]), definition)
    freezer = fill(plan, folder, campaign["builds"], lambda: database)
    if plan.runs() == campaign["runs"]:
        raise ProbworksError(f"No ensemble of {name} has fewer than {members} members.")
    added, changed = _graft(database, name, plan)
    frozen = definition.frozen()
    write_text(freezer.folder / "definition.json", frozen)
    digest = hashlib.sha256(frozen.encode()).hexdigest()
    update = {"definition": frozen, "definition_sha256": digest, "runs": plan.runs()}
    redo(database, campaign, changed)
    database[CAMPAIGNS].update_one({"_id": name}, {"$set": update})
    return added
