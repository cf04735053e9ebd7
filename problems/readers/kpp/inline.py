"""Finds the plain assignments in inline code, and what its other statements could change."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from problems.errors import InputError, located, require_known
from problems.formulas.expressions import MAX_DEPTH
from problems.readers.kpp.expressions import INTEGER_TYPE, NAME, REAL_TYPE
from problems.readers.kpp.modules import Modules, Statement
from problems.readers.kpp.rate_laws import ACTIVATION, CHANNELS
from problems.readers.kpp.sections import Place, Sections
from problems.readers.kpp.statements import listed, statements

#: As #LANGUAGE and #INLINE write them. Without #LANGUAGE, the first that has code is read.
_LANGUAGES = {
    "FORTRAN90": "F90",
    "FORTRAN77": "F77",
    "FORTRAN": "F77",
    "C": "C",
    "MATLAB": "MATLAB",
}
_KINDS = [
    f"{language}_{part}"
    for language in dict.fromkeys(_LANGUAGES.values())
    for part in ("GLOBAL", "DATA", "INIT", "RCONST", "RCONST_USE", "RATES", "UTIL")
]
_BRACKETS = r"(?:\((?:[^()]|\([^()]*\)){0,200}\)|\[[^\]]{0,200}\])"
_TARGET = rf"{NAME}(?: ?{_BRACKETS})?"
_ASSIGNMENT = re.compile(rf"(?P<target>{_TARGET}) ?=(?!=)(?P<formula>.*)")
#: By family. Fortran's /= compares.
_SETTERS = {"F90": "=(?!=)", "C": r"(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--", "MATLAB": "=(?!=)"}
_TYPE = rf"(?:{REAL_TYPE}|{INTEGER_TYPE})\b"
_DECLARATION = re.compile(
    rf"{_TYPE}.*::|parameter ?\((?=\w+ ?=)|(?:(?:const|static|extern|register|volatile) )*"
    rf"(?:{_TYPE}(?: precision| ?\* ?\d+| ?{_BRACKETS})? ?)+(?=[\w*])",
    re.IGNORECASE,
)
_HEADINGS = {
    "F90": r"^(?!end).*?\b(?:function (?P<function>\w+)|subroutine )",
    "C": r"^(?:# ?define |(?!return |else )(?:\w+[ *]+)+)(?P<function>\w+) ?\(",
    "MATLAB": r"^function (?:[^=]*= ?)?(?P<function>\w+)",
}
_OPENS = {
    "F90": r"(?:\w+ ?: ?)?(?:if ?\(.*\) ?then$|do\b|select\b|type\b(?! ?\()|interface\b|block$"
    r"|associate\b|(?:where|forall) ?" + _BRACKETS + "$)",
    "C": r"\{",
    "MATLAB": r"(?:if|for|while|switch|try|function)\b(?!.*\bend$)",
}
_CLOSES = r"(?:\d+ )?end ?(?:if|do|select|where|forall|type|for|while)?\b|\d+ continue$|\}"
_JUMPS = r"\b(?:go ?to|return|stop|contains)\b|\) ?\d+ ?, ?\d+ ?, ?\d+$"
#: After these, one name can set another.
_ALIASES = {
    "F90": r"^equivalence\b|^(?!use\b).*=>(?! ?null)",
    "C": r"[(,=] ?&(?!&)|^[*(].*=",
    "MATLAB": r"\b(?:eval|evalin|assignin)\b",
}
_CALLS = {
    "F90": r"\b(?:call\b(?! update_(?:sun|rconst)\b)|read\b|include\b)|^[^\w#]",
    "C": r"\binclude\b|\b(?!f?printf\b|puts\b|if\b|for\b|while\b|switch\b)"
    r"\w+ ?\((?:[^=]|[=!<>]=)*\)$",
    "MATLAB": r"^(?!(?:global|disp|fprintf|if|elseif|else|for|while|switch|case|otherwise)\b)\S",
}
_CALL = re.compile(r"call (?P<name>\w+) ?(?:\((?P<arguments>.*)\))?", re.IGNORECASE)
#: KPP's index is 0 for a species that is in no equation.
_IF_PRESENT = re.compile(
    r"if ?\( ?ind_(?P<species>\w+) ?(?:>|/=|\.gt\.|\.ne\.) ?0 ?\) ?(?P<rest>.+)", re.IGNORECASE
)
#: The MCM's sum of peroxy radicals. Once it is built, a routine only takes it to read it.
_PEROXY_SUM = re.compile(r"RO2 ?=.*\(ind_.*", re.IGNORECASE)
#: Of subroutines that are read, in all.
MOST_CALLS = 100


@dataclass(frozen=True)
class Assignment:
    target: str
    #: None where only running the code would tell.
    formula: str | None
    place: Place
    #: Fortran's initial values, and C's static ones, are set once wherever they stand.
    is_saved: bool = False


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
    def __init__(
        self, sections: Sections, reacting: Collection[str], skipped: Collection[str]
    ) -> None:
        """The species that are `reacting` and the calls that are `skipped` are in upper case."""
        self._blocks, self._reacting, self._skipped = sections.inline, reacting, skipped
        for kind, blocks in self._blocks.items():
            with located(blocks[0].place):
                require_known("kind of #INLINE", [kind], _KINDS)
        self.language = _language(sections)
        self._family = "F90" if self.language == "F77" else self.language
        #: Whether each declaration of a name makes it an integer.
        self._types: dict[str, set[bool]] = defaultdict(set)
        parts = ("GLOBAL", "RCONST_USE", "INIT", "RCONST") if self.language == "F90" else ()
        self._modules, self._calls = Modules(sections, self._statements(*parts)), 0
        self._set_by = self._routines(
            [*self._statements("RATES", "UTIL"), *self._modules.functions]
        )
        self._set_by_any = set[str]().union(*self._set_by.values())
        self.functions = self._set_by.keys() - {""}
        heads = self._statements("GLOBAL", "DATA", "RCONST_USE")
        declared = [*self._steps(self._modules.declarations), *self._steps(heads)]
        first = [s for s in declared if isinstance(s, Assignment) or self._aliases(s.text)]
        init, rconst = (list(self._steps(self._statements(kind))) for kind in ("INIT", "RCONST"))
        #: What happens once, at the start, and what happens whenever the rates are needed.
        self.at_start = [*first, *init, *filter(_is_saved, rconst)]
        self.at_all_times = [step for step in rconst if not _is_saved(step)]

    def is_integer(self, name: str) -> bool:
        types = self._types.get(self._bare(name), set())
        if len(types) > 1:
            raise InputError(f"{name} is declared both as an integer and as a real number.")
        return True in types

    def _bare(self, name: str) -> str:
        """Of an array, or of a structure's component."""
        words = re.findall(r"\w+", re.sub(_BRACKETS, "", name.partition("=")[0])) or [""]
        word = words[-1 if "%" in name.partition("=")[0] else 0]
        return word if self.language == "C" else word.upper()

    def _routines(self, code: Iterable[Statement]) -> dict[str, set[str]]:
        """What each function sets besides its own variables. Subroutines share the name ''."""
        found, routine = {"": set[str]()}, ""
        local, shared = set[str](), set[str]()
        for text, _ in code:
            if heading := re.match(_HEADINGS[self._family], text, re.IGNORECASE):
                routine = (heading["function"] or "").upper()
                found.setdefault(routine, set())
                local = {routine}
            elif re.match(r"(?i)(?:common|extern)\b", text):
                shared.update(map(self._bare, re.findall(NAME, text)))
            elif head := _DECLARATION.match(text):
                local.update(map(self._bare, listed(text[head.end() :])))
            else:
                private = local - shared
                found[routine] |= {n for n in self._targets(text) if self._bare(n) not in private}
        return found

    def _steps(self, code: Iterable[Statement], runs: bool = True) -> Iterator[Assignment | Call]:
        """Unless the code surely `runs`, none of its assignments is plain."""
        depth, has_jumped, has_sum = 0, not runs, False
        for text, place in code:
            is_plain = depth == 0 and not has_jumped
            if (guard := _IF_PRESENT.fullmatch(text)) and _ASSIGNMENT.fullmatch(guard["rest"]):
                if guard["species"].upper() not in self._reacting:
                    continue
                text = guard["rest"]
            has_sum |= bool(_PEROXY_SUM.fullmatch(text))
            head = _DECLARATION.match(text)
            if head:
                self._declare(head[0], text[head.end() :])
            if (call := _CALL.fullmatch(text)) and call[
                "name"
            ].upper() in self._modules.subroutines:
                yield from self._called(call, place, is_plain)
            elif not self._aliases(text) and (head or _ASSIGNMENT.fullmatch(text)):
                is_saved = bool(head and (self._family == "F90" or "static" in head[0]))
                for entity in listed(text[head.end() :]) if head else [text]:
                    for target, formula in self._assignments(entity):
                        yield Assignment(target, formula if is_plain else None, place, is_saved)
            elif re.match(rf"(?i){_CLOSES}|# ?endif", text):
                depth = max(depth - 1, 0)
            else:
                depth += bool(re.match(rf"(?i){_OPENS[self._family]}|# ?if", text))
                has_jumped |= bool(re.search(rf"(?i){_JUMPS}", text))
                targets = self._targets(text)
                if self._aliases(text) or re.search(rf"(?i){_CALLS[self._family]}", text):
                    yield Call(text, place)
                    passed = re.findall(NAME, text)
                    if call and has_sum:
                        passed = [name for name in passed if name.upper() != "RO2"]
                    targets += [*passed, *sorted(self._set_by_any)]
                yield from (Assignment(target, None, place) for target in targets)

    def _called(self, call: re.Match[str], place: Place, runs: bool) -> Iterator[Assignment | Call]:
        """The steps of a module's subroutine. Of one that is skipped, they show what it sets."""
        routine, self._calls = self._modules.subroutines[call["name"].upper()], self._calls + 1
        heads = (_DECLARATION.match(text) for text, _ in routine.body)
        entities = (text for head in heads if head for text in listed(head.string[head.end() :]))
        with located(place):
            if self._calls > MOST_CALLS:
                raise InputError(f"at most {MOST_CALLS} calls are followed, and no recursion.")
            arguments = list(filter(None, listed(call["arguments"] or "")))
            body = routine.called_with(arguments, list(map(self._bare, entities)))
        if routine.name.upper() in self._skipped:
            yield Call(call[0], place)
            yield from (step for step in self._steps(body, False) if isinstance(step, Assignment))
        else:
            yield from self._steps(body, runs)

    def _declare(self, head: str, entities: str) -> None:
        if found := re.search(rf"(?i)\b(?:(?:long )?({REAL_TYPE})|{INTEGER_TYPE})\b", head):
            for entity in listed(entities):
                self._types[self._bare(entity)].add(not found[1])

    def _assignments(self, text: str) -> Iterator[tuple[str, str | None]]:
        """In the order in which they take effect; C has a = b = 1, and a = 2 * (b = 1)."""
        chain: list[str] = []
        while len(chain) < MAX_DEPTH and (link := _ASSIGNMENT.fullmatch(text)):
            chain, text = [link["target"], *chain], link["formula"].strip()
        changed = self._targets(text) if self.language == "C" else []
        for function in re.findall(r"\b(\w+) ?\(", text.upper()) if chain else ():
            changed += self._set_by.get(function, ())
        yield from ((target, None) for target in sorted(changed))
        for target, formula in zip(chain, [text, *chain], strict=False):
            yield from self._elementwise(target, formula)

    def _elementwise(self, target: str, formula: str) -> Iterator[tuple[str, str]]:
        """One of KPP's rate laws gives an array."""
        found = ACTIVATION.search(formula)
        array = re.fullmatch(rf"({NAME})(?: ?\( ?1? ?: ?2? ?\))?", target)
        if not (found and array) or found[0].strip("( ").upper() in self.functions:
            yield target, formula
            return
        for channel, index in CHANNELS.items():
            start = f"_{channel}(" + ("" if found["old"] else "TEMP, ")
            yield f"{array[1]}({index})", ACTIVATION.sub(start, formula)

    def _targets(self, text: str) -> list[str]:
        after = rf"(?<!\w)({_TARGET}) ?(?:{_SETTERS[self._family]})"
        before = re.findall(rf"(?:\+\+|--) ?({_TARGET})", text) if self.language == "C" else []
        return [*re.findall(after, text), *before]

    def _aliases(self, text: str) -> bool:
        return bool(re.search(_ALIASES[self._family], text, re.IGNORECASE))

    def _statements(self, *kinds: str) -> Iterator[Statement]:
        for kind in kinds:
            for block in self._blocks.get(f"{self.language}_{kind}", []):
                for text, place in statements(block, self.language):
                    is_setter = self.language == "C" and _ASSIGNMENT.fullmatch(text)
                    has_parts = is_setter or self.language == "MATLAB"  # as in a = 1, b = 2
                    yield from ((part, place) for part in (listed(text) if has_parts else [text]))


def _is_saved(step: Assignment | Call) -> bool:
    return isinstance(step, Assignment) and step.is_saved


def _language(sections: Sections) -> str:
    if given := sections.language:
        if given.text.upper() not in _LANGUAGES:
            raise InputError(f"{given.place}: #LANGUAGE is Fortran90, Fortran77, C or Matlab.")
        return _LANGUAGES[given.text.upper()]
    used = {kind.partition("_")[0] for kind in sections.inline if kind.endswith(("INIT", "RCONST"))}
    return next((language for language in _LANGUAGES.values() if language in used), "F90")
