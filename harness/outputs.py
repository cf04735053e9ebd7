"""Writes a command's files. Each replaces only an earlier output of its kind, and no input."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from problems.errors import InputError

HEAD_BYTES = 65_536


class Kind(NamedTuple):
    """A kind of file that stiffbench writes. Its content tells it, whatever the path is called."""

    name: str
    recognises: Callable[[Path], bool]


def starts_with(pattern: bytes) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        with path.open("rb") as file:  # an editor may have added a byte-order mark
            head = file.read(HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
        return bool(re.match(pattern, head, re.DOTALL))

    return recognises


def require_replaceable(path: Path, kind: Kind, inputs: Collection[Path] = ()) -> None:
    """Call it before long work, with any of the command's inputs that could be of this kind."""
    with writing(path):
        found = Path(os.path.realpath(path))  # as it is once the folders on the way are made
        if not found.exists():
            return
        if found.is_dir():
            raise InputError(f"{path} is a folder; {kind.name} needs the name of a file.")
        if any(given.exists() and given.samefile(found) for given in inputs):
            raise InputError(f"{path} is an input of this command; write to another place.")
        if not found.is_file() or (found.stat().st_size and not kind.recognises(found)):
            raise InputError(
                f"{path} is not {kind.name} that stiffbench wrote, so it stays as it is. "
                "Write to another place, or move it away."
            )


def replace_file(path: Path, content: bytes, kind: Kind) -> None:
    """A reader sees the old file or the new one, never a part."""
    require_replaceable(path, kind)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    with writing(path.parent), removed_on_failure(draft):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)


def remove_file(path: Path, kind: Kind) -> None:
    """Anything else of that name stays."""
    with suppress(FileNotFoundError):
        if path.is_file() and kind.recognises(path):
            path.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write to {path}: {error.strerror}. Make room, or choose another --out."
        ) from None


@contextmanager
def removed_on_failure(draft: Path) -> Iterator[None]:
    """On a full disk, a draft would take the room that is left."""
    try:
        yield
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()
        raise
