"""What a campaign or one of its builds was made of, as flat facts to list or compare."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...db.records import ATTEMPTS, Campaign, Database, find_attempts
from ...db.view import load_scores
from .trace import SETUP, definition, setup_of

TOPICS = (
    *("source", "executable", "input", "definition", "baseline"),
    *("machine", "module", "environment", "package", "result", "score"),
)
_OF_ATTEMPTS = ("machine", "module", "environment")
"""Without a build, a fact of these topics is about the analysis steps."""


class Key(NamedTuple):
    topic: str
    build: str
    """Empty for what holds for the whole campaign."""
    name: str


Facts = dict[Key, list[str]]
"""A fact has several values where attempts differed: in their host, say."""

_Found = Iterator[tuple[str, str, str, Any]]


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flattened(item, f"{name}.{key}" if name else key)
    else:
        yield name, value


def _submitted(campaign: Campaign) -> _Found:
    defined = definition(campaign)
    for build, settings in defined.pop("builds", {}).items():
        yield from (("definition", build, *pair) for pair in _flattened(settings))
    yield from (("definition", "", *pair) for pair in _flattened(defined))
    for entry in campaign["builds"]:
        yield from (("source", entry["name"], *pair) for pair in (entry["source"] or {}).items())
    for frozen in campaign["frozen"]:
        yield "input", "", frozen["origin"], frozen["sha256"]
    kept = {
        key: value for key, value in (campaign["baseline"] or {}).items() if key != "experiments"
    }
    yield from (("baseline", "", *pair) for pair in _flattened(kept) if kept)
    yield from (("package", "", *pair) for pair in campaign["packages"].items())


def _observed(database: Database, campaign: Campaign) -> _Found:
    """The server folds the attempts, of which there may be very many, into distinct set-ups."""
    fields = {name: f"${name}" for name in ("kind", "build", "outcome", "revision", *SETUP)}
    stages: list[Any] = [{"$match": {"campaign": campaign["_id"]}}, {"$group": {"_id": fields}}]
    setups = [found["_id"] for found in database[ATTEMPTS].aggregate(stages)]
    ran = {s["build"] for s in setups if s["kind"] == "run" and s["outcome"] == "completed"}
    for setup in setups:
        setup.update(setup_of(setup, campaign))
        build = setup["build"] if setup["kind"] == "run" else ""
        if setup["outcome"] != "completed" and (build in ran or not build):
            continue
        yield from (("machine", build, *pair) for pair in setup.get("machine", {}).items())
        yield from (("package", "", *pair) for pair in setup.get("packages", {}).items())
        for pin in setup.get("executables", ()):
            yield "executable", setup["build"], pin["path"], pin["sha256"]
        for name, value in setup.get("environment", {}).items():
            if name == "LOADEDMODULES":
                for module in value.split(":"):
                    yield "module", build, module.partition("/")[0], module
            else:
                yield "environment", build, name, value
        if build:
            yield "source", build, "revision", setup.get("revision")


def _results(database: Database, campaign: Campaign) -> _Found:
    fields = ["step", "experiment", "build", "files"]
    runs = find_attempts(database, campaign["_id"], fields=fields, member=0, outcome="completed")
    for run in {run["step"]: run for run in runs}.values():
        for pin in run.get("files", ()):
            yield "result", run["build"], f"{run['experiment']}/{pin['path']}", pin["sha256"]


def _scores(database: Database, campaign: Campaign) -> _Found:
    for score in load_scores(database, campaign):
        name = "/".join(filter(None, (score.experiment, score.check, score.name)))
        yield "score", score.build, name, score.outcome


def facts(database: Database, campaign: Campaign, *, scores: bool = False) -> Facts:
    """List the facts by topic. Paths start at the campaign file, so two checkouts compare equal."""
    prefix = f"{Path(campaign['folder'])}/"
    values: defaultdict[Key, set[str]] = defaultdict(set)
    for topic, build, name, value in (
        *_submitted(campaign),
        *_observed(database, campaign),
        *_results(database, campaign),
        *(_scores(database, campaign) if scores else ()),
    ):
        if value is not None and (value != "" or topic in ("definition", "environment")):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            if topic == "definition" and prefix != "//":
                text = text.removeprefix(prefix).replace(f'"{prefix}', '"')
            values[Key(topic, build, name.removeprefix(prefix))].add(text)
    ordered = sorted(values, key=lambda key: (TOPICS.index(key.topic), key))
    return {key: sorted(values[key]) for key in ordered}


def folded(items: Iterable[tuple[Key, list[str]]]) -> list[tuple[Key, str, list[str]]]:
    """Give each fact once, with the builds for which it holds."""
    alike: dict[tuple[str, ...], list[Key]] = {}
    for key, values in items:
        alike.setdefault((key.topic, key.name, *values), []).append(key)
    return [
        (keys[0], ", ".join(filter(None, map(_holder, keys))), list(fact[2:]))
        for fact, keys in alike.items()
    ]


def _holder(key: Key) -> str:
    return key.build or ("analysis" if key.topic in _OF_ATTEMPTS else "")


def of_build(whole: Facts, build: str) -> Facts:
    """Keep one build's facts and the campaign's, under keys that any other build shares."""
    shared = {k: v for k, v in whole.items() if not k.build and k.topic not in _OF_ATTEMPTS}
    own = {k: v for k, v in whole.items() if k.build == build}
    return shared | {key._replace(build=""): value for key, value in own.items()}


def differences(first: Facts, second: Facts) -> list[dict[str, Any]]:
    """Give each fact that differs, with its values on sides `a` and `b`; none if absent."""
    keys = sorted(first | second, key=lambda key: (TOPICS.index(key.topic), key))
    return [
        {**key._asdict(), "a": first.get(key, []), "b": second.get(key, [])}
        for key in keys
        if first.get(key) != second.get(key)
    ]
