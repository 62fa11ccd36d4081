"""Getting reference files from a git commit or over HTTP."""

import logging
import os
import subprocess
import tempfile
from pathlib import Path
from typing import IO
from urllib.parse import quote

from ..errors import ProbworksError
from ..files import replacing


class Commit:
    """The files of one commit. The working tree is never read."""

    def __init__(self, repository: str, ref: str, *, beside: Path, scratch: Path) -> None:
        self.name = f"{repository} at {ref}"
        self.folder = beside / Path(repository).expanduser()
        if not self.folder.is_dir():
            self.folder = Path(tempfile.mkdtemp(dir=scratch))
            self._git("init", "--quiet", "--bare")
            self._git("fetch", "--quiet", "--depth=1", "--end-of-options", repository, ref)
            ref = "FETCH_HEAD"
        self.id = self._git(
            "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"
        ).strip()

    def _git(self, *arguments: str, into: IO[bytes] | None = None) -> str:
        # Inside a git hook, these variables would point git at another repository.
        unset = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        done = subprocess.run(
            ["git", "--literal-pathspecs", "-C", self.folder, *arguments],
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={k: v for k, v in os.environ.items() if k not in unset},
        )
        if done.returncode:
            raise ProbworksError(f"Cannot read {self.name}: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout or b"")

    def listing(self, path: str) -> list[str]:
        """The file at `path`, or the files below it."""
        names = self._git("ls-tree", "-rz", "--name-only", "--full-tree", self.id, "--", path)
        return names.split("\0")[:-1]

    def copy(self, path: str, target: Path) -> None:
        with replacing(target) as scratch, scratch.open("wb") as file:
            self._git("cat-file", "blob", f"{self.id}:{path}", into=file)


def download(pattern: str, ref: str | None, path: str, target: Path) -> None:
    """Fetch one file. The caller checks its hash, as for every other source."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    url = pattern.replace("{ref}", quote(ref or "")).replace("{path}", quote(path))
    try:
        with replacing(target) as scratch:
            pooch.retrieve(url, None, scratch.name, scratch.parent)
    except (OSError, ValueError) as error:
        raise ProbworksError(f"Cannot download {url}: {error}") from None
