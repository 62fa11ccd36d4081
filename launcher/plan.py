"""From a definition to the tasks of a workflow."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..db.records import Cell, Database, Runs
from ..db.workflow import Draft
from ..science.errors import ProbworksError
from ..tasks.order import Order
from ..tasks.run import run_model
from ..tasks.step import Step
from .baseline import Baseline
from .clock import clock_text
from .definition import Definition
from .experiment import Planned
from .freezer import Freezer

MAX_TASKS = 100_000
"""The workflow document, which MongoDB caps at 16 MB, holds about 140,000."""

_OUTPUT_WAIT = {"local": 10.0, "slurm": 60.0}
_QUEUE_ADAPTER = {
    "partition": "queue",
    "account": "account",
    "qos": "qos",
    "nodes": "nodes",
    "tasks": "ntasks",
    "cpus": "cpus_per_task",
    "gpus": "gpus",
    "memory": "mem",
}


@lru_cache(maxsize=1024)
def folder_name(name: str) -> str:
    """Give a name as one harmless part of a path; different names give different parts."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}", name):
        return name
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:40] or "x"
    return f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _group(step: Step) -> str:
    """Give `cpu/member-N/run` for `cpu/member-7/run`. A build's name is left as it is."""
    head, _, rest = step.name.partition("/")
    own = "" if head != step.build else f"{head}/"
    return own + re.sub(r"(?<=[a-z]-)\d+(?=/|$)", "N", rest if own else step.name)


@dataclass
class Plan:
    """Walks from the steps that give scores to all that they need."""

    campaign: str
    directory: Path
    definition: Definition
    baseline: Baseline | None = None
    orders: dict[str, Order] = field(default_factory=dict)
    parents: dict[str, list[str]] = field(default_factory=dict)
    cells: list[Cell] = field(default_factory=list)
    kept: set[str] = field(default_factory=set)
    restored: set[str] = field(default_factory=set)

    def add_experiments(
        self,
        folder: Path,
        freezer: Freezer,
        revisions: Mapping[str, str],
        connect: Callable[[], Database],
    ) -> None:
        experiments = self.definition.resolved()
        for name, settings in experiments.items():
            ids, amplitude = settings.ensemble.ids, settings.ensemble.amplitude
            if self.baseline:
                ids, amplitude = self.baseline.ensemble(name, only=len(experiments) == 1)
            planned = Planned(
                name,
                settings,
                self.definition,
                folder,
                self.reference,
                ids,
                amplitude,
                revisions,
                freezer,
                connect,
            )
            if not settings.checks:
                raise ProbworksError(
                    f"Experiment {name!r} has no checks, so nothing would be judged."
                )
            for kind, check in settings.checks.items():
                steps = check.plan(planned)
                if not steps:
                    raise ProbworksError(f"The {kind} check of {name!r} has no build to judge.")
                for step in steps:
                    self._add(planned, step)
                    self.cells.append(
                        Cell(
                            step=f"{name}/{step.name}",
                            experiment=name,
                            build=step.build,
                            check=kind,
                        )
                    )
        if self.baseline and not self.restored:
            raise ProbworksError(
                f"No check of this campaign uses the baseline {self.baseline.name!r}."
            )
        if self.definition.member_output == "delete":
            self._prune_members()

    @property
    def reference(self) -> str | None:
        stated = self.definition.reference
        if stated or not self.baseline:
            return stated
        taken = self.baseline.reference in self.definition.builds
        return f"{self.baseline.reference} (baseline)" if taken else self.baseline.reference

    def _folder(self, name: str) -> str:
        return "/".join([str(self.directory), *map(folder_name, name.split("/"))])

    def _add(self, experiment: Planned, step: Step) -> None:
        name = f"{experiment.name}/{step.name}"
        if name in self.orders or name in self.restored:
            return
        if len(self.orders) >= MAX_TASKS:
            raise ProbworksError(f"The campaign has over {MAX_TASKS:,} tasks, the limit. Split it.")
        if step.keep and step.build == experiment.reference:
            if self.baseline:
                self.baseline.restore(
                    experiment.name, step.name.partition("/")[2], self._folder(name)
                )
                self.restored.add(name)
                return
            self.kept.add(name)
        needs = {
            key: [f"{experiment.name}/{s.name}" for s in steps] for key, steps in step.needs.items()
        }
        for steps in step.needs.values():
            for parent in steps:
                self._add(experiment, parent)
        above = dict.fromkeys(parent for names in needs.values() for parent in names)
        self.parents[name] = [parent for parent in above if parent not in self.restored]
        self.orders[name] = self._order(experiment, step, name, needs)

    def _order(
        self, experiment: Planned, step: Step, name: str, needs: Mapping[str, list[str]]
    ) -> Order:
        definition, is_run = self.definition, step.function is run_model
        if is_run and not step.params["command"]:
            raise ProbworksError(
                f"A check needs the build {step.build!r} to run, but it has no command."
            )
        build = definition.builds[step.build] if step.as_build else None
        env = experiment.settings.env
        if build:
            own = definition.experiments.get(experiment.name)
            env = env | build.env | (own.env if own else {})
        env = env | {
            "PROBWORKS_CAMPAIGN_DIR": str(experiment.folder),
            "PROBWORKS_BUILD": step.build,
            "PROBWORKS_EXPERIMENT": experiment.name,
        }
        if is_run:
            env |= {
                f"PROBWORKS_{k.upper()}": repr(step.params[k])
                for k in ("member", "seed", "amplitude")
            }
        wait = definition.output_wait
        return Order(
            campaign=self.campaign,
            step=name,
            folder=self._folder(name),
            function=f"{step.function.__module__}:{step.function.__qualname__}",
            params=step.params,
            needs={key: list(map(self._folder, names)) for key, names in needs.items()},
            experiment=experiment.name,
            build=step.build,
            member=step.params["member"] if is_run else None,
            group=f"{experiment.name}/{_group(step)}",
            env=env,
            resources=build.resources.plain() if build else self._analysis_resources(),
            alone=step.as_build,
            isolated=step.isolated,
            retries=definition.retries,
            output_wait=_OUTPUT_WAIT[definition.executor] if wait is None else wait,
        )

    def _analysis_resources(self) -> dict[str, Any]:
        builds = self.definition.builds
        model = (builds.get(self.reference or "") or next(iter(builds.values()))).resources
        shared = {key: value for key in ("account", "cluster") if (value := getattr(model, key))}
        return shared | self.definition.analysis.plain()

    def _prune_members(self) -> None:
        readers = Counter(parent for above in self.parents.values() for parent in above)
        for name, above in self.parents.items():
            members = [self.orders[p] for p in above if self.orders[p].member and readers[p] == 1]
            self.orders[name] = replace(self.orders[name], prune=[run.folder for run in members])

    def runs(self) -> list[Runs]:
        members = defaultdict(list)
        for order in self.orders.values():
            if order.member is not None:
                members[order.experiment, order.build].append(order.member)
        spans: list[Runs] = []
        for (experiment, build), ids in members.items():
            for index, member in enumerate(sorted(ids)):
                if index and spans[-1]["last"] == member - 1:
                    spans[-1]["last"] = member
                else:
                    spans.append(
                        Runs(experiment=experiment, build=build, first=member, last=member)
                    )
        return spans

    def drafts(self) -> list[Draft]:
        """Give the tasks, parents first. Later steps and unperturbed runs are the more urgent."""
        scoring = {cell["step"] for cell in self.cells}
        depths: dict[str, int] = {}
        drafts = []
        for name, order in self.orders.items():
            depths[name] = max((depths[parent] + 1 for parent in self.parents[name]), default=0)
            priority = 1000 * self.definition.priority + 2 * depths[name] + (order.member == 0)
            progress = {"campaign": self.campaign, "group": order.group, "priority": priority}
            progress |= {"counted": 0, "faults": {}, "alone": order.alone}
            progress |= {"scores": name in scoring, "keep": name in self.kept}
            spec = {**rocket_spec(order), "_priority": priority, "probworks": progress}
            drafts.append(Draft(name, spec, self.parents[name]))
        return drafts


def rocket_spec(order: Order) -> dict[str, Any]:
    """Give what stock `rlaunch` and `qlaunch --reserve` need. A PyTask is read without imports."""
    task = {
        "_fw_name": "PyTask",
        "func": "probworks.tasks.rocket.run",
        "stored_data_varname": "probworks",
    }
    queue = {
        theirs: order.resources[ours]
        for ours, theirs in _QUEUE_ADAPTER.items()
        if ours in order.resources
    }
    if "time" in order.resources:
        queue["walltime"] = clock_text(order.resources["time"])
    return {
        "_tasks": [{**task, "inputs": ["probworks_step", "probworks"]}],
        # By default the task's name would be pasted into the job script.
        "_queueadapter": {**queue, "job_name": "probworks"},
        "probworks_step": order.dumps(),
    }
