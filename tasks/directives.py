"""The options that `sbatch` would take from a script's #SBATCH lines and from its own arguments."""

import shlex
from collections.abc import Sequence

from ..science.errors import ProbworksError

_LONG_NAMES = {
    "a": "array",
    "A": "account",
    "c": "cpus-per-task",
    "C": "constraint",
    "D": "chdir",
    "e": "error",
    "G": "gpus",
    "H": "hold",
    "J": "job-name",
    "M": "clusters",
    "n": "ntasks",
    "N": "nodes",
    "o": "output",
    "p": "partition",
    "q": "qos",
    "t": "time",
    "W": "wait",
}
_NEXT_COMPONENT = ("hetjob", "packjob", ":")


def _directive_words(script: str) -> list[str]:
    """As sbatch does, read no further than the first command."""
    words = []
    for line in script.splitlines():
        if line.startswith("#SBATCH"):
            try:
                words += shlex.split(line.removeprefix("#SBATCH"), comments=True)
            except ValueError as error:
                raise ProbworksError(f"Cannot read {line!r}: {error}.") from None
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return words


def sbatch_options(script: str, arguments: Sequence[str] = ()) -> dict[str, str]:
    """Give each option with its value, or with "" if it has none. Later ones outrank earlier."""
    options: dict[str, str] = {}
    flag = ""
    for word in (*_directive_words(script), *arguments):
        if word.startswith("--"):
            flag, _, value = word.partition("=")
        elif word.startswith("-") and len(word) > 1:
            flag, value = (
                f"--{_LONG_NAMES[word[1]]}" if word[1] in _LONG_NAMES else word[:2],
                word[2:],
            )
        elif flag and not options[flag] and word not in _NEXT_COMPONENT:
            value = word
        else:
            raise ProbworksError(
                f"{word!r} is no option of sbatch. A heterogeneous job needs `run-ensemble`."
            )
        options[flag] = value
    return options
