"""An input that a table gives over time, as a function in a formula."""

import hashlib
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy

from problems.errors import InputError
from problems.formulas.libraries import library

#: As a share of the span: a time that was converted from another unit may be this far off.
ROUNDING = 1e-8
#: The row in which a time lies, and an array's entry in a row.
Row, Entry = sympy.Function("Row"), sympy.Function("Entry")


class Numbers(sympy.AtomicExpr):
    """An array, which is one leaf of a formula however long it is."""

    is_commutative = True
    array: np.ndarray
    #: Arrays with the same one are the same.
    label: str

    def __new__(cls, array: np.ndarray) -> "Numbers":
        made = super().__new__(cls)
        made.array = np.array(array, float)
        made.label = hashlib.sha256(made.array.tobytes()).hexdigest()[:32]
        return made

    def __getnewargs__(self) -> tuple[np.ndarray]:
        return (self.array,)

    def _hashable_content(self) -> tuple[str]:
        return (self.label,)

    def _sympystr(self, printer: Any) -> str:
        return f"numbers_{self.label}"


class Tabulated(sympy.Function):
    """(t, times, values, slopes). From each time on, it follows that row's value and slope."""

    @classmethod
    def of(cls, t: sympy.Expr, times: np.ndarray, values: np.ndarray, is_held: bool) -> "Tabulated":
        slopes = np.append(np.diff(values) / np.diff(times), 0) * (not is_held)
        return cls(t, *map(Numbers, (times, values, slopes + 0.0)))

    @classmethod
    def eval(cls, t: sympy.Expr, *columns: Numbers) -> sympy.Expr | None:
        if not t.is_Number:
            return None
        times, values, slopes = (column.array for column in columns)
        row = library("numpy").row_at(times, float(t))
        return sympy.Float(values[row] + slopes[row] * (float(t) - times[row]), 34)

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        t, times, _, slopes = self.args
        if self.is_held:
            return sympy.S.Zero
        return t.diff(symbol) * Tabulated(t, times, slopes, Numbers(np.zeros_like(slopes.array)))

    @property
    def times(self) -> np.ndarray:
        return self.args[1].array

    @property
    def values(self) -> np.ndarray:
        return self.args[2].array

    @property
    def is_held(self) -> bool:
        return not self.args[3].array.any()

    @cached_property
    def corners(self) -> np.ndarray:
        """The times at which it jumps or has a kink."""
        shape = self.values if self.is_held else self.args[3].array
        return self.times[1:][shape[1:] != shape[:-1]]

    def require_to_cover(self, start: float, end: float) -> None:
        first, last = self.times[[0, -1]]
        for t in (start, end):
            if not first - ROUNDING * (last - first) <= t <= last + ROUNDING * (last - first):
                raise InputError(
                    f"the table of an input runs from t = {first:g} to {last:g}, and says nothing "
                    f"of t = {t:g}. Add a row for that time, or keep within the table."
                )


@lru_cache(maxsize=2**16)
def with_lookups(node: sympy.Expr) -> sympy.Expr:
    """In terms of `Row` and `Entry`, so that tables with the same times share one search."""

    def looked_up(table: Tabulated) -> sympy.Expr:
        t, times, values, slopes = table.args
        row = Row(times, t)
        rise = 0 if table.is_held else Entry(slopes, row) * (t - Entry(times, row))
        return Entry(values, row) + rise

    return node.xreplace({table: looked_up(table) for table in node.atoms(Tabulated)})
