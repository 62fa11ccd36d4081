"""YAML 1.2 files as plain values, within limits on size and nesting."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from .errors import ProbworksError

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 40


class _Int(int):
    spelling: str


class _Float(float):
    spelling: str


class _Constructor(SafeConstructor):
    """Numbers remember their spelling, and dates stay text as YAML 1.2 has it."""

    def whole(self, node: Node) -> int:
        number = _Int(self.construct_yaml_int(node))
        number.spelling = node.value
        return number

    def real(self, node: Node) -> float:
        number = _Float(self.construct_yaml_float(node))
        number.spelling = node.value
        return number


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.whole)
_Constructor.add_constructor("tag:yaml.org,2002:float", _Constructor.real)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)


def _children(node: Node) -> list[Node]:
    if isinstance(node, MappingNode):
        return [part for pair in node.value for part in pair]
    return list(node.value) if isinstance(node, SequenceNode) else []


def _refuse_oversized(root: Node) -> None:
    """Walk the file as its aliases expand, and stop at the limits."""
    level, seen = [root], 0
    for _ in range(MAX_DEPTH):
        below: list[Node] = []
        for node in level:
            below += _children(node)
            if seen + len(below) > MAX_VALUES:
                raise ValueError(f"more than {MAX_VALUES:,} values once aliases are expanded")
        level, seen = below, seen + len(below)
    if level:
        raise RecursionError


def parse_yaml(path: Path) -> tuple[Any, Node | None]:
    """Give the values of a file, and the tree that knows their lines."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"larger than {MAX_BYTES >> 20} MiB, the limit for a settings file")
        root = yaml.compose(content)
        if root is None:
            return {}, None
        _refuse_oversized(root)
        return yaml.constructor.construct_document(root), root
    except OSError as error:
        raise ProbworksError(f"Cannot read {path}: {error.strerror}.") from None
    except RecursionError:
        raise ProbworksError(f"{path}: nested more than {MAX_DEPTH} levels deep.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        # The text after "with value" would repeat a password given twice.
        raise ProbworksError(
            f"{where}: not valid YAML: {problem.split(' with value')[0]}."
        ) from None
    except (ValueError, TypeError, KeyError, AssertionError) as error:
        raise ProbworksError(f"{path}: not valid settings: {error}.") from None


def read_yaml(path: Path) -> Any:
    """Read a file as plain values, within the limits on size and nesting."""
    return parse_yaml(path)[0]
