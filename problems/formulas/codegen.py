"""Generates NumPy, torch or CasADi code from SymPy expressions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy

from problems.formulas.functions import SMOOTH
from problems.formulas.libraries import library
from problems.formulas.quotients import with_quotients
from problems.formulas.tabulated import Numbers, with_lookups

#: From SymPy's name for a function to a `Library`'s.
_NAMES = {name: name for name in (*SMOOTH, "exp", "sqrt")} | {
    "Exp": "exp",
    "Step": "step",
    "Floor": "floor",
    "Larger": "maximum",
    "Where": "where_positive",
    "Factorial": "factorial",
    "Quotient": "divide",
    "Row": "row_at",
    "Entry": "entry",
}


def generate(
    expressions: Sequence[sympy.Expr], inputs: Sequence[sympy.Symbol], library_name: str
) -> Callable[..., list[Any]]:
    """A function from one array per input to one array per expression."""
    expressions = [with_lookups(with_quotients(expression)) for expression in expressions]
    arrays = sorted(set[Numbers]().union(*(e.atoms(Numbers) for e in expressions)), key=str)
    # Renaming keeps every character of the user's text out of the generated code.
    safe = {symbol: sympy.Symbol(f"v{index}") for index, symbol in enumerate([*arrays, *inputs])}
    functions = {ours: getattr(library(library_name), name) for ours, name in _NAMES.items()}
    function = sympy.lambdify(
        list(safe.values()),
        [expression.xreplace(safe) for expression in expressions],
        modules=[functions | {"Undefined": lambda x: x * np.nan, "Total": lambda *x: sum(x)}],
        cse=True,
        docstring_limit=0,
    )
    return partial(function, *(array.array for array in arrays))
