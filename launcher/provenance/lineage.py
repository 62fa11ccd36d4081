"""How a score came about, as an indented list of the attempts that it rests on."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...reports.timeline import SERIAL

DESCRIBED = ["kind", "outcome", "cause", "seed", "revision", "host", "slurm_job", "files"]
"""The fields of an attempt that `describe` reads."""


def describe(attempt: Mapping[str, Any]) -> str:
    """Say in a line where an attempt ran, from what, and what it made."""
    parts = [attempt["cause"].partition("\n")[0]] if attempt.get("cause") else []
    if attempt.get("revision"):
        parts.append(f"revision {attempt['revision'][:12]}")
    noted = {"seed": "seed", "host": "on", "slurm_job": "SLURM job"}
    parts += [f"{word} {attempt[key]}" for key, word in noted.items() if attempt.get(key)]
    if files := attempt.get("files"):
        more = f" and {len(files) - 1:,} more" * (len(files) > 1)
        parts.append(f"wrote {files[0]['path']} ({files[0]['sha256'][:12]}){more}")
    return ", ".join(parts)


def lineage(attempt: str, attempts: Mapping[str, Any], campaign: str) -> Iterator[str]:
    """Walk from an attempt to those it needs, each once. Members' like steps share a line."""
    seen: set[str] = set()

    def walk(ids: Iterable[str], indent: str) -> Iterator[str]:
        alike: dict[str, list[str]] = {}
        for name in dict.fromkeys(ids):
            alike.setdefault(SERIAL.sub("*", name).rpartition("#")[0], []).append(name)
        for step, group in alike.items():
            if seen.issuperset(group):
                continue
            seen.update(group)
            known = [attempts[name] for name in group if name in attempts]
            label = (step if len(group) > 1 else group[0]).removeprefix(f"{campaign}/")
            if not known:
                about = "recorded in another launchpad"
            elif len(group) > 1:
                hosts = {each.get("host") for each in known}
                about = f"{len(group):,} of them, on {len(hosts):,} host{'s' * (len(hosts) > 1)}"
            else:
                about = describe(known[0])
            yield f"{indent}<- {label}: {about}"
            yield from walk((n for each in known for n in each.get("needs", ())), f"{indent}  ")

    return walk([attempt], "  ")
