"""Matches the headings of a table to the names of a problem."""

import re
from collections import defaultdict
from collections.abc import Sequence

from problems.errors import InputError, unknown_name
from problems.schema.definition import Definition

#: "A (mM)", "A [mM]", "A / mM", "A, mM", "A in mM" and "time_s".
_WITH_UNIT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(.*\S) ?\((.*)\)",
        r"(.*\S) ?\[(.*)\]",
        r"(.*?\S)(?: ?[/,] ?| in )([^,;\t]*)",
        r"(t|time)[_ ]([a-z]+)",
    )
]
_TIME_NAMES = ("t", "time", "times")
_SAME_UNITS = {
    "s": ("sec", "secs", "second", "seconds"),
    "min": ("mins", "minute", "minutes"),
    "h": ("hr", "hrs", "hour", "hours"),
    "d": ("day", "days"),
    "mol/l": ("m", "molar"),
    "mmol/l": ("mm",),
    "umol/l": ("um",),
    "%": ("percent", "wt%"),
}
LONGEST_HEADING = 300


class Headers:
    """Of measurements: the time and the species."""

    allows_one_column = False

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.valid = dict.fromkeys(self.names())
        self.by_folded = defaultdict(
            list, {name: ["t"] for name in _TIME_NAMES if "t" in self.valid}
        )
        for name in self.valid:
            if name != "t":
                self.by_folded[_folded(name)].append(name)

    def names(self) -> list[str]:
        return ["t", *self.definition.species]

    def recognised(self, cells: Sequence[str]) -> int:
        return sum(bool(self._meanings(cell)[0]) for cell in cells)

    def resolve(self, header: Sequence[str], has_numbers: Sequence[bool]) -> dict[int, str]:
        """The names by column. Columns of remarks, and row numbers, are left out."""
        found: dict[int, str] = {}
        for index, heading in enumerate(header):
            names, unit = self._meanings(heading)
            if len(names) > 1:
                raise InputError(
                    f"the heading '{heading}' could be {' or '.join(names)}; match its letter case."
                )
            if names and names[0] in found.values():
                raise InputError(
                    f"two columns are for {names[0]}. Put repeated readings in rows of their own, "
                    "and head the time column 'time'."
                )
            if names:
                self._check_unit(heading, names[0], unit)
                found[index] = names[0]
            elif has_numbers[index] and (heading or index):
                error = unknown_name("column", heading[:60], self.valid)
                raise InputError(f"{error} Rename or remove the column.")
        return found

    def _meanings(self, heading: str) -> tuple[list[str], str]:
        """The names that a heading may stand for, and its unit."""
        heading = " ".join(heading.lstrip("#").split())[:LONGEST_HEADING]
        matches = filter(None, (pattern.fullmatch(heading) for pattern in _WITH_UNIT))
        for text, unit in [(heading, ""), *((match[1], match[2]) for match in matches)]:
            for name in (text, text.removeprefix("[").removesuffix("]")):
                if name in self.valid:
                    return [name], unit
                if names := self.by_folded.get(_folded(name)):
                    return names, unit
        return [], ""

    def _check_unit(self, heading: str, name: str, unit: str) -> None:
        key = "time_unit" if name == "t" else "unit"
        stated = getattr(self.definition, key) if name in ("t", *self.definition.species) else ""
        is_temperature = name != "t" and _unit(unit) in ("k", "°c")
        if stated and unit and _unit(stated) != _unit(unit) and not is_temperature:
            raise InputError(
                f"the heading '{heading}' is in {unit}, but the problem's {key} is {stated}. "
                "Nothing is converted; make the two the same."
            )


class ConditionHeaders(Headers):
    allows_one_column = True

    def names(self) -> list[str]:
        emulate = self.definition.emulate
        return list(
            dict.fromkeys([*(emulate.vary if emulate else ()), *self.definition.changeable])
        )

    def _check_unit(self, heading: str, name: str, unit: str) -> None:
        wanted = {"temperature": "k", "T": "k", "pressure": "pa"}.get(name)
        if self.definition.cantera and wanted and unit and _unit(unit) != wanted:
            raise InputError(f"the heading '{heading}' is in {unit}; give it in {wanted.title()}.")
        super()._check_unit(heading, name, unit)


def _folded(name: str) -> str:
    """A minus at the end is a charge; inside a name it is as good as a space or an underscore."""
    return re.sub(r"[ _-](?=\w)", "_", name.casefold())


def _unit(text: str) -> str:
    text = text.casefold().replace(" ", "").replace("\N{GREEK SMALL LETTER MU}", "u")
    return next((unit for unit, others in _SAME_UNITS.items() if text in others), text)
