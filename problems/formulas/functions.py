"""The functions of rate expressions that SymPy's own do not serve for."""

from collections.abc import Collection, Sequence

import numpy as np
import sympy
from scipy import special

from problems.formulas.tabulated import Tabulated

TIME = sympy.Symbol("t")
#: SymPy, NumPy and torch all have these, under the same names.
SMOOTH = (
    "log",
    *(f"{a}{f}{h}" for a in ("", "a") for h in ("", "h") for f in ("sin", "cos", "tan")),
)


def number(value: float) -> sympy.Expr:
    """With twice the digits of a double, which `with_quotients` needs."""
    return sympy.Float(value, 34)


class Exp(sympy.Function):
    """SymPy's own splits exp(1000 - t) into exp(1000) exp(-t), which overflows."""

    @classmethod
    def eval(cls, x: sympy.Expr) -> sympy.Expr | None:
        return sympy.exp(x) if x.is_number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self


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


class Total(sympy.Function):
    """A sum of many species, as the MCM's RO2 is. SymPy's own is multiplied out in each rate."""

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        return sympy.Add(*(part.diff(symbol) for part in self.args if part.has(symbol)))


class Undefined(sympy.Function):
    """NaN, for a case that a model leaves out. SymPy's own would spread to the other cases."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


def size(value: sympy.Expr) -> sympy.Expr:
    return Larger(value, -value)


def gated(factors: Sequence[sympy.Expr]) -> list[sympy.Expr]:
    """The same product. In step(t - 5) * exp(5 - t), an overflow before the step does no harm."""
    gates = [factor for factor in factors if isinstance(factor, Step)]

    def safe(factor: sympy.Expr) -> sympy.Expr:
        if factor.is_Atom or factor in gates or not factor.has(Exp):
            return factor
        inputs = {symbol for growth in factor.atoms(Exp) for symbol in growth.free_symbols}
        if (factor.is_Add or factor.is_Mul) and factor.has(Step):
            terms = map(sympy.Mul.make_args, sympy.Add.make_args(factor))
            factor = sympy.Add(*(sympy.Mul(*gated(term)) for term in terms))
        for gate in gates:
            if gate.free_symbols & inputs:
                factor = Where(gate.args[0], factor, number(0))
        return factor

    return list(map(safe, factors))


def drifts_in_time(expression: sympy.Basic, species: Collection[sympy.Symbol]) -> bool:
    """Whether time acts on it otherwise than through jumps that no species moves."""
    if isinstance(expression, Tabulated):
        return not expression.is_held
    parts = expression.args
    if isinstance(expression, Step | Floor | Where) and not parts[0].has(*species):
        parts = parts[1:]
    return expression == TIME or any(drifts_in_time(part, species) for part in parts)
