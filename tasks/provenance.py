"""What produced a result: machine, environment, packages and source. Cheap enough for every run."""

import hashlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ..science.errors import ProbworksError
from .executables import executables as executables
from .pins import pin as pin
from .pins import pin_outputs as pin_outputs

HIDDEN = "(hidden)"

_ALLOWED = re.compile(
    r"PATH|LD_LIBRARY_PATH|LD_PRELOAD|LIBRARY_PATH|PYTHONPATH|PYTHONHASHSEED|VIRTUAL_ENV"
    r"|CONDA_PREFIX|SPACK_ENV|LOADEDMODULES|MODULEPATH|UENV_VIEW|UENV_MOUNT_LIST|PE_ENV"
    r"|(APPTAINER|SINGULARITY)_CONTAINER|LANG|LC_ALL|LC_NUMERIC|TZ|GLIBC_TUNABLES"
    r"|(OMP|GOMP|KMP|MKL|OPENBLAS|BLIS|NUMBA|ACC|NV_ACC|NVCOMPILER_ACC|CRAY_ACC|CUDA|NCCL"
    r"|HIP|ROCR|HSA|MPICH|MV2|I_MPI|UCX|FI|GFORTRAN|FORT|XLA|JAX|MALLOC)_\w+"
    r"|OMPI_MCA_(btl|coll|io|mpi|mtl|osc|pml)\w*|HDF5_USE_FILE_LOCKING|ECCODES_DEFINITION_PATH"
    r"|SLURM_(CLUSTER_NAME|JOB_PARTITION|JOB_NUM_NODES|NTASKS|CPUS_PER_TASK|GPUS)"
)
_SECRET_NAME = re.compile(
    "TOKEN(?![a-z])|SECRET|PASSW|PASSPHRASE|(API|_)KEY|(^|_)(PASS|PWD|JWT|PAT|AUTH|CREDS?)($|_)"
    "|CREDENTIAL|COOKIE|LICEN[CS]E|WEBHOOK",
    re.IGNORECASE,
)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_NAMING = re.compile(r"(?<![\w-])(?:([\w-]++)=|(--[\w-]++) +(?!-)|Bearer +|Authorization: *\w+ +)")
_LITERAL = re.compile(r"""(?!"?\$)("[^"\n]*"|'[^'\n]*'|[^\s;&|"']+)""")
_INSTALLED = re.compile(r"([^-]+)-([^-]+)(?:\.dist|(?:-py[\d.]+)?\.egg)-info")


@cache
def machine() -> dict[str, Any]:
    """Describe this host. `cpu` is the model's name, and `cores` counts those of the host."""
    with Path("/proc/cpuinfo").open() as file:
        lines = (line.partition(":") for line in file.read(8192).splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    host = platform.uname()
    # Arm names no model, only the numbers of its maker and part.
    part = (host.machine, cpu.get("cpu"), cpu.get("CPU implementer"), cpu.get("CPU part"))
    return {
        "host": host.node,
        "cpu": cpu.get("model name") or " ".join(filter(None, part)),
        "cores": os.cpu_count(),
        "os": " ".join((host.system, host.release, host.machine, *platform.libc_ver())).strip(),
    }


def _hide_values(text: str) -> str:
    """Hide what follows `API_TOKEN=`, `--password` and `Bearer`, unless it names a variable."""
    kept, end = [], 0
    for naming in _NAMING.finditer(text):
        name = naming[1] or naming[2]
        secret = not name or _SECRET_NAME.search(name.replace("-", "_"))
        if secret and naming.start() >= end and (value := _LITERAL.match(text, naming.end())):
            kept += [text[end : naming.end()], HIDDEN]
            end = value.end()
    return "".join(kept) + text[end:]


def without_secrets(value: Any, key: str = "") -> Any:
    """Hide, at any depth of a definition, what should not travel with a report: logins in URLs,
    the text under names like `API_TOKEN`, and the command that sends notifications.
    """
    if isinstance(value, dict):
        return {name: without_secrets(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if not isinstance(value, str):
        return value
    if key == "on_finish" or (_SECRET_NAME.search(key) and key != "fill_value_key"):
        return HIDDEN
    return _hide_values(_LOGIN_IN_URL.sub("", value))


def environment(environ: Mapping[str, str]) -> dict[str, str]:
    """Keep the variables that choose libraries or steer arithmetic, and never a secret."""
    return {
        name: without_secrets(os.fsencode(value).decode(errors="replace"))
        for name, value in sorted(environ.items())
        if _ALLOWED.fullmatch(name) and not _SECRET_NAME.search(name)
    }


def packages() -> dict[str, str]:
    """Give the version of Python and of every package that this interpreter can import."""
    # The folders' names say it all; importlib.metadata would open and parse a file for each.
    found = {"python": platform.python_version()}
    for folder in sys.path:
        for path in Path(folder).glob("*-info"):
            if named := _INSTALLED.fullmatch(path.name):
                found.setdefault(re.sub("[_.]+", "-", named[1]).lower(), named[2])
    return dict(sorted(found.items()))


def _git(folder: Path, *arguments: str) -> bytes:
    # Inside a git hook, these would name the hook's repository instead of the folder's.
    foreign = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *arguments],
            env={name: value for name, value in os.environ.items() if name not in foreign},
            capture_output=True,
        )
    except FileNotFoundError:
        raise ProbworksError(f"Cannot read the revision of {folder}: git is not on PATH.") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").partition("\n")[0].removeprefix("fatal: ")
        raise ProbworksError(f"{folder} is not a git checkout with a commit: {cause}")
    return done.stdout


def source_state(folder: Path) -> dict[str, Any]:
    """Give a checkout's `revision`, `branch`, `dirty` and `diff_sha256`.

    As for `git describe`, only changes to tracked files make it dirty. A detached head has the
    branch "", and a clean checkout the `diff_sha256` "".
    """
    head = _git(folder, "rev-parse", "HEAD", "--abbrev-ref", "HEAD")
    revision, branch = head.decode(errors="replace").splitlines()
    # Unlike `git diff`, this plumbing command ignores the user's settings for display.
    options = ("--binary", "--full-index", "--submodule=diff", "--ignore-submodules=untracked")
    diff = _git(folder, "diff-index", *options, "HEAD", "--")
    return {
        "revision": revision,
        "branch": "" if branch == "HEAD" else branch,
        "dirty": bool(diff),
        "diff_sha256": hashlib.sha256(diff).hexdigest() if diff else "",
    }
