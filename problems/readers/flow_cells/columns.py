"""Which column of a file of cells holds what."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from problems.errors import InputError
from problems.readers.flow_cells import fractions
from problems.readers.tables.headers import Headers, Heading
from problems.readers.tables.units import AMOUNTS, Conversion, Units, is_time_unit, is_unit

DT, PRESSURE, DENSITY = "dt", "pressure", "density"
SI_UNITS = {"T": "K", PRESSURE: "Pa", DENSITY: "kg/m^3"}
#: A gas's. Only Cantera's capital D is a density, as d is often a distance.
_OTHER_NAMES = {
    "T": r"(?i:(?:static[ _-])?temp(?:erature)?)",
    PRESSURE: r"(?i:p|(?:(?:static|absolute)[ _-])?pres(?:s|sure)?)",
    DENSITY: r"D|(?i:rho|\u03c1)",
}
#: What a heading that names nothing may still be meant for.
_HINTS = {
    PRESSURE: r"pres(?:s|\b)|\bp(?:abs|stat|tot|0)?\b|dens|\brho\b",
    DT: r"\bdt\b|delta ?t\b|\u03b4t\b|time ?step|step ?size",
}
_TIME_AND_POSITIONS = ("t", "x", "y", "z")
#: Of a column of units, with the name of the column that they are for, if it has one.
_OF_UNITS = re.compile(r"(?:(.+?)[ _.-]?)?(?:units?|basis)(?:(?: of |[ _.-])(.+))?", re.IGNORECASE)
#: What may be a unit in a remark such as "pressure in bar" or "mole fractions", but not "at 1 atm".
_STATED = re.compile(
    r"(?:\bin |[(\[]|[:=] ?)([^\s\d,;()\[\]][^\s,;()\[\]]+)"
    r"|\b((?:mol|vol)[a-z]*[ _-]?(?:frac[a-z]*?|%))s?(?![a-z])",
    re.IGNORECASE,
)
#: How well a name is spelt, from the best.
_EXACT, _OTHER_NAME, _OTHER_CASE = range(3)


class Block(NamedTuple):
    """Some of the rows."""

    #: With a column for each of the `Source`'s headings.
    numbers: np.ndarray
    #: Of the lines or rows, as messages count them.
    places: np.ndarray


class Source(NamedTuple):
    headings: list[Heading]
    #: The headings that name nothing in the problem, such as a cell's position.
    others: list[str]
    #: "line" or "row".
    place: str
    blocks: Iterator[Block]


class Choice(NamedTuple):
    """The first two are by position."""

    headings: dict[int, Heading]
    #: The one word in each column of units, which has gone into the headings.
    units: dict[int, str]
    others: list[str]


class CellHeaders(Headers):
    """The `unit` of a gas's species says which kind of fraction it is, if its heading does."""

    fewest_columns = 1
    has_roles = False

    def names(self) -> list[str]:
        definition = self.definition
        numbers = [name for name, value in definition.parameters.items() if type(value) is float]
        if definition.cantera:
            numbers = [PRESSURE, DENSITY, *(n for n in numbers if n.startswith("multiplier_"))]
        return [*definition.species, *numbers, DT]

    def is_fraction(self, name: str) -> bool:
        return bool(self.definition.cantera) and name != "T" and name in self.definition.species

    def chosen(self, columns: Sequence[tuple[str, Collection[str]]]) -> Choice:
        """From each column's heading, and the words that it holds in place of numbers."""
        found = {i: heading for i, (text, _) in enumerate(columns) if (heading := self._read(text))}
        units = {}
        for index, (text, words) in enumerate(columns):
            if index not in found and (targets := self._measured_in(text, words, found)):
                (units[index],) = words
                found |= {i: self._with_unit(found[i], units[index]) for i in targets}
        found = self._best_spelt(self._of_one_basis(found))
        others = [t for i, (t, _) in enumerate(columns) if t and i not in found and i not in units]
        self._require_harmless(others, {heading.name for heading in found.values()})
        return Choice(found, units, others)

    def conversion(self, heading: Heading, units: Units) -> Conversion:
        place = f"the heading '{heading.text}'"
        if self.is_fraction(heading.name):
            return fractions.of_unit(heading.unit, place).scale, 0.0
        if self.definition.cantera and heading.name == DENSITY:
            # Any problem whose amounts have that unit converts it.
            as_amount = Units(self.definition.model_copy(update={"unit": SI_UNITS[DENSITY]}))
            return as_amount.conversion(list(self.definition.species)[1], heading.unit, place)
        return units.conversion("t" if heading.name == DT else heading.name, heading.unit, place)

    def require_nothing_stated(self, remark: str, line: int, headings: Collection[Heading]) -> None:
        """A title or a comment may not give another meaning to a column without a unit."""
        for unit in ("".join(groups).rstrip(".") for groups in _STATED.findall(remark)):
            for heading in headings:
                if (
                    not heading.unit
                    and self._fits(heading.name, unit)
                    and self._rescales(heading.name, unit)
                ):
                    raise InputError(
                        f"line {line} speaks of {unit}, and '{heading.text}' has no unit. Put it "
                        "in each heading, as in T (K) or H2 (mole fraction), or remove the line."
                    )

    def _rescales(self, name: str, unit: str) -> bool:
        if self.is_fraction(name):
            return fractions.is_by_moles(unit)
        return self.conversion(Heading(name, name, unit), Units(self.definition)) != (1, 0)

    def _read(self, text: str) -> Heading | None:
        """With the unit that its name implies, as in X_H2 or p_bar."""
        if not (heading := self.resolve(text)):
            return None
        word = next(filter(self._named, self._stems(text)), text)
        _, _, implied = self._spelling(word)
        if implied and self.is_fraction(heading.name):
            return heading._replace(unit=f"{implied} {heading.unit}".strip())
        return self._with_unit(heading, implied) if implied else heading

    def _stems(self, text: str) -> list[str]:
        """The heading, and what is left of it without a unit."""
        return [parts["name"] for parts in self._splits({"name": " ".join(text.split())})]

    def _named(self, text: str) -> list[str]:
        return self._spelling(text)[0]

    def _spelling(self, text: str) -> tuple[list[str], int, str]:
        """The names that it may stand for, how well it spells them, and any unit in it."""
        names, rank = self._plain_spelling(text)
        if names:
            return names, rank, ""
        for stem, basis in fractions.in_name(text) if self.definition.cantera else ():
            if names := list(filter(self.is_fraction, super()._named(stem))):
                return names, _EXACT if stem in names else _OTHER_CASE, basis
        stem, _, unit = text.partition("_")
        names, rank = self._plain_spelling(stem)
        # Elsewhere, A_s or k_m is as likely to be another quantity.
        has_unit = names == [DT] or (self.definition.cantera and not self.is_fraction(stem))
        is_fit = has_unit and len(names) == 1 and self._fits(names[0], unit)
        return (names, rank, unit) if is_fit else ([], rank, "")

    def _plain_spelling(self, text: str) -> tuple[list[str], int]:
        if text in self.valid:
            return [text], _EXACT
        for name, pattern in _OTHER_NAMES.items() if self.definition.cantera else ():
            if re.fullmatch(pattern, text):
                return [name], _OTHER_NAME
        names = super()._named(text)
        if text in _TIME_AND_POSITIONS:  # which pass for a name only where a column is needed
            names = [name for name in names if name in self.definition.species]
        return names, _OTHER_CASE

    def _fits(self, name: str, unit: str) -> bool:
        """Whether that could be its unit."""
        definition = self.definition
        if self.is_fraction(name):
            return fractions.is_unit(unit)
        if name == DT:
            return is_time_unit(unit)
        if definition.cantera:
            return name in SI_UNITS and is_unit(unit, SI_UNITS[name])
        if name == definition.temperature:
            return is_unit(unit, "K")
        return name in definition.species and (unit == definition.unit or is_unit(unit, *AMOUNTS))

    def _measured_in(
        self, text: str, words: Collection[str], found: dict[int, Heading]
    ) -> list[int]:
        """The columns whose unit this one holds."""
        match = _OF_UNITS.fullmatch(text)
        targets = [i for i, h in found.items() if all(self._fits(h.name, word) for word in words)]
        if not words or not (match or targets):
            return []
        stem = "".join(match.groups("")) if match else ""
        if names := stem and self._named(stem):
            targets = [index for index, heading in found.items() if heading.name in names]
        elif stem and not targets:
            return []
        if not (match and targets and len(words) == 1) or (stem and not names and len(targets) < 2):
            raise InputError(
                f"the column '{text}' holds {', '.join(sorted(words)):.60}, which may be units. "
                "Put each column's one unit in its heading, as in T (K), and remove that column."
            )
        return targets

    def _with_unit(self, heading: Heading, unit: str) -> Heading:
        if self.is_fraction(heading.name):
            unit = f"{heading.unit} {unit}".strip()
        elif heading.unit not in ("", unit):
            raise InputError(f"'{heading.text}' is also said to be in {unit}; keep one unit.")
        return heading._replace(unit=unit)

    def _of_one_basis(self, found: dict[int, Heading]) -> dict[int, Heading]:
        """A file may have each species by mass and by moles. A bare name counts as by mass."""
        parts = {i: heading for i, heading in found.items() if self.is_fraction(heading.name)}
        by_moles = {
            index for index, heading in parts.items() if fractions.is_by_moles(heading.unit)
        }
        named = {heading.name for heading in parts.values() if self._rank(heading) < _OTHER_CASE}
        by_mass = parts.keys() - by_moles
        for kept in sorted([by_mass, by_moles], key=lambda kept: -len(kept)):
            if named <= {parts[index].name for index in kept}:
                return {i: heading for i, heading in found.items() if i in kept or i not in parts}
        raise InputError(
            f"'{parts[min(by_moles)].text}' is a mole fraction, and '{parts[min(by_mass)].text}' "
            "is not. Head all species alike."
        )

    def _rank(self, heading: Heading) -> int:
        return self._spelling(next(filter(self._named, self._stems(heading.text)), ""))[1]

    def _best_spelt(self, found: dict[int, Heading]) -> dict[int, Heading]:
        """Beside H or Y_h, a column h is something else."""
        best: dict[str, int] = {}
        merit = {
            index: (self._rank(h) == _OTHER_CASE) * (1 + (not h.unit)) for index, h in found.items()
        }
        for index in sorted(found, key=merit.__getitem__):
            heading = found[index]
            other = best.setdefault(heading.name, index)
            if other != index and merit[other] == merit[index]:
                raise InputError(
                    f"two columns, '{found[other].text}' and '{heading.text}', stand for "
                    f"{heading.name}; remove one."
                )
        return {index: heading for index, heading in found.items() if index in best.values()}

    def _require_harmless(self, others: Sequence[str], used: set[str]) -> None:
        """What has no column takes the problem's value, which one of these might contradict."""
        hints = {DT: _HINTS[DT]}
        if self.definition.cantera:
            hints |= {} if DENSITY in used else {PRESSURE: _HINTS[PRESSURE]}
        else:
            for name in self.valid.keys() - {*self.definition.species, DT}:
                parts = map(re.escape, re.findall(r"[^\W\d_]+|\d+", name.casefold()))
                hints[name] = rf"^{' ?'.join(parts)}\b" + r"|^temp" * (name == "T")
        for text in (text for text in others if text not in _TIME_AND_POSITIONS):
            words = re.sub(r"[\W_]+", " ", text.casefold())
            for name in sorted(hints.keys() - used):
                if re.search(hints[name], words):
                    raise InputError(
                        f"the column '{text}' may be {name}, which has no column. Head it {name}, "
                        "with any unit in brackets, or else remove it."
                    )
