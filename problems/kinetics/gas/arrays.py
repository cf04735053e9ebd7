"""The arrays of a gas's coefficients, and their forms for NumPy, torch and CasADi."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from problems.formulas.libraries import library

#: Cantera's floor under a logarithm.
TINY = 1e-300
#: Up to this many entries, NumPy multiplies faster by a dense matrix.
MOST_DENSE = 30_000

Tree = TypeVar("Tree")


def floored_log(xp: Any, values: Any) -> Any:
    return xp.log(xp.where(values > TINY, values, TINY))


def column(values: Iterable[float]) -> np.ndarray:
    return np.fromiter(values, float)[:, None]


def indices(values: Iterable[int]) -> np.ndarray:
    return np.fromiter(values, np.int64)


def matrix(rows: Iterable[Mapping[int, float]], width: int) -> sparse.csr_array:
    """From each row's entries, by their column."""
    listed = list(rows)
    entries = [(r, c, value) for r, row in enumerate(listed) for c, value in row.items() if value]
    table = np.reshape(entries, (-1, 3)).astype(float)
    return sparse.csr_array((table[:, 2], tuple(table[:, :2].T.astype(int))), (len(listed), width))


def adding(owners: Iterable[int], count: int) -> Any:
    """The matrix that adds each row to its owner's."""
    return matrix(({owner: 1.0} for owner in owners), count).T


def for_numpy(tree: Tree) -> Tree:
    return _converted(tree, lambda a: a if np.prod(a.shape) > MOST_DENSE else _dense(a))


def for_torch(tree: Tree, like: Any) -> Tree:
    """On the device of the tensor `like`, and in its precision."""

    def tensor(array: Any) -> Any:
        kind = None if array.dtype.kind == "i" else like.dtype
        return library("torch").tensor(_dense(array), dtype=kind, device=like.device)

    return _converted(tree, tensor)


def for_symbols(tree: Tree) -> Tree:
    casadi = library("casadi")

    def constant(array: Any) -> Any:
        if array.dtype.kind == "i":
            return array
        if 0 in array.shape:
            return casadi.DM(*array.shape)
        is_column = array.shape[1] == 1
        return casadi.DM(_dense(array) if is_column else sparse.csc_matrix(array).sorted_indices())

    return _converted(tree, constant)


def _dense(array: Any) -> np.ndarray:
    return array.toarray() if sparse.issparse(array) else array


def _converted(tree: Any, convert: Callable[[Any], Any]) -> Any:
    """Each array in these nested dataclasses and lists."""
    if is_dataclass(tree) and not isinstance(tree, type):
        return replace(tree, **{name: _converted(v, convert) for name, v in vars(tree).items()})
    if isinstance(tree, list):
        return [_converted(branch, convert) for branch in tree]
    return convert(tree) if isinstance(tree, np.ndarray) or sparse.issparse(tree) else tree
