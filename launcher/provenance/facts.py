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
IN_RUN = "./"
"""Starts the name of a program that was among a run's inputs."""
_OF_ATTEMPTS = ("machine", "module", "environment")
"""Without a build, a fact of these topics is about the analysis steps."""


class Key(NamedTuple):
    topic: str
    build: str
    """Empty for what holds for the whole campaign."""
    name: str


Facts = dict[Key, dict[str, str]]
"""Each value, and how it may be shown. A fact has several where attempts differed: in host, say."""

_Found = Iterator[tuple[str, str, str, Any]]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flattened(item, f"{name}.{key}" if name else key)
    else:
        yield name, value


def _defined(defined: dict[str, Any], prefix: str) -> Iterator[tuple[Key, str]]:
    for build, settings in (*defined.pop("builds", {}).items(), ("", defined)):
        for name, value in _flattened(settings):
            text = _text(value).removeprefix(prefix).replace(f'"{prefix}', '"')
            yield Key("definition", build, name), text


def _submitted(campaign: Campaign) -> _Found:
    for entry in campaign["builds"]:
        for name, value in (entry["source"] or {}).items():
            yield "source", entry["name"], name, value
    for frozen in campaign["frozen"]:
        yield "input", "", frozen["origin"], frozen["sha256"]
    kept = {
        key: value for key, value in (campaign["baseline"] or {}).items() if key != "experiments"
    }
    for topic, found in (("baseline", kept), ("package", campaign["packages"])):
        for name, value in _flattened(found) if found else ():
            yield topic, "", name, value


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
        for name, value in setup.get("machine", {}).items():
            yield "machine", build, name, value
        for name, value in setup.get("packages", {}).items():
            yield "package", "", name, value
        for pin in setup.get("executables", ()):
            path = pin["path"] if pin["path"].startswith("/") else f"{IN_RUN}{pin['path']}"
            yield "executable", setup["build"], path, pin["sha256"]
        for name, value in setup.get("environment", {}).items():
            if name == "LOADEDMODULES":
                for module in value.split(":"):
                    yield "module", build, module.partition("/")[0], module
            else:
                yield "environment", build, name, value
        if build:
            yield "source", build, "revision", setup.get("revision")


def _within(campaign: Campaign, experiment: str, *names: str) -> str:
    """A lone experiment is named after its campaign, and must match that of any other."""
    return "/".join(filter(None, (experiment * (len(campaign["experiments"]) > 1), *names)))


def _results(database: Database, campaign: Campaign) -> _Found:
    fields = ["step", "experiment", "build", "files"]
    runs = find_attempts(database, campaign["_id"], fields=fields, member=0, outcome="completed")
    for run in {run["step"]: run for run in runs}.values():
        for pin in run.get("files", ()):
            yield (
                "result",
                run["build"],
                _within(campaign, run["experiment"], pin["path"]),
                pin["sha256"],
            )


def _scores(database: Database, campaign: Campaign) -> _Found:
    for score in load_scores(database, campaign):
        name = _within(campaign, score.experiment, score.check, score.name)
        yield "score", score.build, name, score.outcome


def _in_order(keys: Iterable[Key]) -> list[Key]:
    return sorted(keys, key=lambda key: (TOPICS.index(key.topic), key))


def facts(database: Database, campaign: Campaign, *, scores: bool = False) -> Facts:
    """List the facts by topic. Paths start at the campaign file, so two checkouts compare equal."""
    prefix = f"{Path(campaign['folder'])}/"
    shown = dict(_defined(definition(campaign), prefix))
    found: defaultdict[Key, dict[str, str]] = defaultdict(dict)
    for key, text in _defined(json.loads(campaign["definition"]), prefix):
        found[key][text] = shown[key]
    for topic, build, name, value in (
        *_submitted(campaign),
        *_observed(database, campaign),
        *_results(database, campaign),
        *(_scores(database, campaign) if scores else ()),
    ):
        if value is not None and (value != "" or topic == "environment"):
            found[Key(topic, build, name.removeprefix(prefix))][_text(value)] = _text(value)
    return {key: found[key] for key in _in_order(found)}


def folded(items: Iterable[tuple[Key, dict[str, str]]]) -> list[tuple[Key, str, list[str]]]:
    """Give each fact once, with the builds for which it holds and its values as shown."""
    alike: dict[tuple[str, ...], list[Key]] = {}
    for key, values in items:
        alike.setdefault((key.topic, key.name, *sorted(values.values())), []).append(key)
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
    sides = {"a": first, "b": second}
    return [
        key._asdict() | {side: sorted(own.get(key, {}).values()) for side, own in sides.items()}
        for key in _in_order(first | second)
        if first.get(key) != second.get(key)
    ]


def folded_differences(changes: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give once what changed alike in several builds, and name them all as its `build`."""
    alike: dict[str, list[dict[str, Any]]] = {}
    for change in changes:
        alike.setdefault(json.dumps(change | {"build": ""}), []).append(change)
    return [
        own[0] | {"build": ", ".join(filter(None, (change["build"] for change in own)))}
        for own in alike.values()
    ]
