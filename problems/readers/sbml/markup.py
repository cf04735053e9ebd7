"""What only a file's XML tells: the packages that it uses, and MathML that libSBML misreads."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

from problems.errors import InputError

#: libSBML recurses, and would crash on far deeper files.
MAX_XML_DEPTH = 1_000
_PACKAGE = re.compile(r"\{http://www\.sbml\.org/sbml/level3/version\d+/(?!core\})(\w+)")
#: Remarks, and what comp and distrib offer without changing the model itself.
_WITHOUT_EFFECT = {"notes", "annotation", "annotation-xml", "listOfUncertainties", "listOfPorts"}
_WITHOUT_EFFECT |= {"listOfModelDefinitions", "listOfExternalModelDefinitions"}
_INTEGER, _REAL = r"[-+]?\d+(?:\.0*)?", r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan)"
#: libSBML reads as far as it can, and so takes the integer 1e3, or the real 1,5, for 1.
_NUMBERS = {
    "real": _REAL,
    "integer": _INTEGER,
    "rational": f"{_INTEGER}(?: <sep/> {_INTEGER})?",
    "e-notation": f"{_REAL}(?: <sep/> {_INTEGER})?",
}


def read_markup(path: Path) -> Element:
    depth = 0
    try:
        for event, element in iterparse(path, ("start", "end")):
            if (depth := depth + (1 if event == "start" else -1)) > MAX_XML_DEPTH:
                break
            root: Element = element  # it ends last
    except (ParseError, OSError, LookupError, ValueError) as error:
        raise InputError(f"it cannot be read as XML: {error}.") from None
    if depth:
        raise InputError(f"its elements nest deeper than {MAX_XML_DEPTH:,} levels.")
    return root


def packages_in_effect(root: Element) -> list[str]:
    """Editors declare packages that a model never uses, and one that is not required adds only
    such things as a drawing. Submodels count whatever the file says."""
    optional = _packages([name for name, value in root.items() if value in ("false", "0")])
    parts = [part for part in _parts(root) if not _name(part).startswith("listOf")]
    used = _packages([name for part in parts for name in [part.tag, *part.attrib]])
    return sorted(used - (optional - {"comp"}))


def require_plain_math(root: Element) -> None:
    for part in _parts(root):
        names = list(map(_name, part))
        if _name(part) == "cn":
            _require_plain_number(part)
        elif _name(part) == "piece" and len(names) != 2:
            raise InputError("a <piece> must hold a value and a condition.")
        elif "otherwise" in names[:-1]:
            raise InputError("an <otherwise> stands before a <piece>; put it last.")
        elif late := {"degree", "logbase"} & {*names[2:]}:
            raise InputError(f"a <{late.pop()}> stands after its operand; put it before.")


def _require_plain_number(number: Element) -> None:
    kind, base = number.get("type", "real"), number.get("base", "10")
    text = " <sep/> ".join((t or "").strip() for t in [number.text, *(s.tail for s in number)])
    if base != "10":
        raise InputError(f"the number '{text:.40}' is in base {base:.9}; write it in base 10.")
    if not re.fullmatch(_NUMBERS.get(kind, ".*"), text, re.IGNORECASE):
        raise InputError(
            f"'{text:.40}' is no number of the type {kind:.20}; write it as in <cn>1.5e3</cn>."
        )


def _parts(root: Element) -> Iterator[Element]:
    """All below the root that can have an effect."""
    waiting = list(root)
    while waiting:  # each element is added once
        if _name(part := waiting.pop()) not in _WITHOUT_EFFECT:
            waiting += part
            yield part


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _packages(names: list[str]) -> set[str]:
    return {found[1] for found in map(_PACKAGE.match, names) if found}
