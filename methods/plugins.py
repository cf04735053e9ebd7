"""A user's file of methods."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from methods.contract import Method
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
        return cls(str(given), path, text, imported_sources(path, [text], path.parent))

    def unpacked(self, folder: Path, data_files: Mapping[str, bytes]) -> "Plugin":
        """For a machine that does not have its files."""
        texts = {**self.helpers, self.path.name: self.text}
        for name, content in ({n: t.encode() for n, t in texts.items()} | dict(data_files)).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return replace(self, path=folder / self.path.name)

    def load(self) -> ModuleType:
        digest = hashlib.sha256(
            f"{self.path.name} {self.text} {sorted(self.helpers.items())}".encode()
        ).hexdigest()
        name = f"stiffbench_plugin_{digest[:16]}"
        # The name is the same on every machine; a copy in another folder has other data files.
        if getattr(sys.modules.get(name), "__file__", None) != str(self.path):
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
            # Python would take a helper's cached bytecode after an edit within the second.
            before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
            try:
                with explained():
                    exec(compile(self.text, self.path, "exec"), vars(module))
            except InputError:
                del sys.modules[name]
                raise
            finally:
                sys.dont_write_bytecode = before
        return sys.modules[name]


def data_paths_of(kind: type[Method]) -> dict[str, Path]:
    """The files that it declares, by their paths from the folder of its own."""
    names = [kind.data_files] if isinstance(kind.data_files, str) else kind.data_files
    return {name: Path(inspect.getfile(kind)).parent / name for name in map(str, names)}


def data_files_of(kind: type[Method]) -> dict[str, bytes]:
    found = {}
    for name, path in data_paths_of(kind).items():
        with located(f"{kind.name}: data_files: {name}"):
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise InputError("give a path inside the folder of the method's file, from there.")
            try:
                found[name] = path.read_bytes()
            except OSError as error:
                raise InputError(f"cannot read it: {error.strerror}.") from None
    return found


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
