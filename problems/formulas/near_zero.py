"""Rewrites rates so that solvers can follow them where a species runs out or meets a threshold."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

import sympy

from problems.formulas.functions import (
    Exp,
    Floor,
    Larger,
    Step,
    Total,
    Undefined,
    Where,
    number,
    size,
)
from problems.formulas.tabulated import Tabulated

#: Keeps a fractional power real, and its slope finite.
TINY = number(1e-150)
#: A switch is spread over this many of a solver's absolute, and of its relative tolerances. On a
#: narrower ramp, Newton's method would take the step off it for convergence.
RAMP_ATOLS, RAMP_RTOLS = 1000, 10
#: Relative to its threshold. On a steeper ramp, the rounding of a species would shake the rate.
FINEST_RAMP = 1e-8

#: A solver's absolute tolerance for each species.
Tolerances = Mapping[sympy.Symbol, sympy.Expr]


@lru_cache(maxsize=2**16)
def curved_in(factor: sympy.Expr) -> frozenset[sympy.Symbol]:
    """The symbols in which it is more than a polynomial between its switches."""
    if factor.is_Atom or isinstance(factor, Step):
        return frozenset()
    if factor.is_Pow and factor.exp.is_Integer and factor.exp > 0:
        return curved_in(factor.base)
    if not isinstance(factor, sympy.Add | sympy.Mul | Larger | Total | Where):
        return frozenset(factor.free_symbols)
    return frozenset().union(*map(curved_in, factor.args[isinstance(factor, Where) :]))


def continued_below_zero(
    factors: Sequence[sympy.Expr], amount: sympy.Symbol, leads_back: bool
) -> list[sympy.Expr]:
    """The same rate from zero up. Below zero it stays as it is at zero, or leads back on a line.

    As written, B / (K + B) is near 1 again below -K, and a solver that gets there never returns.
    """
    straight = None
    if leads_back:
        factors = [part for factor in factors for part in _with_one_apart(factor, amount)]
        sums = [index for index, f in enumerate(factors) if f.is_Add and f.has(amount)]
        straight = factors.index(amount) if amount in factors else next(iter(sums), None)
    continued = [f if _is_pole(f, amount) else _held(f, amount, number(0)) for f in factors]
    if straight is not None:
        terms = map(sympy.Mul.make_args, sympy.Add.make_args(factors[straight]))
        continued[straight] = amount
        if factors[straight] != amount:
            lines = (sympy.Mul(*continued_below_zero(term, amount, True)) for term in terms)
            continued[straight] = sympy.Add(*lines)
    return continued


def _with_one_apart(factor: sympy.Expr, amount: sympy.Symbol) -> list[sympy.Expr]:
    base, order = factor.as_base_exp()
    is_higher = base == amount and order.is_Integer and order > 1
    return [amount, amount ** (order - 1)] if is_higher else [factor]


def _is_pole(factor: sympy.Expr, amount: sympy.Symbol) -> bool:
    """An infinite rate is a mistake, which a large finite one would hide."""
    return bool(factor.is_Pow and factor.exp.is_negative and vanishes_with(factor.base, amount))


def _held(node: sympy.Expr, amount: sympy.Symbol, least: sympy.Expr) -> sympy.Expr:
    if node == amount:
        # At a tie, the slope is that of the second argument.
        return Larger(amount, TINY) if least == TINY else Larger(least, amount)
    if isinstance(node, Step) or not node.has(amount):
        return node
    if isinstance(node, Where):
        return Where(node.args[0], *(_held(branch, amount, least) for branch in node.args[1:]))
    is_singular = node.is_Pow and not (node.exp.is_Integer and node.exp > 0)
    if (is_singular and not (node.exp.is_Integer and node.base.is_Add)) or node.func == sympy.log:
        least = TINY
    return node.func(*(_held(part, amount, least) for part in node.args))


def with_finite_slope(
    node: sympy.Expr, tolerances: Tolerances, constants: Mapping[sympy.Symbol, sympy.Expr]
) -> sympy.Expr:
    """An order below 1 becomes 1 where a solver cannot tell the species from zero."""
    if node.is_Add or node.is_Mul:
        return node.func(*(with_finite_slope(part, tolerances, constants) for part in node.args))
    if node.is_Pow and (order := node.exp.xreplace(constants)).is_Number and 0 < order < 1:
        for part in sympy.Mul.make_args(node.base):
            if isinstance(part, Larger) and part.args[1] == TINY and part.args[0] in tolerances:
                amount = part.args[0]
                held = Larger(amount, tolerances[amount])
                return amount / held * node.xreplace({part: held})
    return node


def with_wide_onset(factors: Sequence[sympy.Expr], tolerances: Tolerances) -> list[sympy.Expr]:
    """B / (K + B) with a K that a solver cannot tell from zero is a switch, so it gets a ramp."""
    onsets = {
        Larger(number(0), amount): Larger(RAMP_ATOLS * tolerances[amount], amount)
        for amount in factors
        if amount in tolerances
    }
    return [factor.xreplace(onsets) for factor in factors]


def thresholds(node: sympy.Expr) -> set[sympy.Expr]:
    """The expressions at whose change of sign `node` jumps."""
    return {switch.args[0] for switch in node.atoms(Step, Where)}


def with_ramps(
    node: sympy.Expr, soft: Collection[sympy.Expr], tolerances: Tolerances, rtol: float
) -> sympy.Expr:
    """Each jump at one of the `soft` thresholds becomes a steep ramp.

    Where the rates on both sides lead to a threshold, the solution slides along it (Filippov 1988).
    On a ramp that is an ordinary stiff balance.
    """

    def spread(species: sympy.Symbol) -> sympy.Expr:
        relative = number(max(RAMP_RTOLS * rtol, FINEST_RAMP))
        return RAMP_ATOLS * tolerances[species] + relative * size(species)

    def share(condition: sympy.Expr) -> sympy.Expr:
        if _is_whole(condition):  # logic, made of other switches
            level = ramped(condition)
        else:
            species = sorted(condition.free_symbols & tolerances.keys(), key=str)
            width = sum(size(condition.diff(name)) * spread(name) for name in species)
            level = condition / (width + TINY)
        return Where(level - 1, number(1), Larger(number(0), level))

    def ramped(part: sympy.Expr) -> sympy.Expr:
        if not thresholds(part) & set(soft):
            return part
        if isinstance(part, Step) and part.args[0] in soft:
            return share(part.args[0])
        if isinstance(part, Where) and part.args[0] in soft:
            if part.has(Undefined):  # a ramp would mix it in
                return part
            on, a, b = share(part.args[0]), ramped(part.args[1]), ramped(part.args[2])
            return Where(1 - on, Where(on, on * a + (1 - on) * b, b), a)
        return part.func(*map(ramped, part.args))

    return ramped(node)


def _is_whole(node: sympy.Expr) -> bool:
    if node.is_Number:
        return float(node).is_integer()
    if isinstance(node, sympy.Add | sympy.Mul | Larger) or (node.is_Pow and node.exp.is_positive):
        return all(map(_is_whole, node.args))
    return isinstance(node, Step)


def vanishes_with(node: sympy.Expr, amount: sympy.Symbol) -> bool:
    """Whether its form alone makes it zero where `amount` is."""
    if node.is_Atom:
        return node == amount or bool(node.is_zero)
    parts = [vanishes_with(part, amount) for part in node.args]
    if node.is_Pow:
        return parts[0] and bool(node.exp.is_positive)
    if isinstance(node, Where):
        return parts[2] and (parts[0] or parts[1])
    if node.is_Mul:
        return any(parts)
    return isinstance(node, sympy.Add | Total | Larger | Step | sympy.tanh) and all(parts)


def is_never_negative(node: sympy.Expr, symbols: Collection[sympy.Symbol]) -> bool:
    """By its form alone, if none of `symbols` is negative."""
    if node.is_Atom:
        return bool(node >= 0) if node.is_Number else node in symbols
    if isinstance(node, Step | Exp):
        return True
    if isinstance(node, Tabulated):
        return bool(node.values.min() >= 0)
    parts = [is_never_negative(part, symbols) for part in node.args]
    if node.is_Pow:
        is_root = node.exp.is_Number and not float(node.exp).is_integer()
        return parts[0] or bool(node.exp.is_even or is_root)
    if isinstance(node, Where):
        return all(parts[1:])
    if isinstance(node, Larger):
        return any(parts)
    return isinstance(node, sympy.Add | Total | sympy.Mul | sympy.tanh | Floor) and all(parts)
