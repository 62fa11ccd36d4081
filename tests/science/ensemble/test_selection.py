import numpy as np
import pytest

from probworks.science.ensemble.selection import select_members
from probworks.science.errors import ProbworksError
from tests.science.ensemble.made import stats


def by_trying_everything(deviations, most, factors):
    """probtest's search, on deviations by member, variable and step."""

    def tolerance(chosen):
        return np.maximum.accumulate(deviations[chosen].max(axis=0), axis=1)

    def failing(chosen, among, factor):
        others = [n for n in among if n not in chosen]
        return [n for n in others if (deviations[n] - factor * tolerance(chosen) > 1e-15).any()]

    chosen, left = [], range(len(deviations))
    while left and len(chosen) < most:
        chosen.append(min(left, key=lambda n: len(failing([*chosen, n], left, factors[0]))))
        left = failing(chosen, left, factors[0])
    factor = next((f for f in factors if not failing(chosen, left, f)), None)
    return [n + 1 for n in chosen], factor, tolerance(chosen)


@pytest.mark.parametrize("seed", range(12))
def test_the_selection_is_that_of_the_plain_search(seed):
    deviations = np.random.default_rng(seed).lognormal(-20, 1, (14, 9, 3))
    members = [stats(**{f"v{n}": row for n, row in enumerate(one)}) for one in deviations]
    reference = stats(**{f"v{n}": [0] * 3 for n in range(9)})
    most = 2 + seed
    chosen, factor, tolerance = by_trying_everything(deviations, most, np.arange(2.5, 500, 5))

    found = select_members(reference, members, most=most, min_factor=2.5, max_factor=500)

    assert (found.members, found.factor) == (chosen, factor)
    np.testing.assert_array_equal(found.spread.tolerances.values[..., 0], tolerance)


def test_an_impossible_selection_names_the_variable_in_the_way():
    members = [stats(a=[1e-3], b=[1e-9]), stats(a=[1e-9], b=[1e-3])]
    with pytest.raises(ProbworksError, match=r"factor 50\. The most sensitive variables are b\."):
        select_members(stats(a=[0], b=[0]), members, most=1, min_factor=5, max_factor=50)
