"""Reads a user's file as text."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from problems.errors import InputError

MAX_BYTES = 20_000_000
#: The first that fits is taken, as short tables defeat a statistical guess. UTF-16 and UTF-32 fit
#: only with their byte-order mark, and the last fits any bytes.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "latin_1"]


def require_readable(path: Path) -> None:
    if not path.is_file():
        raise InputError("there is no such file; check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"a file may have at most {MAX_BYTES:,} bytes.")


def read_text(path: Path) -> str:
    try:
        with _reading(path):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8.") from None


def read_spreadsheet_text(path: Path) -> str:
    with _reading(path):
        return decoded(path.read_bytes())[0]


def decoded(content: bytes) -> tuple[str, str]:
    """The text and its encoding."""
    from charset_normalizer import from_bytes  # here, so that commands with no table start fast

    fits = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    found = min(fits, key=lambda match: _ENCODINGS.index(match.encoding))
    if "\0" in str(found):
        raise InputError("it is not a text table. If it is a workbook, save it as .xlsx.")
    return str(found), found.encoding


@cache
def say_once(note: str) -> None:
    """About a file, which a command may read many times."""
    logging.getLogger("stiffbench").warning(note)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        require_readable(path)
        yield
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None
