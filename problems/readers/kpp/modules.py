"""The Fortran modules that inline code uses, as far as they stand beside the model."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from problems.errors import InputError
from problems.readers.kpp.sections import Place, Sections
from problems.readers.kpp.statements import statements

Statement = tuple[str, Place]

_HEADING = re.compile(r"(?:\w+ )*?subroutine (?P<name>\w+) ?(?:\((?P<dummies>[^()]*)\))?", re.I)
_FUNCTION = re.compile(r"(?!end)[^=]*(?:\([^()]*\))? ?\bfunction \w+ ?\(", re.IGNORECASE)
_END = re.compile(r"end ?(?:(?:subroutine|function|module|interface)\b.*)?", re.IGNORECASE)
#: What KPP writes for a model, and so may stand beside it.
_GENERATED = re.compile(r"\w+_(?:Precision|Parameters|Global)", re.IGNORECASE)
_WORD = re.compile(r"(?<![\w%])(?<![0-9]\.)[A-Za-z]\w*")


@dataclass
class Subroutine:
    name: str
    dummies: list[str]
    body: list[Statement] = field(default_factory=list)

    def called_with(self, arguments: Sequence[str], declared: Iterable[str]) -> Iterator[Statement]:
        """Its body in the caller's terms. What it has `declared` is out of the caller's reach."""
        if len(arguments) != len(self.dummies) or any("=" in text for text in arguments):
            raise InputError(f"give {self.name} its {len(self.dummies)} arguments, in their order.")
        names = {name.upper(): f"{name}_in_{self.name}" for name in declared}
        for dummy, text in zip(self.dummies, arguments, strict=True):
            is_variable = re.fullmatch(r"[A-Za-z][\w%]*(?:\(\w+\))?", text)
            names[dummy.upper()] = text if is_variable else f"({text})"
        return ((_renamed(text, names), place) for text, place in self.body)


class Modules:
    def __init__(self, sections: Sections, code: Iterable[Statement]) -> None:
        """Each is sought in a file of its own name, or of a routine that the `code` calls."""
        #: What stands before their routines, and what in their functions.
        self.declarations: list[Statement] = []
        self.functions: list[Statement] = []
        #: By their names in upper case.
        self.subroutines: dict[str, Subroutine] = {}
        self._sections, self._sought = sections, set[str]()
        self._seek(code)

    def _seek(self, code: Iterable[Statement]) -> None:
        """It ends, as `Sections` gives only so many files."""
        for text, place in code:
            named = re.match(r"(?i)(?:use(?: ?:: ?| )|call )(\w+)", text)
            if (
                named
                and not _GENERATED.fullmatch(named[1])
                and named[1].upper() not in self._sought
            ):
                self._sought.add(named[1].upper())
                if block := self._sections.fortran_file(named[1], place):
                    self._seek(used := list(statements(block, "F90")))
                    self._read(used)

    def _read(self, code: Sequence[Statement]) -> None:
        # Where the statements go, for each unit that has begun and not ended.
        units = list[list[Statement]]()
        for text, place in code:
            is_inner = bool(units) and units[-1] is not self.declarations
            if _END.fullmatch(text):
                del units[-1:]
            elif re.fullmatch(r"(?i)module \w+", text):
                units.append(self.declarations)
            elif re.match(r"(?i)(?:abstract )?interface\b(?! ?=)", text):
                units.append([])
            elif heading := _HEADING.fullmatch(text):
                routine = Subroutine(heading["name"], re.findall(r"\w+", heading["dummies"] or ""))
                if not is_inner:
                    self.subroutines[routine.name.upper()] = routine
                units.append(routine.body)
            elif _FUNCTION.match(text):
                units.append(self.functions)
                self.functions.append((text, place))
            elif units and text.upper() != "CONTAINS":
                units[-1].append((text, place))


def _renamed(text: str, names: Mapping[str, str]) -> str:
    return _WORD.sub(lambda word: names.get(word[0].upper(), word[0]), text)
