"""Matches the headings of a table to the names of a problem."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from problems.errors import InputError, unknown_name
from problems.readers.tables.units import is_time_unit, is_unit
from problems.schema.definition import Definition
from problems.schema.learn import column_kinds

LONGEST_HEADING = 300
#: What a column may hold of its species, and the words that say so.
ROLES = {
    "value": r"values?|measurements?|measured|readings?|conc(?:\.|entrations?)?|amounts?|results?",
    "mean": r"mean|avg|average",
    "sd": r"s\.?d\.?|st(?:an)?d(?:ard)?[ _.]*dev(?:\.|iation)?|st\.? ?dev\.?|std|sigma|\u03c3"
    r"|err(?:ors?)?|uncertainty|±|\+/?-",
    "sem": r"s\.?e\.?(?:m\.?)?|st(?:an)?d(?:ard)?[ _.]*err(?:\.|or)?",
}
SPREADS = ("sd", "sem")
_TIME_NAMES = ("t", "time", "times", "time_point", "timepoint", "time_elapsed", "elapsed_time")
#: Such a heading is the time column and its unit in one.
_TIME_UNITS = re.compile(r"(year|month|week|day|hour|minute|min|second|sec)s?", re.IGNORECASE)
_ROLE = f"(?P<role>{'|'.join(ROLES.values())})"
_REPLICATE = r"(?P<replicate>(?:rep(?:l|licate)?|r|run|trial|#)?[ _.]?[0-9]{1,3})"
#: Each takes one part off a heading, and leaves the `name`.
_AFFIXES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<name>.*?\S)(?:[ _.,:-]+| ?[(\[]){_ROLE}[)\]]?",  # A_sd, A (sd)
        rf"{_ROLE}(?:(?: of |[ _.:-]+)(?P<name>.+))?",  # sd A, sd
        rf"{_ROLE} ?\((?P<name>.+)\)",  # sd(A)
        rf"(?P<name>.*?\S)(?:[ _.-]+| ?[(\[]){_REPLICATE}[)\]]?",  # A.1, A (rep 2)
        r"(?P<name>.*\D)(?P<replicate>[0-9]{1,3})",  # A1
        r"(?P<name>.*\S) ?\((?P<unit>.*)\)",
        r"(?P<name>\S+) \((?P<unit>.*\(.*)\)",  # k (1/(M s))
        r"(?P<name>.*\S) ?\[(?P<unit>.*)\]",
        r"(?P<name>.*?\S)(?: ?[/,] ?| in )(?P<maybe_unit>[^,;\t]*)",  # A / mM, but also A/B
        r"(?P<name>t|time)[_ ](?P<maybe_unit>[a-z]+|hh:mm|h?h:mm:ss|mm:ss)",
    )
]


class Heading(NamedTuple):
    text: str
    #: Empty in a heading such as "sd", whose species follows from its place.
    name: str
    unit: str = ""
    #: A key of `ROLES`, if the heading has such a word.
    role: str = ""
    replicate: int | None = None
    #: Whether it spells the name in another letter case than the problem does.
    is_miscased: bool = False


class Headers:
    """Of measurements: the time, the species and the observables."""

    fewest_columns = 2
    #: Whether a heading may say more than a name and a unit.
    has_roles = True
    form = "A column holds the time, a species or an observable, or its standard deviation."

    def __init__(self, definition: Definition, time_column: str = "") -> None:
        self.definition = definition
        self.valid = dict.fromkeys(self.names())
        self.time_column = " ".join(time_column.split())
        self.by_folded = defaultdict[str, list[str]](list)
        if "t" in self.valid:
            times = [_folded(self.time_column)] if time_column else _TIME_NAMES
            self.by_folded.update({name: ["t"] for name in times})
        for name in self.valid:
            if name != "t":
                self.by_folded[_folded(name)].append(name)
        self._meanings = cache(self._find_meanings)

    def names(self) -> list[str]:
        parameters = self.definition.parameters | self.definition.guessed
        return ["t", *column_kinds(self.definition.species, parameters)[0]]

    def recognised(self, cells: Sequence[str]) -> list[str]:
        """A name for each cell that is a heading; an empty one for a word such as sd."""
        return [meanings[0].name for meanings in map(self._meanings, cells) if meanings]

    def resolve(self, text: str) -> Heading | None:
        meanings = self._meanings(text)
        if len(meanings) > 1:
            names = " or ".join(meaning.name for meaning in meanings)
            raise InputError(f"the heading '{text}' could be {names}; match its letter case.")
        return meanings[0] if meanings else None

    def unknown(self, text: str) -> InputError:
        if not text:
            return InputError("a column of numbers has no heading; add one, to each replicate too.")
        error = unknown_name("column", text[:60], self.valid)
        return InputError(
            f"{error} Rename or remove the column, or put its unit in brackets. {self.form}"
        )

    def unknown_label(self, text: str, line: int) -> InputError:
        if not text:
            return InputError(f"line {line} does not say what it measures; add its species.")
        error = unknown_name("species", text[:60], (name for name in self.valid if name != "t"))
        return InputError(f"line {line}: {error}")

    def _find_meanings(self, text: str) -> list[Heading]:
        """One for each name that a heading may stand for."""
        for parts in self._splits({"name": " ".join(text.split())[:LONGEST_HEADING]}):
            name, role, unit = parts["name"], _role(parts.get("role", "")), parts.get("unit", "")
            names = self._named(name) if name else [""] * bool(role)
            number = re.search("[0-9]+", parts.get("replicate", ""))
            if names == ["t"] and (role or number):
                continue
            if names and self._unit_fits(names, parts.get("maybe_unit")):
                unit = unit or parts.get("maybe_unit", "")
                if names == ["t"] and not unit:
                    unit = self._unit_in_name(name)
                replicate = int(number[0]) if number else None
                is_miscased = names != ["t"] and _joined(names[0]) not in _joined(name)
                unit = unit.strip("- ")
                return [Heading(text, meant, unit, role, replicate, is_miscased) for meant in names]
        return []

    def _splits(self, parts: dict[str, str]) -> Iterator[dict[str, str]]:
        """Every way to take parts off the name, each kind at most once, with the plainest first."""
        yield parts
        taken = {key.removeprefix("maybe_") for key in parts}
        if not self.has_roles:
            taken |= {"role", "replicate"}
        for match in filter(None, (affix.fullmatch(parts["name"]) for affix in _AFFIXES)):
            (kind,) = match.groupdict().keys() - {"name"}
            if kind.removeprefix("maybe_") not in taken:
                yield from self._splits(parts | match.groupdict(""))

    def _unit_fits(self, names: list[str], maybe_unit: str | None) -> bool:
        """Without brackets, "A/B" and "A in liver" look like a name and a unit."""
        if maybe_unit is None or maybe_unit in (self.definition.unit, self.definition.time_unit):
            return maybe_unit != ""
        if names == ["t"]:
            return ":" in maybe_unit or is_time_unit(maybe_unit)
        return maybe_unit not in self.valid and is_unit(maybe_unit)

    def _unit_in_name(self, name: str) -> str:
        """Of a time column that is headed "Days", or whose `time_column` has the unit in it."""
        units = (parts.get("unit") for parts in self._splits({"name": name}))
        return name if _TIME_UNITS.fullmatch(name) else next(filter(None, units), "")

    def _named(self, text: str) -> list[str]:
        if text == self.time_column:
            return ["t"]
        for name in (text, text.removeprefix("[").removesuffix("]")):
            if name in self.valid and name != "t":
                return [name]
            if name in self.definition.parameters:  # p is not P, if the problem has a p
                return []
            if names := self.by_folded.get(_folded(name)):
                return names[:1] if name == "t" else names
        is_time = "t" in self.valid and not self.time_column and _TIME_UNITS.fullmatch(text)
        return ["t"] if is_time else []


class ConditionHeaders(Headers):
    fewest_columns = 1
    has_roles = False
    form = "A table has one column for each condition that it sets."

    def names(self) -> list[str]:
        emulate = self.definition.emulate
        return list(
            dict.fromkeys([*(emulate.vary if emulate else ()), *self.definition.changeable])
        )


def miscased_twins(headings: Sequence[Heading]) -> list[Heading]:
    """Beside P, a column p is something else."""
    exact = {(one.name, one.role in SPREADS) for one in headings if not one.is_miscased}
    return [one for one in headings if one.is_miscased and (one.name, one.role in SPREADS) in exact]


def _role(word: str) -> str:
    return next((role for role, words in ROLES.items() if re.fullmatch(words, word, re.I)), "")


def _folded(name: str) -> str:
    return _joined(name.casefold())


def _joined(name: str) -> str:
    """A minus at the end is a charge; inside a name it is as good as a space or an underscore."""
    return re.sub(r"[ _-](?=\w)", "_", name)
