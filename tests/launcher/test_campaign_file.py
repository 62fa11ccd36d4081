"""Reading the campaign file: the right value, or one message with its line."""

import json
import resource
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probworks.launcher.definition import Definition, read_definition
from probworks.launcher.plan import folder_name
from probworks.science.errors import ProbworksError
from probworks.science.settings import validate

FILE = """\
name: gpu-port
builds:
  cpu:
    command: '"$PROBWORKS_CAMPAIGN_DIR"/bin/model_cpu'
  gpu:
    command: srun model_gpu
    env: {OMP_NUM_THREADS: 1, VERSION: 1.10, FLAG: no}
    resources: {partition: gpu, nodes: 1, gpus: 4, time: 1:30:00, memory: 1.5G}
reference: cpu
inputs: [init.nc, model.nml]
outputs: ["out_*.nc"]
ensemble:
  members: 20
  amplitude: 1e-14
  perturb: {file: init.nc, variables: [T, QV]}
  edit: {file: model.nml, set: {pinit_seed: "{seed}"}}
checks:
  ensemble: {}
retries: 2
executor: local
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("definition") / "campaign.yaml"


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_definition(path)


def test_values_are_read_as_yaml_1_2_and_survive_freezing(path, tmp_path):
    definition = read(path, FILE)

    gpu = definition.builds["gpu"]
    assert gpu.env == {"OMP_NUM_THREADS": "1", "VERSION": "1.10", "FLAG": "no"}
    wanted = {"partition": "gpu", "nodes": 1, "gpus": "4", "time": 5400, "memory": 1536}
    assert gpu.resources.plain() == wanted
    assert definition.ensemble.amplitude == 1e-14
    assert definition.inputs[0] == path.parent / "init.nc"
    again = validate(Definition, json.loads(definition.frozen()), source="", folder=tmp_path)
    assert again.frozen() == definition.frozen()


@pytest.mark.parametrize(
    "saved",
    [
        FILE.replace("\n", "\r\n").encode(),
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        f"# Überschrift\n---\n\n{FILE}\n\n".encode(),
    ],
)
def test_the_file_as_editors_save_it(path, saved):
    assert read(path, saved).frozen() == read(path, FILE).frozen()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  members", "  member", "line 13: ensemble.member: unknown key 'member'; did you mean"),
        ("nodes: 1", "nodes: many", "line 8: builds.gpu.resources.nodes"),
        ("1:30:00", "soon", "line 8: .* is no time limit"),
        ("ensemble: {}", "ensemble: {alpah: 0.1}", "line 18: .*did you mean 'alpha'"),
        ("ensemble: {}", "ensembel: {}", "line 18: .*did you mean 'ensemble'"),
        ("1e-14", ".nan", "line 14"),
        ("retries: 2", "retries: 2\nretries: 3", "line 20: .*duplicate key"),
        ("  gpu:", "\tgpu:", "line 5: not valid YAML"),
        ("name: gpu-port", "", "the key 'name' is missing"),
        ("nodes: 1", "options: [--array=1-3]", "must decide '--array=1-3' itself"),
        ("local", "!!python/object/apply:os.getcwd []", "line 20: not valid YAML"),
    ],
)
def test_a_mistake_is_named_with_its_line(path, old, new, message):
    with pytest.raises(ProbworksError, match=message):
        read(path, FILE.replace(old, new))


@settings(max_examples=200)
@given(
    st.integers(0, len(FILE)),
    st.integers(0, 12),
    st.one_of(
        st.text(max_size=6).map(str.encode),
        st.binary(max_size=4),
        st.sampled_from([b"[", b"{", b": ", b"&a ", b"*a", b"!!int ", b"? ", b"<<: ", b"~", b"- "]),
    ),
)
def test_a_damaged_file_gives_a_definition_or_a_message(path, start, length, inserted):
    with suppress(ProbworksError):
        found = read(path, FILE[:start].encode() + inserted + FILE[start + length :].encode())
        assert found.builds and json.loads(found.frozen())["name"] == found.name


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.sampled_from(sorted(Definition.model_fields)), VALUES)
def test_any_value_under_any_key_gives_a_definition_or_a_message(path, key, value):
    given = {"name": "x", "builds": {"a": {"command": "true"}}, key: value}
    with suppress(ProbworksError):
        assert validate(Definition, given, source="x", folder=path.parent).resolved()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "once aliases are expanded"),
        ("a: &a [*a]", "levels deep"),
        ("[" * 100_000, "levels deep"),
        ("#" * (2 << 20), "larger than 1 MiB"),
    ],
    ids=["alias bomb", "circle", "nesting", "size"],
)
def test_limits_are_refused_under_a_cap_on_memory_and_time(path, text, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    path.write_text(text)

    done = subprocess.run(
        ["probworks", "run", path], preexec_fn=cap, capture_output=True, text=True
    )

    assert done.returncode == 2 and message in done.stderr


@given(st.text(min_size=1), st.text(min_size=1))
def test_names_become_distinct_harmless_folders(one, other):
    folder = folder_name(one)
    assert folder[0].isalnum() and "/" not in folder and folder.isascii() and len(folder) <= 100
    assert (folder == folder_name(other)) == (one == other)
