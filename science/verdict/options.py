"""The defaults of the calibrated rule, free of heavy imports."""

from ..errors import ProbworksError

ALPHA = 0.01
LARGEST_ALPHA = 0.5
AMPLITUDE = 1e-14
FEWEST_MEMBERS = 5
ADVISED_MEMBERS = 20


def require_enough_members(count: int, where: str, remedy: str) -> None:
    if count < FEWEST_MEMBERS:
        raise ProbworksError(
            f"The calibrated rule needs at least {FEWEST_MEMBERS} members, and "
            f"{ADVISED_MEMBERS} are advised, but {where} gives {count}. {remedy}."
        )
