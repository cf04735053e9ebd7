"""Splits inline code into statements."""

import re
from collections.abc import Iterator

from problems.readers.kpp.sections import Item, Place

_STRING = r"""'[^'\n]*'|"[^"\n]*\""""
_COMMENTS = {
    "F90": rf"{_STRING}|!.*",
    "F77": rf"{_STRING}|!.*|^[cC*].*",
    "C": rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)",
    "MATLAB": rf"{_STRING}|^[ \t]*%\{{[ \t]*$(?s:.*?)(?:^[ \t]*%\}}|\Z)|%.*",
}
#: A statement ends where this matches, unless the match is a continuation.
_BREAKS = {
    "F90": r"(?P<continuation>&\s*&?)|[;\n]",
    "F77": r"(?P<continuation>\n(?:[ \t]{0,80}\n){0,20}(?: {5}[^\s0]|\t[1-9]))|[;\n]",
    "C": r"(?P<kept>[{}]|#.*)|;",
    "MATLAB": r"(?P<continuation>\.\.\..*\n)|[;\n]",
}


def statements(block: Item, language: str) -> Iterator[tuple[str, Place]]:
    """Each on one line and without comments or strings."""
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


def listed(text: str) -> list[str]:
    """What stands between the commas that are outside brackets, up to a bracket left over."""
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r"[][(),]|\Z", text):
        depth += (mark[0] in ("(", "[")) - (mark[0] in (")", "]"))
        if depth < 0 or not mark[0] or (depth == 0 and mark[0] == ","):
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
        if depth < 0:
            break
    return parts
