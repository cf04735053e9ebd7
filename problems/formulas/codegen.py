"""Generates NumPy, torch or CasADi code from SymPy expressions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
from scipy import special

from problems.formulas.functions import SMOOTH

_ALIKE = (*SMOOTH, "exp", "sqrt")


def _functions(library: str) -> dict[str, Any]:
    if library == "numpy":
        return {name: getattr(np, name) for name in _ALIKE} | {
            "Exp": np.exp,
            "Step": lambda x: 1.0 * (x > 0),
            "Floor": np.floor,
            "Undefined": lambda x: x * np.nan,
            "Larger": np.maximum,
            "Where": lambda condition, a, b: np.where(condition > 0, a, b),
            "Factorial": lambda x: special.gamma(np.floor(x) + 1),
        }

    if library == "casadi":
        import casadi

        return {name: getattr(casadi, name) for name in _ALIKE} | {
            "Exp": casadi.exp,
            "Step": lambda x: x > 0,
            "Floor": casadi.floor,
            "Undefined": lambda x: np.nan,
            "Larger": casadi.fmax,
            "Where": lambda condition, a, b: casadi.if_else(condition > 0, a, b),
            "Factorial": lambda x: math.prod(casadi.if_else(x >= n, n, 1) for n in range(2, 171)),
        }

    import torch  # here, so that commands which need no tensors start fast

    def larger(a: Any, b: Any) -> torch.Tensor:
        return a.clamp(min=b) if torch.is_tensor(a) else b.clamp(min=a)

    def where(condition: torch.Tensor, a: Any, b: Any) -> torch.Tensor:
        return torch.where(condition > 0, a + torch.zeros_like(condition), b)

    return {name: getattr(torch, name) for name in _ALIKE} | {
        "Exp": torch.exp,
        "Step": lambda x: (x > 0).to(x.dtype),
        "Floor": torch.floor,
        "Undefined": lambda x: x * np.nan,
        "Larger": larger,
        "Where": where,
        "Factorial": lambda x: (x.floor() + 1).lgamma().exp(),
    }


def generate(
    expressions: Sequence[sympy.Expr], inputs: Sequence[sympy.Symbol], library: str
) -> Callable[..., list[Any]]:
    """A function from one array per input to one array per expression."""
    # Renaming keeps every character of the user's text out of the generated code.
    safe = {symbol: sympy.Symbol(f"v{index}") for index, symbol in enumerate(inputs)}
    return sympy.lambdify(
        list(safe.values()),
        [expression.xreplace(safe) for expression in expressions],
        modules=[_functions(library)],
        cse=True,
        docstring_limit=0,
    )
