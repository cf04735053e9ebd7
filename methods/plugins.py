"""A user's file of methods."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from problems.errors import InputError, located
from problems.readers.files import read_text


@dataclass(frozen=True)
class Plugin:
    """It carries its text, so that every worker runs the same code, whatever happens on disk."""

    path: Path
    text: str

    @classmethod
    def read(cls, path: str | Path) -> "Plugin":
        with located(f"--plugin {path}"):
            return cls(Path(path).resolve(), read_text(Path(path)))

    def load(self) -> ModuleType:
        digest = hashlib.sha256(f"{self.path.name} {self.text}".encode()).hexdigest()
        name = f"stiffbench_plugin_{digest[:16]}"
        if name not in sys.modules:
            # Last, so that the modules beside it can be imported and yet hide no library.
            sys.path.append(str(self.path.parent))
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(self.path)
            try:
                with explained():
                    exec(compile(self.text, self.path, "exec"), vars(module))
            except InputError:
                del sys.modules[name]
                raise
        return sys.modules[name]


@contextmanager
def explained() -> Iterator[None]:
    """An error in a user's code, as one message with its line."""
    try:
        yield
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"
        ]
        place = f"line {lines[0]}: " if lines else ""
        raise InputError(f"{place}{type(error).__name__}: {error}") from None
