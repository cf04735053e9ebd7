"""A system made of reactions. Its right-hand side and exact Jacobian derive from one list."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from scipy import sparse

from problems.formulas.codegen import generate
from problems.formulas.equations import Equation
from problems.formulas.functions import TIME, Larger, number, switches
from problems.formulas.sums_of_products import Product, SumsOfProducts
from problems.kinetics.system import Array, System, laws_conserved_by

#: Higher orders are computed as powers rather than as repeated factors.
HIGHEST_REPEATED_ORDER = 3
SWITCH_SCAN_POINTS = 20_001


@dataclass(frozen=True)
class Reaction:
    #: The rate is the product of these.
    factors: Product
    #: Net change of each species per unit of rate.
    changes: Mapping[str, float]

    @classmethod
    def with_rate(cls, equation: Equation, *factors: sympy.Expr) -> "Reaction":
        reactants, products = equation.reactants, equation.products
        net = {
            name: products.get(name, 0.0) - reactants.get(name, 0.0)
            for name in reactants | products
        }
        return cls(factors, {name: change for name, change in net.items() if change})

    @classmethod
    def mass_action(cls, equation: Equation, k: sympy.Expr) -> "Reaction":
        factors = [k]
        for name, order in equation.reactants.items():
            if order.is_integer() and order <= HIGHEST_REPEATED_ORDER:
                factors += [sympy.Symbol(name)] * int(order)
            else:
                factors.append(sympy.Symbol(name) ** number(order))
        return cls.with_rate(equation, *factors)


class Mechanism(System):
    def __init__(
        self,
        species: Sequence[str],
        parameters: Mapping[str, float],
        reactions: Sequence[Reaction],
        signed: Collection[str] = (),
    ) -> None:
        self.species = tuple(species)
        self.parameter_names = tuple(parameters)
        self.parameter_values = np.array(list(parameters.values()), float)
        self._state = {sympy.Symbol(name): index for index, name in enumerate(species)}
        self._amounts = {symbol for symbol in self._state if symbol.name not in signed}
        self._constants = [sympy.Symbol(name) for name in parameters]

        rates = [[self._safe_at_zero(factor) for factor in r.factors] for r in reactions]
        self._factors = {factor for rate in rates for factor in rate}
        self.depends_on_time = any(factor.has(TIME) for factor in self._factors)

        index = {name: position for position, name in enumerate(species)}
        changes = [{index[name]: n for name, n in r.changes.items()} for r in reactions]
        self._rhs = self._sums(rates, changes, len(species))
        self._jacobian = self._sums(*self._product_rule(rates, changes), len(species) ** 2)

    def rhs(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        return self._evaluate(self._rhs, t, y, parameters)

    def jacobian(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        return self._evaluate(self._jacobian, t, y, parameters).reshape(*y.shape, y.shape[-1])

    def precise_rhs(self, t: float, y: np.ndarray) -> np.ndarray:
        # Near a steady state large rates cancel, and a rounded sum breaks the conservation laws.
        return self._rhs.summed_exactly(t, y, self.parameter_values)

    @cached_property
    def conservation_laws(self) -> np.ndarray:
        return laws_conserved_by(self._rhs.sparse_weights.toarray())

    def symbolic_rhs(self, t: Any, y: Any, parameters: Any) -> Any:
        """As a column of CasADi expressions."""
        return self._rhs.of_symbols(t, y, parameters)

    def switch_times(self, start: float, end: float) -> np.ndarray:
        timed = [
            switch
            for switch in set().union(*map(switches, self._factors))
            if switch.has(TIME) and not switch.free_symbols & self._state.keys()
        ]
        found = [np.empty(0)]
        for switch in timed:
            function = generate([switch], [TIME, *self._constants], "numpy")
            scan = np.linspace(start, end, SWITCH_SCAN_POINTS)
            (level,) = function(scan, *self.parameter_values)
            changes = np.flatnonzero(level[1:] != level[:-1])
            before, after = scan[changes], scan[changes + 1]
            for _ in range(80):  # bisection, down to neighbouring floats
                middle = (before + after) / 2
                unchanged = function(middle, *self.parameter_values)[0] == level[changes]
                before = np.where(unchanged, middle, before)
                after = np.where(unchanged, after, middle)
            found.append(before)
        times = np.unique(np.concatenate(found))
        # Switches that coincide but for rounding are one switch.
        times = times[np.diff(times, prepend=start) > 1e-13 * np.abs(times)]
        return times[end - times > 1e-13 * abs(end)]

    def _evaluate(
        self, sums: SumsOfProducts, t: "float | Array", y: Array, parameters: "Array | None"
    ) -> Array:
        values = self.parameter_values if parameters is None else parameters
        if isinstance(y, np.ndarray):
            return sums.of_arrays(t, y, np.asarray(values))
        return sums.of_tensors(t, y, values)

    def _safe_at_zero(self, factor: sympy.Expr) -> sympy.Expr:
        """Keep a fractional power real, and its slope finite, when a species dips to zero."""

        def clamped(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
            if not exponent.is_Integer:
                species = base.free_symbols & self._amounts
                base = base.xreplace({name: Larger(name, number(1e-150)) for name in species})
            return base**exponent

        return factor if factor.is_Atom else factor.replace(sympy.Pow, clamped)

    def _product_rule(
        self, rates: Sequence[Product], changes: Sequence[Mapping[int, float]]
    ) -> tuple[list[Product], list[dict[int, float]]]:
        """The rates' derivatives, and the entries of the flattened Jacobian that each adds to."""
        count = len(self.species)
        derivatives: list[Product] = []
        entries = []
        for rate, change in zip(rates, changes, strict=True):
            for position, factor in enumerate(rate):
                others = [*rate[:position], *rate[position + 1 :]]
                for symbol in sorted((s for s in factor.free_symbols if s in self._state), key=str):
                    is_bare = factor == symbol and others
                    derivatives.append(others if is_bare else [*others, factor.diff(symbol)])
                    column = self._state[symbol]
                    entries.append({row * count + column: n for row, n in change.items()})
        return derivatives, entries

    def _sums(
        self, products: Sequence[Product], weights: Sequence[Mapping[int, float]], outputs: int
    ) -> SumsOfProducts:
        values = np.array([value for weight in weights for value in weight.values()], float)
        rows = np.array([row for weight in weights for row in weight], int)
        columns = np.repeat(np.arange(len(weights)), [len(weight) for weight in weights])
        matrix = sparse.csr_array((values, (rows, columns)), shape=(outputs, len(products)))
        return SumsOfProducts(products, matrix, list(self._state), self._constants)
