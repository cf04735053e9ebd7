"""Parses reaction equations such as `2 B -> B + C`."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from problems.errors import InputError, unknown_name

_ARROW = re.compile(r"\s*(?:-{1,2}>|=>|→|⟶)\s*")
_TWO_WAY_ARROW = re.compile(r"<[-=]+>|⇌|↔|⇄")
_TERM = re.compile(r"(?P<count>[0-9]+\.?[0-9]*|\.[0-9]+)?\s*\*?\s*(?P<name>.*)", re.DOTALL)


@dataclass(frozen=True)
class Equation:
    """Stoichiometric coefficients by species."""

    reactants: dict[str, float]
    products: dict[str, float]


def parse_equation(text: str, species: Collection[str]) -> Equation:
    if _TWO_WAY_ARROW.search(text):
        raise InputError("write a reversible reaction as two reactions, one for each direction.")
    sides = _ARROW.split(text.strip())
    if len(sides) != 2:
        raise InputError("an equation needs exactly one arrow, as in 'A + B -> C'.")
    if not any(sides):
        raise InputError("the equation names no species; write one as in 'A + B -> C'.")
    return Equation(_parse_side(sides[0], species), _parse_side(sides[1], species))


def _parse_side(side: str, species: Collection[str]) -> dict[str, float]:
    counts: dict[str, float] = {}
    # A plus that ends the side, or stands before another plus, is a charge, as in "H+ + OH-".
    for term in re.split(r"\+(?!\s*(?:\+|$))", side) if side else []:
        name, count = _parse_term(term.strip(), species)
        counts[name] = counts.get(name, 0.0) + count
    return counts


def _parse_term(term: str, species: Collection[str]) -> tuple[str, float]:
    if term in species:  # before looking for a coefficient: "1O2" may be a name
        return term, 1.0
    match = _TERM.fullmatch(term)
    assert match is not None  # every part of the pattern is optional
    if match["name"] not in species:
        error = unknown_name("species", match["name"], species)
        raise InputError(f"{error} Declare each species under [species].")
    count = float(match["count"] or 1)
    if not 0 < count < float("inf"):
        raise InputError(f"the coefficient in '{term}' must be a positive number.")
    return match["name"], count
