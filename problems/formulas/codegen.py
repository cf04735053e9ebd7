"""Generates NumPy, torch or CasADi code from SymPy expressions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

from problems.formulas.functions import SMOOTH
from problems.formulas.libraries import library
from problems.formulas.quotients import with_quotients

#: From SymPy's name for a function to a `Library`'s.
_NAMES = {name: name for name in (*SMOOTH, "exp", "sqrt")} | {
    "Exp": "exp",
    "Step": "step",
    "Floor": "floor",
    "Larger": "maximum",
    "Where": "where_positive",
    "Factorial": "factorial",
    "Quotient": "divide",
}


def generate(
    expressions: Sequence[sympy.Expr], inputs: Sequence[sympy.Symbol], library_name: str
) -> Callable[..., list[Any]]:
    """A function from one array per input to one array per expression."""
    # Renaming keeps every character of the user's text out of the generated code.
    safe = {symbol: sympy.Symbol(f"v{index}") for index, symbol in enumerate(inputs)}
    functions = {ours: getattr(library(library_name), name) for ours, name in _NAMES.items()}
    return sympy.lambdify(
        list(safe.values()),
        [with_quotients(expression).xreplace(safe) for expression in expressions],
        modules=[functions | {"Undefined": lambda x: x * np.nan}],
        cse=True,
        docstring_limit=0,
    )
