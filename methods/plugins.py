"""A user's file of methods."""

import hashlib
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from unittest import mock

from methods.sources import imported_sources
from problems.errors import InputError, located
from problems.readers.files import read_text


@dataclass(frozen=True)
class Plugin:
    """It carries its text, so that every worker runs the same code, whatever happens on disk."""

    #: As the user wrote it.
    given: str
    path: Path
    text: str
    #: The modules beside it that it imports, by their paths from its folder.
    helpers: Mapping[str, str]

    @classmethod
    def read(cls, given: str | Path) -> "Plugin":
        with located(f"--plugin {given}"):
            path, text = Path(given).resolve(), read_text(Path(given))
        return cls(str(given), path, text, imported_sources(path, text, path.parent))

    def unpacked(self, folder: Path) -> "Plugin":
        """For a machine that does not have its files."""
        for name, text in {**self.helpers, self.path.name: self.text}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        return replace(self, path=folder / self.path.name)

    def load(self) -> ModuleType:
        digest = hashlib.sha256(
            f"{self.path.name} {self.text} {sorted(self.helpers.items())}".encode()
        ).hexdigest()
        name = f"stiffbench_plugin_{digest[:16]}"
        if name not in sys.modules:
            # Last, so that the modules beside it can be imported and yet hide no library.
            sys.path.append(str(self.path.parent))
            for helper in self.helpers:  # they may have changed since an earlier load
                known = sys.modules.get(
                    stem := helper.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
                )
                if known and _is_users(known, self.path.parent):
                    del sys.modules[stem]
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(self.path)
            try:
                # Python would take a helper's cached bytecode after an edit within the second.
                with explained(), mock.patch.object(sys, "dont_write_bytecode", True):
                    exec(compile(self.text, self.path, "exec"), vars(module))
            except InputError:
                del sys.modules[name]
                raise
        return sys.modules[name]


def _is_users(module: ModuleType, folder: Path) -> bool:
    is_ours = module.__name__.partition(".")[0] in ("harness", "methods", "problems", "stiffbench")
    return not is_ours and Path(getattr(module, "__file__", None) or "/").is_relative_to(folder)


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
