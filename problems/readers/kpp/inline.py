"""Finds the plain assignments in inline code, and what its other statements could change."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from problems.errors import InputError
from problems.readers.kpp.expressions import NAME
from problems.readers.kpp.sections import Item, Place, Sections

#: As #LANGUAGE and #INLINE write them. Without #LANGUAGE, the first that has code is read.
_LANGUAGES = {
    "FORTRAN90": "F90",
    "FORTRAN77": "F77",
    "FORTRAN": "F77",
    "C": "C",
    "MATLAB": "MATLAB",
}
_STRING = r"""'[^'\n]*'|"[^"\n]*\""""
_COMMENTS = {
    "F90": rf"{_STRING}|!.*",
    "F77": rf"{_STRING}|!.*|^[cC*].*",
    "C": rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)",
    "MATLAB": rf"{_STRING}|%.*",
}
#: A statement ends where this matches, unless the match is a continuation.
_BREAKS = {
    "F90": r"(?P<continuation>&\s*&?)|[;\n]",
    "F77": r"(?P<continuation>\n(?:[ \t]{0,80}\n){0,20} {5}[^\s0])|[;\n]",
    "C": r"(?P<kept>[{}]|#.*)|;",
    "MATLAB": r"(?P<continuation>\.\.\..*\n)|[;\n]",
}
_BRACKETS = r"(?:\((?:[^()]|\([^()]*\)){0,200}\)|\[[^\]]{0,200}\])"
_TARGET = rf"{NAME}(?: ?{_BRACKETS})?"
_ASSIGNMENT = re.compile(rf"(?P<target>{_TARGET}) ?=(?!=)(?P<formula>.*)")
_ANY_TARGET = re.compile(rf"(?<![\w%])({_TARGET}) ?(?:[-+*/]?=(?!=)|\+\+|--)")
_DECLARATION = re.compile(
    r"(?:(?:real|double|integer|kpp_real)\b.*::|parameter ?\((?=\w+ ?=)"
    r"|(?:(?:const|static|extern) )*(?:double|float|int|integer|kpp_real) )",
    re.IGNORECASE,
)
_ENTITY = re.compile(rf"(?:[^,()]|{_BRACKETS}|\((?:[^()]|{_BRACKETS})*+\))+")
_OPENS = {
    "F90": r"(?:\w+ ?: ?)?(?:if ?\(.*\) ?then$|do\b|select\b|type\b(?! ?\()|interface\b|block$"
    r"|associate\b|(?:where|forall)\b[^=]*$)",
    "C": r"\{",
    "MATLAB": r"(?:if|for|while|switch|try|function)\b(?!.*\bend$)",
}
_CLOSES = r"(?:\d+ )?end ?(?:if|do|select|where|forall|type|for|while)?\b|\d+ continue$|\}"
_JUMPS = r"\b(?:go ?to|return|stop)\b"
_CALLS = {
    "F90": r"\b(?:call\b(?! update_(?:sun|rconst)\b)|read\b|include\b)",
    "C": r"\binclude\b|\b(?!f?printf\b|puts\b|if\b|for\b|while\b|switch\b)\w+ ?\([^=]*\)$",
    "MATLAB": r"^(?!(?:global|disp|fprintf|if|elseif|else|for|while|switch|case|otherwise)\b)\S",
}


@dataclass(frozen=True)
class Assignment:
    target: str
    #: None where only running the code would tell.
    formula: str | None
    place: Place
    is_integer: bool = False


@dataclass(frozen=True)
class Call:
    """A statement that runs other code, which could change anything."""

    text: str
    place: Place

    @property
    def name(self) -> str:
        """By which a problem file skips it: the routine's, or else its first word."""
        found = re.search(r"(?i)\bcall (\w+)|\b(read|include)\b", self.text)
        return found[1] or found[2] if found else re.findall(r"\w+|\S", self.text)[0]


class InlineCode:
    def __init__(self, sections: Sections) -> None:
        self._blocks = sections.inline
        self.language = _language(sections)
        self._family = "F90" if self.language == "F77" else self.language
        routines = list(self._statements("RATES", "UTIL"))
        heading = r"(?i)\bfunction (?:\w+ ?= ?)?(\w+)|^(?:static )?(?:double|float) (\w+) ?\("
        found = (re.search(heading, text) for text, _ in routines)
        self.functions = {(match[1] or match[2]).upper() for match in found if match}
        self._set_by_routines = sorted(
            {n for text, _ in routines for n in _ANY_TARGET.findall(text)}
        )
        self._integers: set[str] = set()
        declared = self._steps("GLOBAL", "DATA")
        #: What happens once, at the start, and what happens whenever the rates are needed.
        self.at_start = [*(s for s in declared if isinstance(s, Assignment)), *self._steps("INIT")]
        self.at_all_times = list(self._steps("RCONST"))

    def _steps(self, *kinds: str) -> Iterator[Assignment | Call]:
        depth, has_jumped = 0, False
        for text, place in self._statements(*kinds):
            is_plain = depth == 0 and not has_jumped
            if found := [*filter(None, map(_ASSIGNMENT.fullmatch, self._entities(text)))]:
                for match in found:
                    target, formula = match["target"], match["formula"] if is_plain else None
                    yield Assignment(target, formula, place, target.upper() in self._integers)
            elif re.match(rf"(?i){_CLOSES}|# ?endif", text):
                depth = max(depth - 1, 0)
            else:
                depth += bool(re.match(rf"(?i){_OPENS[self._family]}|# ?if", text))
                has_jumped |= bool(re.search(rf"(?i){_JUMPS}", text))
                targets = _ANY_TARGET.findall(text)
                if re.search(rf"(?i){_CALLS[self._family]}", text):
                    yield Call(text, place)
                    targets += [*re.findall(NAME, text), *self._set_by_routines]
                yield from (Assignment(target, None, place) for target in targets)

    def _entities(self, text: str) -> list[str]:
        """What a declaration lists; any other statement stays whole."""
        if not (head := _DECLARATION.match(text)):
            return [text]
        entities = [entity.strip() for entity in _ENTITY.findall(text[head.end() :])]
        if re.search(r"(?i)\bint(?:eger)?\b", head[0]):
            self._integers |= {entity.partition("=")[0].strip().upper() for entity in entities}
        return entities

    def _statements(self, *kinds: str) -> Iterator[tuple[str, Place]]:
        for kind in kinds:
            for block in self._blocks.get(f"{self.language}_{kind}", []):
                yield from _split(block, self.language)


def _language(sections: Sections) -> str:
    if given := sections.language:
        if given.text.upper() not in _LANGUAGES:
            raise InputError(f"{given.place}: #LANGUAGE is Fortran90, Fortran77, C or Matlab.")
        return _LANGUAGES[given.text.upper()]
    used = {kind.partition("_")[0] for kind in sections.inline if kind.endswith(("INIT", "RCONST"))}
    return next((language for language in _LANGUAGES.values() if language in used), "F90")


def _split(block: Item, language: str) -> Iterable[tuple[str, Place]]:
    """Statements, each on one line and without comments or strings."""
    code = re.sub(f"(?m){_COMMENTS[language]}", lambda m: "\n" * m[0].count("\n"), block.text)
    line, start, position, parts = block.place.line, 0, 0, list[str]()
    for end in re.finditer(rf"{_BREAKS[language]}|\Z", code):
        part, position = code[position : end.start()], end.end()
        if words := part.lstrip():
            start = start if parts else line + part[: -len(words)].count("\n")
            parts.append(part)
        line += part.count("\n")
        if parts and end.lastgroup != "continuation":
            yield " ".join(" ".join(parts).split()), Place(block.place.file, start)
            parts = []
        if end.lastgroup == "kept":
            yield end[0], Place(block.place.file, line)
        line += end[0].count("\n")
