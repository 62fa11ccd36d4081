import hashlib
import importlib.metadata
import os
import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probworks.science.errors import ProbworksError
from probworks.tasks import pins
from probworks.tasks.provenance import (
    environment,
    executables,
    machine,
    packages,
    pin,
    pin_outputs,
    source_state,
    without_secrets,
)

ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180-2


def program(path, text="abc"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def test_the_machine_is_this_one():
    assert machine()["host"] == socket.gethostname()
    assert machine()["cpu"]


def test_the_environment_keeps_settings_and_no_secret():
    kept = {"PATH": "/bin", "OMP_NUM_THREADS": "4", "LOADEDMODULES": "gcc/13:cuda/12"}
    left = {"GITHUB_TOKEN": "s", "CUDA_API_KEY": "s", "SLURM_JWT": "s", "PROBWORKS_URI": "s"}
    login = {"JAX_COMPILATION_CACHE_DIR": "s3://me:p@ss@bucket/cache"}

    assert environment(kept | left | login) == kept | {
        "JAX_COMPILATION_CACHE_DIR": "s3://bucket/cache"
    }


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("API_TOKEN=abc model -n=3", "API_TOKEN=(hidden) model -n=3"),
        ("srun --export=ALL,HF_TOKEN=abc model", "srun --export=ALL,HF_TOKEN=(hidden) model"),
        ('OPTS="--api-key=abc" model', 'OPTS="--api-key=(hidden)" model'),
        ("model --password 'a b' --steps 3", "model --password (hidden) --steps 3"),
        ('curl -H "Authorization: Bearer abc"', 'curl -H "Authorization: Bearer (hidden)"'),
        ("get https://me:abc@host/f?token=abc&n=1", "get https://host/f?token=(hidden)&n=1"),
        ('TOKEN="$TOKEN" model --tokens 12', 'TOKEN="$TOKEN" model --tokens 12'),
    ],
)
def test_a_named_secret_in_a_command_is_hidden_and_the_rest_kept(text, shown):
    assert without_secrets({"command": text}) == {"command": shown}


def test_package_versions_are_those_of_importlib():
    for name in ("numpy", "fireworks", "ruamel-yaml"):
        assert packages()[name] == importlib.metadata.version(name)


def test_the_source_state_follows_commits_and_edits(tmp_path):
    git(tmp_path, "init", "-q", "-b", "port")
    code = program(tmp_path / "model.f90")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-qm", "Start")
    (tmp_path / "model.o").write_text("untracked")
    os.utime(code, (1, 1))

    assert source_state(tmp_path) == {
        "revision": git(tmp_path, "rev-parse", "HEAD"),
        "branch": "port",
        "dirty": False,
        "diff_sha256": "",
    }
    code.write_text("one edit")
    first = source_state(tmp_path)
    code.write_text("another edit")
    git(tmp_path, "checkout", "-q", "--detach")
    second = source_state(tmp_path)

    assert first["dirty"] and second["branch"] == ""
    assert first["diff_sha256"] != second["diff_sha256"]


def test_a_folder_outside_git_is_refused(tmp_path):
    with pytest.raises(ProbworksError, match="not a git checkout"):
        source_state(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        '"$HERE"/bin/model',
        'srun -n 4 "${HERE}/bin/model" --steps=3 > "$HERE/log" 2>&1',
        "OMP_NUM_THREADS=1 model",
        "# it's a comment\nmpirun -np 2 model || exit 1",
        'cd "$HERE/bin" && ./model',
        'EXE="$HERE/bin/model"; "$EXE"',
        "bash -c 'exec \"$HERE/bin/model\"'",
        '"${UNSET:-model}" </dev/zero',
    ],
)
def test_the_program_that_a_command_names_is_found(tmp_path, command):
    here = tmp_path / "my model"
    model = program(here / "bin/model")
    (here / "log").write_text("of an earlier run")
    environ = {"HERE": str(here), "PATH": str(here / "bin")}

    assert executables(command, environ, tmp_path / "run") == {str(model): ABC}


def test_a_run_script_is_followed_to_its_program_and_copied_inputs_are_left_out(tmp_path):
    model = program(tmp_path / "bin/icon")
    run = tmp_path / "run"
    program(run / "exp.run", '#!/bin/bash\nMODEL="$BASE/bin/icon"\nsrun $MODEL\n./exp.run\n')
    (run / "init.nc").write_text("perturbed")

    found = executables("./exp.run init.nc", {"BASE": str(tmp_path)}, run)

    assert list(found) == ["exp.run", str(model)]


def test_a_rebuilt_program_is_hashed_again_even_with_its_old_time_and_size(tmp_path):
    model = program(tmp_path / "model", "xyz")
    os.utime(model, (1, 1))
    executables(str(model), {}, tmp_path / "run")
    os.utime(program(tmp_path / "new"), (1, 1))
    (tmp_path / "new").replace(model)

    assert executables(str(model), {}, tmp_path / "run") == {str(model): ABC}


@given(st.lists(st.sampled_from([*"'\"\\$;|&<>(){}#=~ \n\0-", "cd ", "sh -c ", "a" * 300, "A"])))
def test_no_command_text_raises(tmp_path, pieces):
    assert executables("".join(pieces), {"A": "x"}, tmp_path) == {}


def test_pins_are_those_of_sha256sum(tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for size, path in enumerate(paths):
        path.write_bytes(os.urandom(size << 21))
    expected = subprocess.check_output(["sha256sum", *paths], text=True).split()[::2]

    assert list(pin(paths).items()) == list(zip(paths, expected, strict=True))


def test_outputs_past_the_allowance_are_sampled_and_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr(pins, "MEMBER_BYTES", 1 << 20)
    small, large = program(tmp_path / "small"), tmp_path / "large"
    large.write_bytes(bytes(2 << 20))
    whole = hashlib.sha256(bytes(2 << 20)).hexdigest()

    quick = pin_outputs([large, small], seconds=0, member=1)

    assert quick[small] == ABC and quick[large].startswith(f"sampled:{2 << 20}:")
    assert pin_outputs([large], seconds=1, member=1) == {large: whole}
    assert pin_outputs([large], seconds=0, member=0) == {large: whole}
    large.write_bytes(bytes((2 << 20) - 1) + b"x")
    assert pin_outputs([large], seconds=0, member=1)[large] != quick[large]
