"""The non-smooth functions of rate expressions, and code generation for NumPy, torch and CasADi."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
from scipy import special

TIME = sympy.Symbol("t")
#: SymPy, NumPy and torch all have these, under the same names.
SMOOTH = (
    "exp",
    "log",
    *(f"{a}{f}{h}" for a in ("", "a") for h in ("", "h") for f in ("sin", "cos", "tan")),
)


def number(value: float) -> sympy.Expr:
    # 17 digits survive the trip through generated code; SymPy's default of 15 does not.
    return sympy.Float(value, 17)


# SymPy's own Heaviside, Max and floor are slow to build and have derivatives with no numerical
# form. These stand in for them; abs, min and mod are written with them.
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


class Where(sympy.Function):
    """(condition, a, b). Unlike a product with a step, it ignores the branch that is not taken."""

    @classmethod
    def eval(cls, condition: sympy.Expr, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr | None:
        if condition.is_Number:
            return a if condition > 0 else b
        return a if a == b else None

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        condition, a, b = self.args
        return Where(condition, a.diff(symbol), b.diff(symbol))


class Factorial(sympy.Function):
    """Of the whole part."""

    @classmethod
    def eval(cls, x: sympy.Expr) -> sympy.Expr | None:
        return number(special.gamma(np.floor(float(x)) + 1)) if x.is_Number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class Undefined(sympy.Function):
    """NaN, for a case that a model leaves out. SymPy's own would spread to the other cases."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


def switches(expression: sympy.Expr) -> set[sympy.Expr]:
    """Piecewise constant expressions that change wherever `expression` is not smooth."""
    kinks = {kink.fdiff(1) for kink in expression.atoms(Larger)}
    branches = {Step(choice.args[0]) for choice in expression.atoms(Where)}
    wholes = {Floor(product.args[0]) for product in expression.atoms(Factorial)}
    return expression.atoms(Step, Floor) | kinks | branches | wholes


def _functions(library: str) -> dict[str, Any]:
    if library == "numpy":
        return {name: getattr(np, name) for name in (*SMOOTH, "sqrt")} | {
            "Step": lambda x: 1.0 * (x > 0),
            "Floor": np.floor,
            "Undefined": lambda x: x * np.nan,
            "Larger": np.maximum,
            "Where": lambda condition, a, b: np.where(condition > 0, a, b),
            "Factorial": lambda x: special.gamma(np.floor(x) + 1),
        }

    if library == "casadi":
        import casadi

        return {name: getattr(casadi, name) for name in (*SMOOTH, "sqrt")} | {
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

    return {name: getattr(torch, name) for name in (*SMOOTH, "sqrt")} | {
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
