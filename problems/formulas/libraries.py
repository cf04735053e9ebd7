"""NumPy, torch and CasADi under NumPy's names, so that a formula is written once for all three.

A formula takes one of them as `xp`. Neither torch nor CasADi is imported before it is asked for.
"""

import math
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from scipy import special


class Library:
    """Has whatever its module has. A subclass adds what that lacks, or has by another name."""

    name: str

    def __init__(self) -> None:
        self.module = import_module(self.name)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(self.module, name))
        return found

    def divide(self, a: Any, b: Any) -> Any:
        return a / b

    def step(self, x: Any) -> Any:
        return 1.0 * (x > 0)

    def where_positive(self, x: Any, a: Any, b: Any) -> Any:
        return self.where(x > 0, a, b)


class _NumPy(Library):
    name = "numpy"

    def factorial(self, x: Any) -> Any:
        return special.gamma(np.floor(x) + 1)

    def row_at(self, times: np.ndarray, t: Any) -> Any:
        """The last one that is not later than `t`, or else the first."""
        return times[1:].searchsorted(t, side="right")

    def entry(self, values: np.ndarray, row: Any) -> Any:
        return values[row]


class _Torch(Library):
    name = "torch"

    def row(self, values: np.ndarray) -> Any:
        """Or a table, of a table."""
        return self.tensor(np.atleast_2d(values), dtype=self.float64)

    def blend(self, is_first: np.ndarray, first: Any, second: Any) -> Any:
        """Each column from one of the two."""
        return self.where(self.tensor(is_first), first, second)

    def divide(self, a: Any, b: Any) -> Any:
        """With a plain number above, or on a GPU below, `a / b` multiplies by a reciprocal."""
        if self.is_tensor(b):
            return self.div(a, b)
        return a / (a.new_tensor(b) if getattr(a, "is_cuda", False) else b)

    def maximum(self, a: Any, b: Any) -> Any:
        return a.clamp(min=b) if self.is_tensor(a) else b.clamp(min=a)

    def step(self, x: Any) -> Any:
        return (x > 0).to(x.dtype)

    def where_positive(self, x: Any, a: Any, b: Any) -> Any:
        """Of two plain numbers, torch would make single precision."""
        return self.where(x > 0, a + self.zeros_like(x), b)

    def factorial(self, x: Any) -> Any:
        return (x.floor() + 1).lgamma().exp()

    def row_at(self, times: np.ndarray, t: Any) -> Any:
        later = self.as_tensor(times[1:], device=t.device)
        return self.searchsorted(later, t.detach().contiguous(), right=True)

    def entry(self, values: np.ndarray, row: Any) -> Any:
        return self.as_tensor(values, device=row.device).take(row)

    def hstack(self, parts: Any) -> Any:
        return self.cat(parts, dim=1)

    def row_sums(self, values: Any) -> Any:
        return values.sum(dim=-1, keepdim=True)

    def all_in_row(self, conditions: Any) -> Any:
        return self.row_sums((~conditions).long()) == 0


class _CasADi(Library):
    name = "casadi"

    def __init__(self) -> None:
        super().__init__()
        self.abs, self.maximum, self.where = self.fabs, self.fmax, self.if_else
        self.concat, self.hstack, self.row_sums = self.vcat, self.hcat, self.sum2

    def row(self, values: np.ndarray) -> Any:
        return self.DM(np.atleast_2d(values))

    def ones_like(self, x: Any) -> float:
        return 1.0

    def sum(self, x: Any, axis: int) -> Any:
        return self.sum2(x) if axis else self.sum1(x)

    def factorial(self, x: Any) -> Any:
        return math.prod(self.where(x >= n, n, 1) for n in range(2, 171))

    def row_at(self, times: np.ndarray, t: Any) -> Any:
        """Even stretches of time narrow it down to a few rows, and bisection does the rest."""
        count = len(times)
        width = (times[-1] - times[0]) / count
        stretch = self.floor(self.fmin(self.fmax((t - times[0]) / width, 0), count - 1))
        # They overlap a little, as rounding may put a time in its neighbour.
        starts = times[0] + width * np.arange(count)
        first, last = (library("numpy").row_at(times, starts + x * width) for x in (-0.01, 1.01))
        row, bits = self.entry(first, stretch), int((last - first).max()).bit_length()
        padded = np.append(times, np.full(2**bits, times[-1]))
        for stride in (2**bit for bit in reversed(range(bits))):
            row += stride * (self.entry(padded, row + stride) <= t)
        return self.fmin(row, count - 1)

    def entry(self, values: np.ndarray, row: Any) -> Any:
        from problems.compiler.lookup import entry  # here, as it imports CasADi

        return entry(values, row)

    def blend(self, is_first: np.ndarray, first: Any, second: Any) -> Any:
        return self.hstack([(first if is_so else second)[i] for i, is_so in enumerate(is_first)])

    def all_in_row(self, conditions: Any) -> Any:
        return self.row_sums(conditions) == conditions.numel()


@cache
def library(name: str) -> Library:
    return {kind.name: kind for kind in (_NumPy, _Torch, _CasADi)}[name]()


def library_of(array: Any) -> Library:
    if isinstance(array, np.ndarray):
        return library("numpy")
    return library("casadi" if hasattr(array, "sparsity") else "torch")


def like(array: Any, values: np.ndarray) -> Any:
    """In the library of a NumPy or torch `array`, and for a tensor on its device and precision."""
    return values if isinstance(array, np.ndarray) else array.new_tensor(values)
