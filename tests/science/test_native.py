"""Compiled loops are kept between processes, and a bad store costs only time."""

import numpy as np
import pytest

from probworks.science import native


def double(values, count):
    for i in range(count):
        values[i] *= 2


def doubled():
    values = np.arange(3.0)
    native.kernel(double)(values, 3)
    return values.tolist()


def test_a_kernel_is_compiled_again_only_if_its_store_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert doubled() == [0, 2, 4]
    (stored,) = (tmp_path / "probworks/kernels").iterdir()
    first = stored.stat()

    assert doubled() == [0, 2, 4]
    assert stored.stat().st_ino == first.st_ino

    stored.write_bytes(stored.read_bytes()[:100])
    assert doubled() == [0, 2, 4]
    assert stored.stat().st_size > 100


def test_a_kernel_runs_where_nothing_can_be_stored(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert doubled() == [0, 2, 4]


def test_an_array_with_gaps_is_refused():
    with pytest.raises(TypeError, match="contiguous"):
        native.kernel(double)(np.arange(6.0)[::2], 3)
