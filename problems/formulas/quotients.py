"""Puts back the divisions that SymPy turns into products with a reciprocal.

147 * (1 / 49) is just below 3, which a floor, a step or a trigger makes an error of one. Numbers
have twice a double's digits, so a coefficient still shows what it was divided by.
"""

from functools import lru_cache

import sympy

from problems.formulas.functions import number

Quotient = sympy.Function("Quotient")
#: Far below the rounding of a double, and far above that of a `number`.
ALIKE = 1e-25
LARGEST_DENOMINATOR = 2**32


@lru_cache(maxsize=2**16)
def with_quotients(node: sympy.Expr) -> sympy.Expr:
    if node.is_Atom:
        return node
    if node.is_Mul:
        coefficient, rest = node.as_coeff_Mul()
        inverses, above = sympy.sift(sympy.Mul.make_args(rest), _is_inverse, binary=True)
        below = [1 / factor for factor in inverses]
        if (divisor := _divisor(coefficient)) != 1:
            coefficient, below = _rounded(coefficient * divisor), [number(divisor), *below]
        if below:
            sides = ([coefficient, *above], below)
            return Quotient(*(sympy.Mul(*map(with_quotients, side)) for side in sides))
    if node.is_Add:  # (x - 5) / 49 has become x / 49 - 5 / 49
        terms = [term.as_coeff_Mul() for term in node.args]
        divisor = max((_divisor(c) for c, rest in terms if rest != 1), default=1)
        shared = [(c, rest) for c, rest in terms if not _is_double(c) and _is_double(c * divisor)]
        if len(shared) > 1:
            above = [_rounded(c * divisor) * with_quotients(rest) for c, rest in shared]
            others = [with_quotients(c * rest) for c, rest in terms if (c, rest) not in shared]
            return sympy.Add(Quotient(sympy.Add(*above), number(divisor)), *others)
    parts = tuple(map(with_quotients, node.args))
    return node if parts == node.args else node.func(*parts)


def _is_inverse(factor: sympy.Expr) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Integer and factor.exp < 0)


def _divisor(coefficient: sympy.Expr) -> float:
    """What a double was divided by to give it, or else 1."""
    if _is_double(coefficient) or not 1e-300 < abs(coefficient) < 1e300:
        return 1
    simplest = sympy.Rational(coefficient).limit_denominator(LARGEST_DENOMINATOR)
    for divisor in (abs(float(1 / coefficient)), simplest.q):
        if _is_double(coefficient * divisor):
            return divisor
    return 1


def _is_double(value: sympy.Expr) -> bool:
    return bool(abs(value - _rounded(value)) <= ALIKE * abs(value))


def _rounded(value: sympy.Expr) -> sympy.Expr:
    return number(float(value))
