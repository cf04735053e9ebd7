"""Reads a user's file as text."""

from pathlib import Path

from problems.errors import InputError

MAX_BYTES = 20_000_000


def require_readable(path: Path) -> None:
    if not path.is_file():
        raise InputError("there is no such file; check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"a file may have at most {MAX_BYTES:,} bytes.")


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        require_readable(path)
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8.") from None
