"""Finding the tests and models in a user's Python file."""

import inspect
import json
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ..science.errors import ProbworksError
from ..science.userfile import import_file, neighbours
from .bridge import with_twin
from .build import Build
from .models import Model
from .suite import TestSuite
from .tests import Test


@dataclass(frozen=True)
class Entry:
    """A test and the suite whose rules it runs under."""

    test: Any
    suite: Any
    weight: float


@dataclass(frozen=True)
class SuiteFile:
    """What a file defines. Equal names are told apart by a number."""

    tests: Mapping[str, Entry]
    models: Sequence[Any]
    build: type[Build]
    unused: Sequence[str]
    """Classes of test that the file defines but leaves out of its suites."""


def distinct_names(items: Iterable[object]) -> list[str]:
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for base in map(str, items):
        name = base
        while name in names:
            seen[base] += 1
            name = f"{base} #{seen[base] + 1}"
        names[name] = None
    return list(names)


def _instances(values: Iterable[Any], kind: type) -> list[Any]:
    """Each one once, be it a variable itself or in nested lists, tuples, sets or dictionaries."""
    kinds, found, seen = with_twin(kind), {}, set()
    left = list(values)[::-1]
    while left:
        value = left.pop()
        if isinstance(value, kinds):
            found[id(value)] = value
        elif isinstance(value, dict | list | tuple | set) and id(value) not in seen:
            seen.add(id(value))
            inside = sorted(value, key=str) if isinstance(value, set) else value
            left += reversed(inside.values() if isinstance(inside, dict) else inside)
    return list(found.values())


def _classes(values: Iterable[Any], kinds: tuple[type, ...], module: str) -> list[Any]:
    """The file's own classes of a kind, but for those whose name starts with an underscore."""
    own = dict.fromkeys(v for v in values if inspect.isclass(v) and v.__module__ == module)
    return [c for c in own if issubclass(c, kinds) and c.__name__[0] != "_"]


def _is_base(test_class: Any, others: Iterable[type]) -> bool:
    """Whether it only serves others. One that can predict is a test, though others extend it."""
    stubs = [kind.generate_prediction for kind in cast(Any, with_twin(Test))]
    return test_class.generate_prediction in stubs and any(
        test_class in other.__mro__[1:] for other in others
    )


def _instantiate(test_class: type, path: Path) -> Any:
    try:
        return test_class()
    except Exception as error:
        raise ProbworksError(
            f"{path} defines {test_class.__name__} but makes no test of it, and one cannot be "
            f"made without arguments ({error}). Add a line such as "
            f"`test = {test_class.__name__}(observation)`."
        ) from None


def load_suite_file(path: Path, frozen: Mapping[str, str] | None = None) -> SuiteFile:
    """Run a file and collect its suites, the tests outside them, and its models.

    In a file with no suite, a class of test that has no instance gets one.
    """
    module = import_file(path, frozen)
    values = [value for name, value in vars(module).items() if name != "__builtins__"]
    suites = _instances(values, TestSuite)
    held = {id(test): test for suite in suites for test in suite.tests}
    loose = [test for test in _instances(values, Test) if id(test) not in held]
    used = {base for test in (*held.values(), *loose) for base in type(test).__mro__}
    classes = _classes(values, with_twin(Test), module.__name__)
    unused = [c for c in classes if c not in used and not _is_base(c, classes)]
    if not suites:
        loose, unused = loose + [_instantiate(test_class, path) for test_class in unused], []
    entries = [
        Entry(test, suite, weight)
        for suite in (*suites, TestSuite(loose))
        if suite.tests
        for test, weight in zip(suite.tests, suite.weights, strict=True)
    ]
    if not entries:
        raise ProbworksError(f"{path} defines no test: no Test or TestSuite at its top level.")
    derived = _classes(values, (Build,), module.__name__)
    builds = [c for c in derived if not any(c in other.__mro__[1:] for other in derived)]
    if len(builds) > 1:
        names = " and ".join(build.__name__ for build in builds)
        raise ProbworksError(f"{path} derives both {names} from Build; keep one.")
    return SuiteFile(
        dict(zip(distinct_names(entry.test for entry in entries), entries, strict=True)),
        _instances(values, Model),
        builds[0] if builds else Build,
        [test_class.__name__ for test_class in unused],
    )


def write_listing(path: Path, target: Path) -> None:
    """Write what a campaign must know of a file, or the reason that it cannot be used."""
    listing: dict[str, Any]
    try:
        found = load_suite_file(path)
        listing = {"tests": list(found.tests), "unused": found.unused, "code": neighbours(path)}
    except ProbworksError as error:
        listing = {"error": str(error)}
    target.write_text(json.dumps(listing))


if __name__ == "__main__":
    write_listing(*map(Path, sys.argv[1:]))
