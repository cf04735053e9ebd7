"""Problem files in TOML."""

import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from problems.errors import InputError
from problems.readers.files import read_text
from problems.schema.definition import Definition
from problems.schema.values import lower_keys

#: What pasting from a paper or a web page puts in place of a space or a minus.
_AS_TYPED = str.maketrans("\N{NO-BREAK SPACE}\N{MINUS SIGN}\N{EN DASH}", " --")
#: A name such as H+ or O(1D) at the start of a line, without the quotes that TOML wants.
_BARE_NAME = re.compile(r"^([ \t]*)([\w-]{1,200}[+()*][\w+()*-]{0,200})(?=[ \t]*=)", re.MULTILINE)
_FIXES = {
    "Cannot overwrite|Cannot declare|Duplicate": "A name is repeated; remove or rename one.",
    "Invalid value|Expected newline|Unclosed": (
        "Put expressions and numbers such as 1.0D-3 in quotes, use a decimal point, and "
        "separate entries by commas."
    ),
    "Expected '='|Invalid initial": 'Write name = value, with a name such as "H+" in quotes.',
}


def read_table(path: Path) -> dict[str, Any]:
    """With its top-level keys in lower case."""
    table = lower_keys(_parse(read_text(path)))
    _refuse_misplaced_keys(table)
    return table


def to_toml(definition: Definition) -> str:
    return tomli_w.dumps(definition.model_dump(exclude_defaults=True))


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(_BARE_NAME.sub(r'\1"\2"', text.translate(_AS_TYPED)))
    except RecursionError:
        raise InputError("its brackets nest too deeply; flatten them.") from None
    except ValueError as error:
        lines, place = text.rstrip().split("\n"), re.search(r"at line (\d+)", str(error))
        line = lines[min(int(place[1]), len(lines)) - 1] if place else lines[-1]
        fixes = [fix for start, fix in _FIXES.items() if re.match(start, str(error))]
        parts = [f"it is not valid TOML: {error}.", *fixes, f"The line reads: {line.strip():.120}"]
        raise InputError(" ".join(parts)) from None


def _refuse_misplaced_keys(table: dict[str, object]) -> None:
    """In TOML a key belongs to the last [header] above it, which is easy to overlook."""
    for header in ("species", "parameters", "learn", "cantera"):
        inner = table.get(header)
        for key in (
            "reactions",
            "t_start",
            "t_end",
            "t_first",
            "qss",
            "major",
            "fixed",
            "max_step",
            "petab",
            "skip_calls",
        ):
            if isinstance(inner, dict) and key in inner and key not in table:
                raise InputError(f"'{key}' stands under [{header}]; move it above the first table.")
