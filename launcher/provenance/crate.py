"""A campaign as an RO-Crate 1.1 that follows the Process Run Crate profile 0.5."""

import shutil
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import orjson

from ... import __version__
from ...science.errors import ProbworksError
from ...tasks.pins import SAMPLED, pin, sampled
from .trace import Trace, utc

PROFILE = "https://w3id.org/ro/wfrun/process/0.5"
_TERMS = "https://w3id.org/ro/terms/workflow-run#"
_CONTEXT = [
    "https://w3id.org/ro/crate/1.1/context",
    {"sha256": f"{_TERMS}sha256", "environment": f"{_TERMS}environment"},
]
_NOTED = ("seed", "amplitude", "revision", "host", "slurm_job")

MAX_LINKED_INPUTS = 20
"""More are linked as one collection, or the crate would grow with members times inputs."""

Link = dict[str, str]


class _Graph:
    """The entities of a crate. Each is added once, and then known by its link."""

    def __init__(self, trace: Trace, with_data: bool) -> None:
        self.trace, self.with_data = trace, with_data
        self.entities: dict[str, dict[str, Any]] = {}
        self.payload: dict[str, tuple[Path, str]] = {}
        """Name in the crate -> the file to copy, and its pin."""
        self.value = cache(self._value)

    def add(self, key: str, kind: str, **properties: Any) -> Link:
        given = {name: value for name, value in properties.items() if value not in (None, [], "")}
        self.entities.setdefault(key, {"@id": key, "@type": kind, **given})
        return {"@id": key}

    def _value(self, name: str, value: str) -> Link:
        key = f"#value/{quote(name, safe='')}/{quote(value, safe='')}"
        return self.add(key, "PropertyValue", name=name, value=value)

    def file(self, folder: str, entry: dict[str, str], *, ours: bool = True) -> Link:
        path, pinned = entry["path"], entry["sha256"]
        path = path if path.startswith("/") else f"{folder}/{path}"
        key, inside = f"file://{quote(path)}", f"{self.trace['directory']}/"
        if self.with_data and ours and path.startswith(inside):
            name = f"data/{path.removeprefix(inside)}"
            self.payload[name], key = (Path(path), pinned), quote(name)
        elif self.entities.get(key, {}).get("identifier", pinned) != pinned:
            key += f"#{pinned}"  # a program that was rebuilt during the campaign
        whole = None if pinned.startswith(SAMPLED) else pinned
        return self.add(key, "File", name=path.rpartition("/")[2], sha256=whole, identifier=pinned)

    def results(self, attempt: dict[str, Any]) -> list[Link]:
        return [self.file(attempt["directory"], entry) for entry in attempt.get("files", ())]

    def action(self, attempt: dict[str, Any], used: list[Link], made: list[Link]) -> Link:
        setup = self.trace["setups"][attempt["setup"]]
        programs = [
            self.file(attempt["directory"], e, ours=False) for e in setup.get("executables", ())
        ]
        if attempt["kind"] == "run":
            tool = self.add(
                f"#build/{quote(attempt['build'])}/{attempt.get('revision') or ''}",
                "SoftwareApplication",
                name=attempt["build"],
                softwareVersion=attempt.get("revision"),
            )
        else:
            version = setup.get("packages", self.trace["packages"]).get("probworks", __version__)
            tool = self.add(
                f"#probworks/{version}",
                "SoftwareApplication",
                name="probworks",
                softwareVersion=version,
            )
        noted = [self.value(k, str(attempt[k])) for k in _NOTED if attempt.get(k) is not None]
        start = datetime.fromisoformat(attempt["start"])
        status = "Completed" if attempt["outcome"] == "completed" else "Failed"
        return self.add(
            f"#attempt/{quote(attempt['id'])}",
            "CreateAction",
            name=f"{attempt['step']}, attempt {attempt['number']}",
            description=attempt.get("command") or f"The step {attempt['step']}",
            instrument=tool,
            agent=self.add("#user", "Person", name=self.trace["user"]),
            startTime=attempt["start"],
            endTime=utc(start + timedelta(seconds=attempt.get("wall_seconds") or 0)),
            actionStatus=f"http://schema.org/{status}ActionStatus",
            error=attempt.get("cause") if status == "Failed" else None,
            environment=[self.value(*pair) for pair in setup.get("environment", {}).items()],
            object=[*used, *programs, *noted],
            result=made,
        )


def _describe(graph: _Graph, license_: str) -> dict[str, Any]:
    trace = graph.trace
    conforms = {"@id": "https://w3id.org/ro/crate/1.1"}
    graph.add("ro-crate-metadata.json", "CreativeWork", about={"@id": "./"}, conformsTo=conforms)
    for name, text in (("definition", "The frozen definition"), ("provenance", "The full record")):
        graph.add(f"{name}.json", "File", name=text, encodingFormat="application/json")
    inputs: dict[str, list[Link]] = {}
    for entry in trace["inputs"]:
        for experiment in entry["experiments"]:
            inputs.setdefault(experiment, []).append(graph.file("", entry))
    for experiment, links in inputs.items():
        if len(links) > MAX_LINKED_INPUTS:
            key, name = f"#inputs/{quote(experiment)}", f"The inputs of {experiment}"
            inputs[experiment] = [graph.add(key, "Collection", name=name, hasPart=links)]
    files = {attempt["id"]: graph.results(attempt) for attempt in trace["attempts"]}
    scores: dict[str, list[Link]] = {}
    for number, score in enumerate(trace["scores"]):
        link = graph.add(
            f"#score/{number}",
            "PropertyValue",
            name="/".join(filter(None, map(score.get, ("experiment", "build", "check", "name")))),
            value=score["outcome"],
            description=score["summary"],
        )
        scores.setdefault(score["attempt"], []).append(link)
    actions = []
    for attempt in trace["attempts"]:
        used = [link for need in attempt.get("needs", ()) for link in files.get(need, ())]
        if attempt["kind"] == "run" and attempt["campaign"] == trace["id"]:
            used += [{"@id": "definition.json"}, *inputs.get(attempt["experiment"], ())]
        made = [*files[attempt["id"]], *scores.get(attempt["id"], ())]
        actions.append(graph.action(attempt, used, made))
    graph.add(
        "./",
        "Dataset",
        name=f"Validation campaign {trace['name']}",
        description=f"The probworks campaign {trace['id']}. Its state: {trace['state']}.",
        identifier=trace["id"],
        datePublished=utc(datetime.now(UTC)),
        license=license_,
        conformsTo=graph.add(PROFILE, "CreativeWork", name="Process Run Crate", version="0.5"),
        hasPart=[{"@id": key} for key, each in graph.entities.items() if each["@type"] == "File"],
        mentions=[*actions, *({"@id": f"#score/{n}"} for n in range(len(trace["scores"])))],
    )
    return {"@context": _CONTEXT, "@graph": list(graph.entities.values())}


def _copy(payload: dict[str, tuple[Path, str]], folder: Path) -> None:
    """Copy files in, and hold the copies against their pins."""
    for name, (source, _) in payload.items():
        if not source.is_file():
            raise ProbworksError(f"{source} is gone. Export without --data to keep only hashes.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    whole = pin(folder / name for name, (_, old) in payload.items() if not old.startswith(SAMPLED))
    for name, (source, recorded) in payload.items():
        if recorded != (whole.get(folder / name) or sampled(folder / name)):
            raise ProbworksError(f"{source} has changed since the campaign wrote it.")


def write_crate(trace: Trace, target: Path, *, with_data: bool, license_: str) -> None:
    """Write a new folder, or an archive if `target` ends in `.zip`; whole or not at all."""
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise ProbworksError(f"{target} already exists. Name a new folder or .zip file.")
    graph = _Graph(trace, with_data)
    documents = {
        "ro-crate-metadata.json": _describe(graph, license_),
        "definition.json": trace["definition"],
        "provenance.json": trace,
    }
    target = target.absolute()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        made = Path(scratch, "crate")
        made.mkdir()
        for name, document in documents.items():
            (made / name).write_bytes(orjson.dumps(document))
        _copy(graph.payload, made)
        if target.suffix.lower() == ".zip":
            made = Path(shutil.make_archive(str(made), "zip", made))
        made.replace(target)
