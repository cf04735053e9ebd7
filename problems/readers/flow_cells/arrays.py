"""Cells in NumPy's files, which are never unpickled."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from problems.errors import InputError
from problems.readers.flow_cells.columns import Block, CellHeaders, Source

ARRAY_SUFFIXES = (".npy", ".npz")
ROWS_PER_BLOCK = 10_000
#: Of the arrays of a .npz file, which are read whole.
MAX_UNPACKED_BYTES = 4_000_000_000
#: The arrays with a column for each of a gas's species, and how such a column would be headed.
FRACTIONS = {"y": "Y_", "mass_fractions": "Y_", "x": "X_", "mole_fractions": "X_"}
MOST_WORDS = 10_000
#: An array with such a name says which species a table's columns are.
NAMING = re.compile(r"^(?:species|names$|columns$|order$)", re.IGNORECASE)
STATES = ("states", "arr_0")


def array_source(path: Path, headers: CellHeaders) -> Source:
    try:
        columns = _columns(_arrays(path), headers)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            "it is damaged, or holds more than arrays of numbers. Save names as "
            "np.array(names, dtype=str)."
        ) from None
    chosen, _, others = headers.chosen([(text, set(_words(array))) for text, array in columns])
    arrays = [columns[index][1] for index in chosen]
    count = max((len(array) for array in arrays if array.ndim), default=0)
    for heading, array in zip(chosen.values(), arrays, strict=True):
        if array.dtype.kind not in "fiu" or array.shape not in ((), (count,)):
            raise InputError(
                f"{heading.text} has the shape {array.shape} and the type {array.dtype}; give it "
                f"{count:,} real numbers like the others, or one for all cells."
            )

    def blocks() -> Iterator[Block]:
        for start in range(0, count, ROWS_PER_BLOCK):
            rows = slice(start, start + ROWS_PER_BLOCK)
            table = np.column_stack([np.broadcast_to(array, count)[rows] for array in arrays])
            yield Block(table.astype(float), start + np.arange(len(table)))

    return Source(list(chosen.values()), others, "row", blocks())


def _arrays(path: Path) -> dict[str, np.ndarray]:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {name: loaded[name] for name in loaded.dtype.names or ()} or {"states": loaded}
    with loaded:
        if sum(member.file_size for member in loaded.zip.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"it holds over {MAX_UNPACKED_BYTES:,} bytes; save fewer cells.")
        return {name: np.asarray(loaded[name]) for name in loaded}


def _words(array: np.ndarray) -> list[str]:
    """None of an array of numbers. Its first entries do for one with a word per cell."""
    if array.dtype.kind not in "SU":
        return []
    return [word.strip() for word in array.ravel()[:MOST_WORDS].astype(str).tolist()]


def _columns(
    arrays: Mapping[str, np.ndarray], headers: CellHeaders
) -> list[tuple[str, np.ndarray]]:
    """Each array, or each column of a table, under a heading."""
    species, is_gas = list(headers.definition.species), bool(headers.definition.cantera)
    keys = {name: re.sub("[ -]", "_", name.lower()) for name in arrays}
    tables = [name for name, key in keys.items() if key in STATES]
    if is_gas and not tables:
        tables = [name for name, key in keys.items() if key in FRACTIONS and arrays[name].ndim == 2]
        # Positions have two or three columns.
        tables = [name for name in tables if arrays[name].shape[1] > 3] or tables
        tables = [name for name in tables if name not in ("x", "y") or name.upper() not in tables]
    naming = _naming_array(arrays, headers) if tables else ""
    if naming:
        species = _split(_words(arrays[naming]))
    columns: list[tuple[str, np.ndarray]] = []
    for name, array in arrays.items():
        if name in tables:
            prefix = FRACTIONS.get(keys[name], "")
            names = [prefix + member for member in species if not (prefix and member == "T")]
            if is_gas and not prefix and "T" not in names and array.shape[1:] == (len(names) + 1,):
                names.insert(0, "T")
            if array.shape[1:] != (len(names),):
                raise InputError(
                    f"its array {name} has the shape {array.shape}; give it a row per cell, and "
                    f"the {len(names)} columns {', '.join(names):.100}. In a .npz file, a "
                    "parameter or dt is an array of that name."
                )
            columns += zip(names, array.T, strict=True)
        elif name != naming:
            columns.append((name, array))
    return columns


def _naming_array(arrays: Mapping[str, np.ndarray], headers: CellHeaders) -> str:
    """The one that says in which order a table has the species. Without it, as in the problem."""
    found = [
        name
        for name, array in arrays.items()
        if _names_species(_split(_words(array)), headers)
        or (NAMING.search(name) and array.size > 1 and array.ndim < 2)
    ]
    for name in found:
        if not (words := _words(arrays[name])) or words != _words(arrays[found[0]]):
            raise InputError(
                f"its array {name} should be the only one to name the species in words."
            )
    return found[0] if found else ""


def _names_species(words: list[str], headers: CellHeaders) -> bool:
    """A label for each cell, such as its zone, repeats itself."""
    return len(set(words)) == len(words) and len(headers.recognised(words)) > 1


def _split(words: list[str]) -> list[str]:
    """All names may be in one string."""
    return re.split(r",? +|,", words[0]) if len(words) == 1 else words
