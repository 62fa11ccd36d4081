"""A member's copy of a run script, and the output that running one must leave."""

import glob
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ..errors import ProbworksError
from ..files import replacing
from .configuration import for_member
from .namelist import Edit, edit_script
from .seeds import member_seed

MAX_BYTES = 64 << 20


def read_script(path: Path) -> str:
    """Read a script so that writing it back keeps every byte."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ProbworksError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit.")
        return path.read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise ProbworksError(f"Cannot read the run script {path}: {error.strerror}.") from None


def paired_edits(lhs: Sequence[str], rhs_new: Sequence[str], rhs_old: Sequence[str]) -> list[Edit]:
    """Pair probtest's three lists. `None` in `rhs_old` stands for any old value."""
    olds = [None if old in ("None", "") else old for old in rhs_old]
    olds = olds if any(olds) else [None] * len(lhs)
    if not len(lhs) == len(rhs_new) == len(olds):
        raise ProbworksError(
            f"lhs, rhs_new and rhs_old are paired item by item, but have {len(lhs)}, "
            f"{len(rhs_new)} and {len(rhs_old)} items."
        )
    return list(map(Edit, lhs, rhs_new, olds))


@dataclass(frozen=True)
class MemberScripts:
    """How the members' scripts differ from the reference's."""

    source: Path
    edits: Sequence[Edit]
    experiment: str
    perturbed_experiment: str
    member_type: str

    def _filled(self, value: str, member: int) -> str:
        value = value.replace("{seed}", str(member_seed(member)))
        value = for_member(value, member, self.member_type)
        # probtest fills with str.format, so its users double the braces they mean to keep.
        return value.replace("{{", "{").replace("}}", "}") if "{{" in value else value

    def text(self, member: int) -> str:
        if not self.edits:
            raise ProbworksError("lhs and rhs_new are empty, so no member would be perturbed.")
        edits = [Edit(edit.key, self._filled(edit.value, member), edit.old) for edit in self.edits]
        name = for_member(self.perturbed_experiment, member, self.member_type)
        text = read_script(self.source)
        try:
            return edit_script(text, edits, rename=(self.experiment, name), terse=True)
        except ProbworksError as error:
            raise ProbworksError(f"{self.source}: {error}") from None

    def write(self, member: int, target: Path) -> None:
        content = self.text(member).encode(errors="surrogateescape")
        with replacing(target) as scratch:
            scratch.write_bytes(content)
            shutil.copymode(self.source, scratch)


def output_stamps(folder: Path, patterns: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Mark the state of matching files. Two such marks tell what a run wrote, with no clock."""
    stamps: dict[str, tuple[int, ...]] = {}
    # Unlike Path.glob, this leaves hidden files out.
    found = (glob.glob(pattern, root_dir=folder, recursive=True) for pattern in patterns)  # noqa: PTH207
    for name in chain.from_iterable(found):
        path = folder / name
        # A Zarr store is a folder, and changes when any file in it does.
        states = [part.stat() for part in (path, *path.rglob("*")) if part.exists()]
        if states:
            stamps[name] = (states[0].st_ino, max(state.st_ctime_ns for state in states))
    return stamps
