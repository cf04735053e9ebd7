"""Finds what a solver must watch so as not to step over a switch or a pulse in the species.

A window may open and close between two looks at a rate. Its inner parts are tame, though, like
`T - 650` or `c / 12`: once they have passed a mark, they stay beyond it for long enough to be seen.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from problems.formulas.functions import (
    TIME,
    Exp,
    Factorial,
    Floor,
    Larger,
    Step,
    Undefined,
    Where,
    size,
)
from problems.formulas.near_zero import is_never_negative, vanishes_with
from problems.formulas.overflow import Values, is_steep
from problems.formulas.sums_of_products import SumsOfProducts, columns

#: Where the argument of a function such as exp passes these, a pulse is under way. Its centre alone
#: would not do, as x exp(-x^2) is zero there. They are not round, so that no species rests on one.
FLANKS = (-16.3, -0.93, 0.93)


class Mark(NamedTuple):
    """Zero of the argument, or else each of its whole numbers."""

    argument: sympy.Expr
    repeats: bool = False


class Marks:
    """Their arguments, as functions of (t, y, parameters) with any leading axes."""

    def __init__(
        self,
        marks: Iterable[Mark] = (),
        species: Sequence[sympy.Symbol] = (),
        parameters: Sequence[sympy.Symbol] = (),
    ) -> None:
        self._marks, self._species, self._parameters = (
            list(dict.fromkeys(marks)),
            species,
            parameters,
        )
        self.repeats = np.array([mark.repeats for mark in self._marks], bool)

    def __len__(self) -> int:
        return len(self._marks)

    def __iter__(self) -> Iterator[Mark]:
        return iter(self._marks)

    def of_arrays(self, t: Any, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return self._arguments.of_arrays(t, y, parameters)

    def of_symbols(self, t: Any, y: Any, parameters: Any) -> Any:
        return self._arguments.of_symbols(t, y, parameters)

    def blur(self, t: Any, y: np.ndarray, parameters: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """How far these errors in the species may move each argument."""
        return self._blur.of_arrays(t, np.concatenate([y, errors], axis=-1), parameters)

    @cached_property
    def _arguments(self) -> SumsOfProducts:
        return columns([mark.argument for mark in self._marks], self._species, self._parameters)

    @cached_property
    def _blur(self) -> SumsOfProducts:
        errors = {symbol: sympy.Dummy() for symbol in self._species}
        sums = [
            sympy.Add(*(size(x.diff(s)) * errors[s] for s in x.free_symbols & errors.keys()))
            for x, _ in self._marks
        ]
        return columns(sums, [*errors, *errors.values()], self._parameters)


class MarkSearch:
    """Between two marks, a formula has no jump, kink or short pulse that the species bring on."""

    def __init__(
        self,
        moving: Collection[sympy.Symbol],
        amounts: Collection[sympy.Symbol] = (),
        values: Values | None = None,
    ) -> None:
        """`amounts` are never negative, and parameters keep the signs of their `values`."""
        self._moving, self._values = frozenset(moving), values or {}
        self._unsigned = {*amounts, *(symbol for symbol, x in self._values.items() if x > 0)}

    def within(self, factors: Sequence[sympy.Expr], is_inner: bool = False) -> Iterator[Mark]:
        """Of a product. A wave has no quiet stretch, so only an inner one needs marks."""
        factors = [part for factor in factors for part in sympy.Mul.make_args(factor)]
        for factor in filter(self._moves, factors):
            for mark in self._of(factor, is_inner):
                yield _gated(mark, factors) if mark.repeats and not _is_gate(factor) else mark

    def inside(self, sign: sympy.Expr) -> list[Mark]:
        """Those that keep a trigger's sign from turning twice unseen."""
        marks = list(dict.fromkeys(self.within([sign])))
        return marks if sum(mark.repeats + 1 for mark in marks) > 1 else []

    def _of(self, node: sympy.Expr, is_inner: bool) -> Iterator[Mark]:
        if node.is_Atom:
            return
        first = node.args[0]
        if isinstance(node, Where):
            for gate, branch in zip((Step(first), 1 - Step(first)), node.args[1:], strict=True):
                yield from self.within([gate, branch], is_inner)
            return
        if isinstance(node, Step):
            yield from self._signs(first)
        elif isinstance(node, Larger):
            yield from self._signs(first - node.args[1])
        elif isinstance(node, Floor | Factorial):
            yield from self._whole_numbers(first)
        elif isinstance(node, sympy.sin | sympy.cos | sympy.tan) and is_inner:
            yield from self._whole_numbers(first / math.pi + (0 if node.func == sympy.cos else 0.5))
        elif isinstance(node, Exp | sympy.tanh | sympy.cosh | sympy.sinh | sympy.atan):
            yield from self._flanks(first)
        elif node.is_Pow and self._moves(node.exp):
            yield from self._flanks(node.exp * sympy.log(first))
        elif node.is_Pow and not node.exp.is_positive:
            yield from self._turns(first)
            yield from self._half_saturation(first)
        is_mild = node.is_Add or (
            node.is_Pow and node.exp.is_positive and not is_steep(node.exp, self._values)
        )
        for part in node.args:
            yield from self.within([part], is_inner or not is_mild)

    def _signs(self, node: sympy.Expr, with_turns: bool = True) -> Iterator[Mark]:
        if not self._moves_smoothly(node) or self._has_one_sign(node):
            return
        if node.is_Mul or node.is_Pow:
            for part in node.args if node.is_Mul else [node.base]:
                yield from self._signs(part, with_turns)
        else:
            yield Mark(-node if node.could_extract_minus_sign() else node)
            yield from self._turns(node) if with_turns else ()

    def _whole_numbers(self, node: sympy.Expr) -> Iterator[Mark]:
        if self._moves_smoothly(node):
            # A level holds its upper end, as step(0) is 0, but floor(1) is 1.
            yield Mark(-node, repeats=True)
            yield from self._turns(node)

    def _flanks(self, node: sympy.Expr) -> Iterator[Mark]:
        """None for Arrhenius' law, whose exponent never comes to zero."""
        starts = any(vanishes_with(node, symbol) for symbol in _inputs(node) & self._moving)
        if self._moves_smoothly(node) and (starts or self._has_difference(node)):
            yield from (Mark(node - level) for level in FLANKS)
            yield from self._turns(node)

    def _turns(self, node: sympy.Expr) -> Iterator[Mark]:
        """Between these it rises or falls with each of its inputs."""
        if not self._has_difference(node):
            return
        for symbol in sorted(_inputs(node) & {TIME, *self._moving}, key=str):
            if symbol in _inputs(slope := node.diff(symbol)):
                # Only a polynomial's slopes of slopes come to an end.
                yield from self._signs(slope, bool(node.is_polynomial(symbol)))

    def _half_saturation(self, denominator: sympy.Expr) -> Iterator[Mark]:
        for term in denominator.args if denominator.is_Add else ():
            powers = (part.as_base_exp() for part in sympy.Mul.make_args(term))
            if any(self._moves(x) and is_steep(n, self._values) for x, n in powers):
                yield Mark(2 * term - denominator)

    def _has_difference(self, node: sympy.Expr) -> bool:
        """Without one, no part of it comes to zero on the way, so nothing in it is narrow."""
        if not self._moves(node):
            return False
        is_plain = node.is_Mul or node.is_Pow or self._has_one_sign(node)
        return not is_plain or any(map(self._has_difference, node.args))

    def _has_one_sign(self, node: sympy.Expr) -> bool:
        return any(is_never_negative(x, self._unsigned) for x in (node, -node))

    def _moves(self, node: sympy.Expr) -> bool:
        return not self._moving.isdisjoint(_inputs(node))

    def _moves_smoothly(self, node: sympy.Expr) -> bool:
        """Or with time, between the jumps that the species bring on."""
        smooth = node.xreplace({jump: sympy.Dummy() for jump in node.atoms(Step, Floor, Factorial)})
        return self._moves(smooth) or (self._moves(node) and TIME in _inputs(smooth))


def _is_gate(node: sympy.Expr) -> bool:
    """Whether it is made of steps and numbers alone."""
    return isinstance(node, Step) or (not node.is_Symbol and all(map(_is_gate, node.args)))


def _gated(mark: Mark, factors: Sequence[sympy.Expr]) -> Mark:
    """Outside its window, a wave may have any number of periods."""
    gate = size(sympy.Mul(*(f for f in factors if _is_gate(f) and not f.is_number)))
    return mark._replace(argument=Where(gate, mark.argument, Undefined(mark.argument)))


@lru_cache(maxsize=2**16)
def _inputs(node: sympy.Expr) -> frozenset[sympy.Symbol]:
    return frozenset(node.free_symbols)
