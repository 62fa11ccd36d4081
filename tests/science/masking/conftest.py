import pytest

from probworks.science.masking.api import evaluate
from tests.science.masking.made import field, weather


@pytest.fixture
def run(tmp_path):
    """Evaluate on the spelled-out weather, unless `data` is given."""

    def call(model, mode, options=None, *, data=None, **more):
        more = {"fields": [field()], "results": tmp_path / "results"} | more
        return evaluate(model, weather() if data is None else data, mode, options, **more)

    return call
