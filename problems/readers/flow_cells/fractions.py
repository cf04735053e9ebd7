"""The ways in which headings say that a gas's species are by mass or by moles."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from problems.errors import InputError

_BASES = {
    "mass": r"mass|weight|wt|w/w|y",
    "mole": r"mol(?:es?|ar)?|vol(?:ume)?|v/v|x",
}
_FRACTION = r"[ _.-]?(?:fractions?|frac|f)"
_BASIS = rf"(?P<basis>(?:{'|'.join(_BASES.values())})(?:{_FRACTION})?)"
_IN_NAME = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_BASIS}(?:[ _-]of[ _-]|[ _:.-]+)?(?P<name>.+?)_?",  # X_H2, Mole fraction of H2
        rf"{_BASIS} ?[(\[](?P<name>.+)[)\]]",  # Y(H2)
        rf"(?P<name>.+?)[ _.-]+{_BASIS}",  # H2 mole fraction
    )
]
#: The words of a unit, each with the basis that it implies and its size.
_WORDS = [
    (r"(k?g) ?/ ?\1|(k?g)[ .]\2\^?-1", "mass", 1.0),
    (r"g ?/ ?kg", "mass", 1e-3),
    (r"(k?mol) ?/ ?\1|(k?mol)[ .]\2\^?-1", "mole", 1.0),
    (r"ppmv", "mole", 1e-6),
    (r"ppbv", "mole", 1e-9),
    (r"ppm[wm]", "mass", 1e-6),
    (r"ppm", "", 1e-6),
    (r"ppb", "", 1e-9),
    (r"%|per ?cent", "", 1e-2),
    *[(rf"(?:by )?(?:{words})(?:{_FRACTION})?", basis, 1.0) for basis, words in _BASES.items()],
    (r"fractions?|dimensionless|1", "", 1.0),
]


class Fraction(NamedTuple):
    #: "mass" or "mole", or empty where nothing says which.
    basis: str
    scale: float


def in_name(text: str) -> Iterator[tuple[str, str]]:
    """What may be a species in it, and the words for its basis."""
    for match in filter(None, (pattern.fullmatch(text) for pattern in _IN_NAME)):
        yield match["name"], match["basis"]


def of_unit(unit: str, place: str) -> Fraction:
    """Of one such as "mol%", "kg/kg" or "X ppm"."""
    rest, bases, scale = _taken_apart(unit)
    if rest or len(bases) > 1 or (scale != 1 and not bases):
        raise InputError(
            f"{place} is in {unit}, which is not clearly a mass fraction or a mole fraction. Give "
            "one of those, headed as in Y_H2, X_H2, H2 (wt%) or H2 (ppmv)."
        )
    return Fraction("".join(bases), scale)


def is_by_moles(unit: str) -> bool:
    return _taken_apart(unit)[1] == {"mole"}


def is_unit(word: str) -> bool:
    return bool(word) and not _taken_apart(word)[0]


def _taken_apart(unit: str) -> tuple[str, set[str], float]:
    """What is left of it without the known words, their bases, and their size."""
    bases, scale = set[str](), 1.0
    for pattern, basis, size in _WORDS:
        unit, count = re.subn(rf"(?i)(?:(?<![a-z])|(?=%))(?:{pattern})(?![a-z/])", " ", unit)
        if count:
            bases, scale = bases | {basis}, scale * size
    return unit.strip(" ._,-"), bases - {""}, scale
