"""Matches the headings of a table to the names of a problem."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from problems.errors import InputError, unknown_name
from problems.readers.tables.units import is_unit
from problems.schema.definition import Definition

#: "A (mM)" and "A [mM]".
_IN_BRACKETS = [re.compile(r"(.*\S) ?\((.*)\)"), re.compile(r"(.*\S) ?\[(.*)\]")]
#: "A / mM", "A, mM", "A in mM" and "time_s"; but "A/B" and "A in liver" look the same.
_APPENDED = [
    re.compile(r"(.*?\S)(?: ?[/,] ?| in )([^,;\t]*)", re.IGNORECASE),
    re.compile(r"(t|time)[_ ]([a-z]+)", re.IGNORECASE),
]
_TIME_NAMES = ("t", "time", "times", "time_point", "time_elapsed")
LONGEST_HEADING = 300


class Heading(NamedTuple):
    text: str
    name: str
    unit: str


class Headers:
    """Of measurements: the time and the species."""

    fewest_columns = 2
    form = (
        "A table has one column for each species, with repeats in rows of their own, and none for "
        "ratios or errors."
    )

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

    def recognised(self, cells: Sequence[str]) -> list[str]:
        """A name for each cell that has one."""
        return [names[0] for names, _ in map(self._meanings, cells) if names]

    def resolve(self, text: str, beside: Iterable[Heading]) -> Heading | None:
        names, unit = self._meanings(text)
        if not names:
            return None
        if len(names) > 1:
            raise InputError(
                f"the heading '{text}' could be {' or '.join(names)}; match its letter case."
            )
        for other in (other for other in beside if other.name == names[0]):
            raise InputError(
                f"two columns, '{other.text}' and '{text}', stand for {names[0]}. Rename or remove "
                "one; repeated readings go in rows of their own."
            )
        return Heading(text, names[0], unit.strip("- "))

    def unknown(self, text: str) -> InputError:
        error = unknown_name("column", text[:60], self.valid)
        return InputError(
            f"{error} Rename or remove the column, or put its unit in brackets. {self.form}"
        )

    def _meanings(self, text: str) -> tuple[list[str], str]:
        """The names that a heading may stand for, and its unit."""
        text = " ".join(text.split())[:LONGEST_HEADING]
        for name, unit in self._splits(text):
            if names := self._named(name):
                return names, unit
        return [], ""

    def _splits(self, text: str) -> Iterator[tuple[str, str]]:
        yield text, ""
        for match in filter(None, (pattern.fullmatch(text) for pattern in _IN_BRACKETS)):
            yield match[1], match[2]
        for match in filter(None, (pattern.fullmatch(text) for pattern in _APPENDED)):
            name, unit = match.groups()
            is_ratio = unit in self.valid and self._named(name) != ["t"]
            is_stated = unit in (self.definition.unit, self.definition.time_unit)
            if is_stated or (is_unit(unit) and not is_ratio):
                yield name, unit

    def _named(self, text: str) -> list[str]:
        for name in (text, text.removeprefix("[").removesuffix("]")):
            if name in self.valid:
                return [name]
            if names := self.by_folded.get(_folded(name)):
                return names
        return []


class ConditionHeaders(Headers):
    fewest_columns = 1
    form = "A table has one column for each condition that it sets."

    def names(self) -> list[str]:
        emulate = self.definition.emulate
        return list(
            dict.fromkeys([*(emulate.vary if emulate else ()), *self.definition.changeable])
        )


def _folded(name: str) -> str:
    """A minus at the end is a charge; inside a name it is as good as a space or an underscore."""
    return re.sub(r"[ _-](?=\w)", "_", name.casefold())
