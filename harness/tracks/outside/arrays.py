"""Reads the .npz file of a user's predictions. Nothing is unpickled, or unpacked unseen."""

import io
import json
import math
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import permutations
from zipfile import BadZipFile, ZipFile

import numpy as np

from harness.text import message
from problems.errors import InputError, located, require_known

#: The length of each axis, by what it counts.
Shape = Mapping[str, int]

CASE, SPECIES, PREDICTED = "case", "species", "predicted"
MOST_BYTES_OF_NAMES = 10_000_000
HOW_TO_SAVE = f"np.savez(FILE, {CASE}=data['{CASE}'], {PREDICTED}=...)"


class PredictionsFile:
    def __init__(self, content: bytes) -> None:
        try:
            self._archive = ZipFile(io.BytesIO(content))
        except (BadZipFile, NotImplementedError, ValueError):
            raise InputError(f"it is no .npz file; save one with {HOW_TO_SAVE}.") from None
        self._members = {name.removesuffix(".npy"): name for name in self._archive.namelist()}

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def require_names(self, valid: Collection[str], ignored: Collection[str]) -> None:
        for name in self._members:
            if not name.isidentifier():
                raise InputError(f"it holds {name!r:.60}, which is no array; use {HOW_TO_SAVE}.")
        require_known("array", (n for n in self._members if n not in ignored), valid)
        for name in (PREDICTED, CASE):
            if name not in self:
                raise InputError(f"it has no array '{name}'; save it with {HOW_TO_SAVE}.")

    def numbers(self, name: str, shape: Shape) -> np.ndarray:
        """In float64, with its axes in the order of `shape`."""
        with located(name):
            found, kind = self._header(name)
            if kind.kind not in "fiu":
                raise InputError(f"it holds {kind.name}; give it real numbers.")
            wanted = tuple(shape.values())
            if [n for n in found if n != 1] == [n for n in wanted if n != 1]:
                return self._array(name).astype(np.float64).reshape(wanted)
            axes = _axes(found, shape)
            message(f"Note: {name} has its axes in another order, and is read as {_told(shape)}.")
            return np.ascontiguousarray(self._array(name).transpose(axes), np.float64)

    def columns(self, species: Sequence[str]) -> list[int]:
        """Where each species is, by the file's own list of them."""
        with located(SPECIES):
            shape, kind = self._header(SPECIES)
            if len(shape) != 1 or math.prod(shape) * kind.itemsize > MOST_BYTES_OF_NAMES:
                raise InputError(f"it has the shape {shape}; give it a list of names.")
            names = _names(self._array(SPECIES))
            require_known("species", names, species)
            if sorted(names) != sorted(species):
                raise InputError(f"it must name each once: {', '.join(species):.200}.")
            return [names.index(name) for name in species]

    def _header(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        form = np.lib.format
        with _undamaged(), self._archive.open(self._members[name]) as file:
            is_short = form.read_magic(file) == (1, 0)
            read = form.read_array_header_1_0 if is_short else form.read_array_header_2_0
            shape, _, kind = read(file)
        if kind.hasobject:
            raise InputError("it is a pickle, which is never loaded; save a plain array.")
        return shape, kind

    def _array(self, name: str) -> np.ndarray:
        with _undamaged(), self._archive.open(self._members[name]) as file:
            return np.lib.format.read_array(file, allow_pickle=False)


@contextmanager
def _undamaged() -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, RuntimeError, BadZipFile, zlib.error):
        raise InputError("it is damaged; save the file again.") from None


def _axes(found: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    """The one order of its axes that fits, as when Julia has the species first."""
    wanted = tuple(shape.values())
    orders = permutations(range(len(found))) if len(found) == len(wanted) else ()
    fitting = [axes for axes in orders if tuple(found[axis] for axis in axes) == wanted]
    if len(fitting) != 1:
        raise InputError(f"it has the shape {found}; give it {_told(shape)}.")
    return fitting[0]


def _told(shape: Shape) -> str:
    return " by ".join(f"{count} {what}" for what, count in shape.items()) or "one number"


def _names(array: np.ndarray) -> list[str]:
    """NumPy's strings, or for a language without them the bytes of a JSON list."""
    try:
        names = json.loads(array.tobytes()) if array.dtype == np.uint8 else array.astype(str)
        return [str(name) for name in names]
    except (ValueError, TypeError, RecursionError):
        raise InputError("give it strings, or the bytes of a JSON list of them.") from None
