"""Rewrites sigmoids, such as exp(x) / (1 + exp(x)), so that they and their slopes stay finite.

Each part is split into exp(scale) times a moderate rest. The scales of a quotient then cancel
before any exponential is taken.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

import sympy

from problems.formulas.functions import Exp, Larger, number, size
from problems.formulas.near_zero import TINY

#: From this order on, a Hill function is a switch.
STEEP_ORDER = 10
#: An exponential of parameters alone is left as it is up to this.
LARGE_EXPONENT = 100

Values = Mapping[sympy.Symbol, sympy.Expr]
#: A scale, and the rest.
Split = tuple[sympy.Expr, sympy.Expr]


def without_overflow(factors: Sequence[sympy.Expr], values: Values) -> list[sympy.Expr]:
    """The same product. The parameters' `values` tell which powers are steep."""
    if not any(_has_sigmoid(factor, values) for factor in factors):
        return list(factors)
    splits = [_split(factor, values) for factor in factors]
    scaled = [(scale, rest) for scale, rest in splits if scale != 0]
    plain = [rest for scale, rest in splits if scale == 0]
    return [*plain, _joined(*_product(scaled))] if scaled else plain


def is_steep(order: sympy.Expr, values: Values) -> bool:
    order = order.xreplace(values)
    return not order.is_Number or bool(abs(order) >= STEEP_ORDER)


def _has_sigmoid(node: sympy.Expr, values: Values) -> bool:
    """Whether it divides by, or takes the logarithm of, something that may overflow."""
    if node.is_Atom:
        return False
    tames = isinstance(node, sympy.log) or (node.is_Pow and node.exp.is_negative)
    return bool(tames and _holds_growth(node.args[0], values)) or any(
        _has_sigmoid(part, values) for part in node.args
    )


def _holds_growth(node: sympy.Expr, values: Values) -> bool:
    is_open = node.is_Add or node.is_Mul or node.is_Pow
    return _grows(node, values) or (is_open and any(_holds_growth(x, values) for x in node.args))


def _grows(node: sympy.Expr, values: Values) -> bool:
    if isinstance(node, Exp):
        if (exponent := node.args[0].xreplace(values)).is_Number:
            return bool(exponent > LARGE_EXPONENT)
        return not exponent.as_numer_denom()[0].is_number  # as in Arrhenius' law, in a falloff
    if node.is_Pow:  # (K / S)^4 is infinite where S runs out
        is_pole = bool(node.exp.is_negative) and node.base.args[1:] == (TINY,)
        return is_pole or is_steep(node.exp, values)
    return isinstance(node, sympy.cosh | sympy.sinh)


def _split(node: sympy.Expr, values: Values) -> Split:
    if node.is_Atom:
        return sympy.S.Zero, node
    if node.is_Mul:
        return _product([_split(part, values) for part in node.args])
    if node.is_Add:
        return _sum([_split(part, values) for part in node.args])
    if isinstance(node, sympy.log):
        scale, rest = _split(node.args[0], values)
        return sympy.S.Zero, scale + sympy.log(rest)
    if node.is_Pow and _holds_growth(node, values):
        scale, rest = _split(node.base, values)
        if _grows(node, values):
            unit = Larger(size(rest), TINY)
            # The bound is never met. It keeps SymPy from raising the two parts one by one.
            scale, rest = scale + sympy.log(unit), Larger(rest / unit, number(-2))
        return scale * node.exp, rest**node.exp
    parts = [sympy.Mul(*without_overflow([part], values)) for part in node.args]
    if not _grows(node, values):
        return sympy.S.Zero, node.func(*parts)
    if isinstance(node, Exp):
        return parts[0], sympy.S.One
    half = sympy.S.Half
    return _sum([(parts[0], half), (-parts[0], half if isinstance(node, sympy.cosh) else -half)])


def _product(splits: Sequence[Split]) -> Split:
    scales, rests = zip(*splits, strict=True)
    return sympy.Add(*scales), sympy.Mul(*rests)


def _sum(splits: Sequence[Split]) -> Split:
    largest = reduce(Larger, dict.fromkeys(scale for scale, _ in splits))
    return largest, sympy.Add(*(_joined(scale - largest, rest) for scale, rest in splits))


def _joined(scale: sympy.Expr, rest: sympy.Expr) -> sympy.Expr:
    return Exp(scale) * rest
