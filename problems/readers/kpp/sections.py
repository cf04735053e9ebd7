"""Splits a model's files into the items of their sections, and blocks of inline code."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from problems.errors import InputError, located, unknown_name
from problems.readers.files import MAX_BYTES, require_readable

MAX_NESTING, MAX_FILES, MAX_NAME_LENGTH = 10, 1_000, 250

_SECTIONS = {"DEFVAR", "DEFRAD", "DEFFIX", "SETVAR", "SETRAD", "SETFIX", "INITVALUES", "EQUATIONS"}
#: These check the model, or shape the code and the output that KPP would generate.
_WITHOUT_EFFECT = (
    "ATOMS AUTOREDUCE CHECK CHECKALL DECLARE DOUBLE DRIVER DUMMYINDEX EQNTAGS FAMILIES FLUX "
    "FUNCTION GRAPH HESSIAN INTEGRATOR INTFILE JACOBIAN LOOKAT LOOKATALL MEX MINVERSION MONITOR "
    "REORDER RETURNRATES RUN SPARSEDATA STOCHASTIC STOICHMAT STOICMAT TRANSPORT TRANSPORTALL "
    "UPPERCASEF90 USES WRITE_ATM WRITE_MAT WRITE_OPT WRITE_SPC"
)
_WITH_ARGUMENT = ("INCLUDE", "MODEL", "LANGUAGE", "USE")
_UNSUPPORTED = ("LUMP", "INITIALIZE", "XGRID", "YGRID", "ZGRID")
#: KPP's own table of atoms, which only its check of the mass balance needs.
_ATOM_TABLES = ("atoms", "atoms.kpp")
#: KPP's scanner passes over such marks between entries, as in {one source},{another}.
_STRAY = re.compile(r"\A(?:[\s,)}]|\.(?!\d))*")

_PIECE = re.compile(
    r"(?P<comment>\{[^}]*\}|//[^\n]*)"
    r"|#[ \t]*INLINE[ \t]+(?P<kind>\w+)(?:[ \t]*\{[^}\n]*\})?(?P<code>.*?)#[ \t]*ENDINLINE"
    rf"|#[ \t]*(?P<command>{'|'.join(_WITH_ARGUMENT)})[ \t]+(?P<argument>[^\s{{}}#;]+)[ \t]*;?"
    r"|#[ \t]*(?P<section>STOCHASTIC[ \t]+ON|\w*)"
    r"|(?P<text>[^{#;/]+|.)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Place:
    #: Empty for the first file, which every message starts with.
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, " * bool(self.file) + f"line {self.line}"


@dataclass(frozen=True)
class Item:
    """What stands before a semicolon, without comments; or a block of inline code."""

    section: str
    text: str
    place: Place


class Sections:
    def __init__(self, path: Path) -> None:
        self.items: list[Item] = []
        #: By their kind, such as F90_INIT.
        self.inline: dict[str, list[Item]] = defaultdict(list)
        self.language: Item | None = None
        self._folder = path.parent
        self._section = ""
        self._pending: list[str] = []
        self._start = Place("", 1)
        self._files = self._size = 0
        self._scan(self._text_of(path), (path,))

    def fortran_file(self, name: str, user: Place) -> Item | None:
        """`name`.f90 in any letter case, beside the file that needs it or beside the first."""
        for folder in ((self._folder / user.file).parent if user.file else None, self._folder):
            for path in sorted(folder.glob("*.[fF]90")) if folder else ():
                if path.stem.upper() == name.upper():
                    with located(file := os.path.relpath(path, self._folder)):
                        return Item("F90", self._text_of(path), Place(file, 1))
        return None

    def _scan(self, text: str, chain: tuple[Path, ...]) -> None:
        """`chain` ends in this file, after those that include it."""
        line, name = 1, os.path.relpath(chain[-1], self._folder) if len(chain) > 1 else ""
        for piece in _PIECE.finditer(text):
            place = Place(name, line)
            line += piece[0].count("\n")
            if piece["comment"]:
                self._add(" ", place)
            elif piece["text"]:
                self._add(piece["text"], place)
            else:
                self._require_closed_item()
                self._obey(piece, place, chain)
        self._require_closed_item()

    def _add(self, text: str, place: Place) -> None:
        if text == "{":
            raise InputError(f"{place}: this comment never ends; close it with }}.")
        if self._section and self._section not in _SECTIONS:
            return
        if text == ";":
            if self._pending:
                self.items.append(self._item())
            self._pending = []
        elif self._pending:
            self._pending.append(text)
        elif words := _STRAY.sub("", text):
            self._start = Place(place.file, place.line + text[: -len(words)].count("\n"))
            self._pending = [words]
            if not self._section:
                raise InputError(
                    f"{self._start}: expected a section such as #DEFVAR or #EQUATIONS, not "
                    f"{words.splitlines()[0][:40]!r}. A comment stands in {{ }} or after //."
                )

    def _item(self) -> Item:
        return Item(self._section, " ".join("".join(self._pending).split()), self._start)

    def _require_closed_item(self) -> None:
        if self._pending:
            text = self._item().text
            raise InputError(f"{self._start}: '{text:.60}' has no semicolon at its end; add one.")

    def _obey(self, piece: re.Match[str], place: Place, chain: tuple[Path, ...]) -> None:
        if piece["kind"]:
            self.inline[piece["kind"].upper()].append(Item(piece["kind"], piece["code"], place))
        elif (command := (piece["command"] or "").upper()) in ("LANGUAGE", "USE"):
            self.language = Item(command, piece["argument"], place)
        elif command:
            name = piece["argument"].strip("\"'") + (".def" if command == "MODEL" else "")
            with located(f"{place}: #{command} {piece['argument']}"):
                if not (path := self._included(name, chain)):
                    return
                text = self._text_of(path)
            self._scan(text, (*chain, path))
        else:
            with located(place):
                self._section = _section(" ".join(piece["section"].upper().split()))

    def _included(self, name: str, chain: tuple[Path, ...]) -> Path | None:
        folders = [chain[-1].parent, self._folder]
        if home := os.environ.get("KPP_HOME"):
            folders.append(Path(home, "models"))
        if len(name) > MAX_NAME_LENGTH:
            raise InputError(f"a file's name may have {MAX_NAME_LENGTH} characters.")
        path = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if path is None and name not in _ATOM_TABLES:
            raise InputError(f"there is no file {name} beside it, or in $KPP_HOME/models.")
        if path and any(path.samefile(outer) for outer in chain):
            raise InputError("that file would include itself; remove this line.")
        if len(chain) > MAX_NESTING:
            raise InputError(f"files may include each other {MAX_NESTING} levels deep.")
        return path

    def _text_of(self, path: Path) -> str:
        require_readable(path)
        self._files += 1
        self._size += path.stat().st_size
        if self._files > MAX_FILES or self._size > MAX_BYTES:
            raise InputError(f"a model may have {MAX_FILES:,} files and {MAX_BYTES:,} bytes.")
        try:  # the language is ASCII, so only comments show the encoding
            return path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}.") from None


def _section(name: str) -> str:
    if name == "INLINE":
        raise InputError("#INLINE needs a kind, such as F90_INIT, and an #ENDINLINE.")
    if name in _WITH_ARGUMENT:
        raise InputError(f"#{name} needs a name after it.")
    if name in (*_UNSUPPORTED, "STOCHASTIC ON"):
        raise InputError(f"#{name} is not supported; remove it.")
    if name not in (known := [*_SECTIONS, *_WITHOUT_EFFECT.split()]):
        raise unknown_name("directive", f"#{name}", [f"#{n}" for n in (*known, *_WITH_ARGUMENT)])
    return name
