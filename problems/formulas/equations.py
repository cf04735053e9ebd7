"""Parses reaction equations such as `2 B -> B + C`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from problems.errors import InputError, unknown_name

MAX_LENGTH = 10_000

# In "Br--> X" and "Br-->X" the first minus is a charge; "A --> B" has a long arrow.
_ARROW = re.compile(r"(<[-=]{1,2}>|[⇌↔⇄⇋⇔⟷]|(?<!\S)-->|->|={1,2}>|[→⟶⇒➔➝])")
_TWO_WAY = "<⇌↔⇄⇋⇔⟷"
_TERM = re.compile(r"(?P<count>[0-9]+\.?[0-9]*|\.[0-9]+)?\s*\*?\s*(?P<name>.*)", re.DOTALL)
#: Light, and ways to write an empty side. They count only where no species has that name.
_NO_SPECIES = {"hv", "h\N{GREEK SMALL LETTER NU}", "0", "\N{EMPTY SET}"}


@dataclass(frozen=True)
class Equation:
    """Stoichiometric coefficients by species."""

    reactants: dict[str, float]
    products: dict[str, float]
    is_reversible: bool = False

    def reversed(self) -> "Equation":
        return Equation(self.products, self.reactants)


def parse_equation(text: str, species: Collection[str]) -> Equation:
    if len(text) > MAX_LENGTH:
        raise InputError(f"the equation is over {MAX_LENGTH:,} characters; shorten it.")
    parts = _ARROW.split(" ".join(text.split()))
    if len(parts) != 3:
        raise InputError("an equation needs exactly one arrow, as in 'A + B -> C' or 'A <=> B'.")
    left, arrow, right = (part.strip() for part in parts)
    if arrow == "->" and left.endswith("-") and not _ends_in_a_name(left, species):
        left = left[:-1]  # "A-->B"
    reactants, products = _parse_side(left, species), _parse_side(right, species)
    if not reactants and not products:
        raise InputError("the equation names no species; write one as in 'A + B -> C'.")
    return Equation(reactants, products, arrow[0] in _TWO_WAY)


def written_reaction(
    reactants: Mapping[str, float], products: Mapping[str, float], k: str
) -> dict[str, str]:
    """As a problem file gives it. A negative product is used up, with no part in the rate."""
    used_up = {name: -n for name, n in products.items() if n < 0}
    left = {name: reactants.get(name, 0) + used_up.get(name, 0) for name in (*reactants, *used_up)}
    right = {name: n for name, n in products.items() if n > 0}
    text = f"{_written_side(left)} -> {_written_side(right)}".strip()
    if not used_up:
        return {"equation": text, "k": k}
    factors = [f"{s if s.isidentifier() else f'[{s}]'}**{n:g}" for s, n in reactants.items()]
    return {"equation": text, "rate": " * ".join([k, *factors])}


def _written_side(counts: Mapping[str, float]) -> str:
    return " + ".join(
        name if n == 1 else f"{np.format_float_positional(n, trim='-')} {name}"
        for name, n in counts.items()
    )


def _ends_in_a_name(side: str, species: Collection[str]) -> bool:
    return _is_term(re.split(r"[ +]", side)[-1], species)


def _parse_side(side: str, species: Collection[str]) -> dict[str, float]:
    counts: dict[str, float] = {}
    for chunk in side.split(" + ") if side else []:
        # A plus that ends a chunk, or stands before another plus, is a charge, as in "H++OH-".
        terms = [chunk] if _is_term(chunk, species) else re.split(r"\+(?!\s*(?:\+|$))", chunk)
        for term in map(str.strip, terms):
            if term in species or term.lower() not in _NO_SPECIES:
                name, count = _parse_term(term, species)
                counts[name] = counts.get(name, 0.0) + count
    return counts


def _split_term(term: str, species: Collection[str]) -> tuple[str, float]:
    if term in species:  # before looking for a coefficient: "1O2" may be a name
        return term, 1.0
    match = _TERM.fullmatch(term)
    assert match is not None  # every part of the pattern is optional
    return match["name"], float(match["count"] or 1)


def _is_term(text: str, species: Collection[str]) -> bool:
    return _split_term(text, species)[0] in species


def _parse_term(term: str, species: Collection[str]) -> tuple[str, float]:
    name, count = _split_term(term, species)
    if name not in species:
        error = unknown_name("species", name or term, species)
        raise InputError(f"{error} Declare each species under [species].")
    if not 0 < count < float("inf"):
        raise InputError(f"the coefficient in '{term}' must be a positive number.")
    return name, count
