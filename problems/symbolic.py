"""The non-smooth functions of rate expressions, and code generation for NumPy and torch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

TIME = sympy.Symbol("t")


def number(value: float) -> sympy.Expr:
    # 17 digits survive the trip through generated code; SymPy's default of 15 does not.
    return sympy.Float(value, 17)


# SymPy's own Heaviside, Max and floor are slow to build and have derivatives with no numerical
# form. These three stand in for them; abs, min and mod are written with them.
class Step(sympy.Function):
    @classmethod
    def eval(cls, x: sympy.Expr) -> sympy.Expr | None:
        return number(float(bool(x > 0))) if x.is_Number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class Floor(sympy.Function):
    @classmethod
    def eval(cls, x: sympy.Expr) -> sympy.Expr | None:
        return number(float(np.floor(float(x)))) if x.is_Number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class Larger(sympy.Function):
    @classmethod
    def eval(cls, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr | None:
        return max(a, b) if a.is_Number and b.is_Number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        first_is_larger = Step(self.args[0] - self.args[1])
        return first_is_larger if argindex == 1 else 1 - first_is_larger


def switches(expression: sympy.Expr) -> set[sympy.Expr]:
    """Piecewise constant expressions that change wherever `expression` is not smooth."""
    kinks = {kink.fdiff(1) for kink in expression.atoms(Larger)}
    return expression.atoms(Step, Floor) | kinks


def _functions(library: str) -> dict[str, Any]:
    smooth = ("exp", "log", "sqrt", "sin", "cos")
    if library == "numpy":
        rough = {"Step": lambda x: 1.0 * (x > 0), "Floor": np.floor, "Larger": np.maximum}
        return {name: getattr(np, name) for name in smooth} | rough

    import torch  # here, so that commands which need no tensors start fast

    def larger(a: Any, b: Any) -> torch.Tensor:
        return a.clamp(min=b) if torch.is_tensor(a) else b.clamp(min=a)

    rough = {"Step": lambda x: (x > 0).to(x.dtype), "Floor": torch.floor, "Larger": larger}
    return {name: getattr(torch, name) for name in smooth} | rough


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
