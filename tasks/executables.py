"""The programs and files that a shell command names, found without running it."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ..science.files import sha256
from .pins import MEMBER_BYTES, sampled

MAX_SCRIPT_BYTES = 1 << 18
MAX_SCRIPT_DEPTH = 3

# After these, the program that matters is one of the later words.
_LAUNCHERS = re.compile(
    r"srun|mpirun|mpiexec(\.\w+)?|aprun|jsrun|env|exec|time|timeout|nice|nohup|numactl|taskset"
    r"|stdbuf|if|then|else|elif|do|while|until|[!{]"
)
_BUILT_IN = ("[", "test", "echo", "printf", "kill", "true", "false", "pwd")
_OPERATORS = "();<>|&\n"
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^{}]{0,1000}))?\})")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SHELL_SCRIPT = re.compile(rb"#![^\n]{0,200}?\b(ba|k|z|da)?sh\b")


def _simple_commands(text: str) -> Iterator[list[str]]:
    """Split shell text into commands, leaving out the files that they redirect output to."""
    text = re.sub(r"(?m)^[ \t]*#.*$", "", text).replace("\\\n", "")
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    with suppress(ValueError):  # an unmatched quote, as in a here-document, ends the reading
        for word in lexer:
            if not word or word.strip(_OPERATORS):
                words.append(word)
            elif ">" in word:
                lexer.get_token()
            elif "<" not in word:
                yield words
                words = []
    yield words


def _named(text: str, variables: dict[str, str], folder: Path, depth: int) -> Iterator[Path]:
    """Yield the files named. Inside a script (`depth` above 0), only programs named by path."""

    def expand(word: str) -> str:
        word = _VARIABLE.sub(lambda v: variables.get(v[1] or v[2]) or v[3] or "", word)
        return re.sub("^~(?=/)", lambda _: variables.get("HOME", ""), word)[:32768]

    for command in _simple_commands(text):
        program = ""
        for before, word in zip(["", *command], map(expand, command), strict=False):
            if assigned := _ASSIGNMENT.fullmatch(word):
                variables[assigned[1]] = word = assigned[2]
            elif before == "cd":
                folder /= word
            elif before == "-c" and program.endswith("sh") and depth < MAX_SCRIPT_DEPTH:
                yield from _named(word, dict(variables), folder, depth)
            elif not program or _LAUNCHERS.fullmatch(program):
                if word in _BUILT_IN:  # the shell runs its own, not the one on PATH
                    break
                on_path = "/" not in word and shutil.which(word, path=variables.get("PATH", ""))
                if on_path or not program:
                    program = Path(word).name
                word = on_path if on_path and not depth else word
            path = folder / (word.partition("=")[2] if word.startswith("-") else word)
            if _has_content(path) and (not depth or os.access(path, os.X_OK)):
                yield path
                if depth < MAX_SCRIPT_DEPTH and (script := _script(path)):
                    yield from _named(script, dict(variables), folder, depth + 1)


def _has_content(path: Path) -> bool:
    """Devices, pipes and the files under /proc have none, and reading them may never end."""
    try:
        return path.is_file() and path.stat().st_size > 0 and os.access(path, os.R_OK)
    except OSError:
        return False


def _script(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(MAX_SCRIPT_BYTES)
    is_script = path.suffix == ".sh" or _SHELL_SCRIPT.match(start)
    return os.fsdecode(start) if is_script else ""


@lru_cache(1024)
def _pin(path: Path, size: int, *_: int) -> str:
    return sha256(path) if size <= MEMBER_BYTES or os.access(path, os.X_OK) else sampled(path)


def executables(command: str, environ: Mapping[str, str], directory: Path) -> dict[str, str]:
    """Pin the files that `command` names, and the programs that its shell scripts name by path.

    Call it before the run starts. Files in the run's `directory` are copies of inputs: of those
    only programs are listed, by their relative path. Large files that are not programs are sampled.
    """
    found = {}
    for path in _named(command, {**environ, "PWD": str(directory)}, directory, 0):
        path = Path(os.path.normpath(path)) if ".." not in path.parts else path.resolve()
        inside = path.is_relative_to(directory)
        if not inside or os.access(path, os.X_OK):
            status = path.stat()
            stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            found[str(path.relative_to(directory) if inside else path)] = _pin(path, *stamp)
    return found
