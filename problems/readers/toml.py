"""Problem files in TOML."""

import tomllib
from pathlib import Path

import tomli_w

from problems.definition import Definition
from problems.errors import InputError

MAX_BYTES = 10_000_000

#: What pasting from a paper or a web page puts in place of a space or a minus.
_AS_TYPED = str.maketrans("\N{NO-BREAK SPACE}\N{MINUS SIGN}\N{EN DASH}", " --")


def read_toml(path: Path) -> Definition:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a problem file may have at most {MAX_BYTES:,} bytes.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8.") from None
    try:
        table = tomllib.loads(text.translate(_AS_TYPED))
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid TOML: {error}.{_quoted_line(text, error)}") from None
    _refuse_misplaced_keys(table)
    if "name" not in map(str.lower, table):
        table["name"] = path.stem
    return Definition.model_validate(table)


def to_toml(definition: Definition) -> str:
    return tomli_w.dumps(definition.model_dump(exclude_none=True))


def _quoted_line(text: str, error: Exception) -> str:
    number = str(error).partition("(at line ")[2].partition(",")[0]
    return f" The line reads: {text.split(chr(10))[int(number) - 1].strip():.120}" if number else ""


def _refuse_misplaced_keys(table: dict[str, object]) -> None:
    """In TOML a key belongs to the last [header] above it, which is easy to overlook."""
    for header in ("species", "parameters", "learn"):
        inner = table.get(header)
        for key in ("reactions", "t_start", "t_end", "t_first", "qss", "major", "max_step"):
            if isinstance(inner, dict) and key in inner and key not in table:
                raise InputError(f"'{key}' stands under [{header}]; move it above the first table.")
