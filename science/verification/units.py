"""Telling units that differ from units that are only spelled differently."""

import re
from collections import Counter
from functools import cache

from ..errors import ProbworksError

_SPELLINGS = {
    "K": "kelvin kelvins degk degreek degreesk k",
    "degC": "c °c degc celsius degreec degreesc degreecelsius degreescelsius",
    "m": "meter meters metre metres mofwaterequivalent",
    "mm": "millimeter millimeters millimetre millimetres",
    "s": "sec second seconds",
    "Pa": "pa pascal pascals",
    "hPa": "hpa mb mbar millibar",
    "%": "percent",
    "": "1 (0-1) 0-1 dimensionless fraction",
}
_USUAL = {word: usual for usual, words in _SPELLINGS.items() for word in words.split()}
_POWERS = str.maketrans("⁻¹²³·", "-123 ")


@cache
def factors(units: str) -> frozenset[tuple[str, int]]:
    """Each symbol with its power, so that `m s**-1`, `m/s` and `m s-1` are equal."""
    whole = re.sub(r"[\s_]", "", units).lower()
    text = _USUAL.get(whole, units).translate(_POWERS).replace(" per ", "/")
    powers: Counter[str] = Counter()
    for place, term in enumerate(re.sub(r"\*\*|\^|[(){}]", "", text).split("/")):
        for word in re.split(r"[\s*]+|\.(?!\d)", term):
            match = re.fullmatch(r"([^\d+-]+)([-+]?[0-9]{1,3})?", word)
            symbol, power = (match[1], int(match[2] or 1)) if match else (word, 1)
            powers[_USUAL.get(symbol.lower(), symbol)] += -power if place else power
    return frozenset((symbol, power) for symbol, power in powers.items() if symbol and power)


def common(**units: str) -> str:
    """The units of all the sides that state any. Sides that disagree are an error."""
    stated = {side: text for side, text in units.items() if text.strip()}
    if len(set(map(factors, stated.values()))) > 1:
        sides = " and ".join(f"the {side} in {text}" for side, text in stated.items())
        raise ProbworksError(
            f"the units differ, with {sides}; convert one side, or correct its `units`"
        )
    return next(iter(stated.values()), "")


def raised(units: str, power: float) -> str:
    return "1" if power == 0 else units if power == 1 or not units else f"({units})^{power:g}"
