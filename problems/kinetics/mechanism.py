"""A system made of reactions. Its right-hand side and exact Jacobian derive from one list."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import sympy
from scipy import sparse

from problems.formulas import near_zero
from problems.formulas.equations import Equation
from problems.formulas.functions import TIME, Total, gated, number
from problems.formulas.marks import Marks, MarkSearch
from problems.formulas.overflow import without_overflow
from problems.formulas.sums_of_products import Product, SumsOfProducts
from problems.formulas.switch_search import SwitchSearch
from problems.kinetics.system import Array, System, laws_conserved_by

#: Higher orders are computed as powers rather than as repeated factors.
HIGHEST_REPEATED_ORDER = 3


@dataclass(frozen=True)
class Reaction:
    #: The rate is the product of these.
    factors: Product
    #: Net change of each species per unit of rate.
    changes: Mapping[str, float]
    #: Those of its equation.
    species: frozenset[str]

    @classmethod
    def with_rate(cls, equation: Equation, *factors: sympy.Expr) -> "Reaction":
        reactants, products = equation.reactants, equation.products
        net = {
            name: products.get(name, 0.0) - reactants.get(name, 0.0)
            for name in reactants | products
        }
        return cls(factors, {name: n for name, n in net.items() if n}, frozenset(net))

    @classmethod
    def mass_action(cls, equation: Equation, k: sympy.Expr) -> "Reaction":
        totals, others = sympy.sift(sympy.Mul.make_args(k), _is_total, binary=True)
        factors = [sympy.Mul(*others), *totals] if totals else [k]
        for name, order in equation.reactants.items():
            if order.is_integer() and order <= HIGHEST_REPEATED_ORDER:
                factors += [sympy.Symbol(name)] * int(order)
            else:
                factors.append(sympy.Symbol(name) ** number(order))
        return cls.with_rate(equation, *factors)


def _is_total(factor: sympy.Expr) -> bool:
    return isinstance(factor, Total)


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

        self._reactions = [replace(r, factors=gated(r.factors)) for r in reactions]
        factors = {factor for reaction in reactions for factor in reaction.factors}
        self.depends_on_time = any(factor.has(TIME) for factor in factors)
        rates = [reaction.factors for reaction in reactions]
        self._moving = {sympy.Symbol(name) for reaction in reactions for name in reaction.changes}
        self.switches = SwitchSearch(rates, self._constants, list(self._state), self._moving)
        self.marks = self._marks()
        self._set_rates(self._safe_below_zero())

    def rhs(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        return self._evaluate(self._rhs, t, y, parameters)

    def jacobian(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        return self._evaluate(self._jacobian, t, y, parameters).reshape(*y.shape, y.shape[-1])

    def precise_rhs(self, t: float, y: np.ndarray) -> np.ndarray:
        # Near a steady state large rates cancel, and a rounded sum breaks the conservation laws.
        return self._rhs.summed_exactly(t, y, self.parameter_values)

    @cached_property
    def conservation_laws(self) -> np.ndarray:
        jumps = np.eye(len(self.species))[:, self.events.set_species]
        return laws_conserved_by(np.hstack([self._rhs.sparse_weights.toarray(), jumps]))

    @property
    def formulas(self) -> object:
        return self._rhs

    def symbolic_rhs(self, t: Any, y: Any, parameters: Any, *shared: Any) -> Any:
        return self._rhs.of_symbols(t, y, parameters, dict(zip(self._totals, shared, strict=False)))

    def symbolic_shared(self, y: Any, parameters: Any) -> list[Any]:
        return [sum(y[self._state[symbol]] for symbol in total.args) for total in self._totals]

    @property
    def keeps_signs(self) -> bool:
        values = zip(self._constants, self.parameter_values, strict=True)
        symbols = self._amounts | {symbol for symbol, value in values if value >= 0}
        steady = {factor: index for index, factor in enumerate(self._rhs.steady)}

        def is_never_negative(factor: sympy.Expr) -> bool:
            return near_zero.is_never_negative(factor, symbols) or (
                factor in steady
                and self._rhs.steady_values(self.parameter_values)[steady[factor]] >= 0
            )

        for reaction in self._reactions:
            changes = {sympy.Symbol(name): n for name, n in reaction.changes.items()}
            if (amounts := changes.keys() & self._amounts) and not (
                all(map(is_never_negative, reaction.factors))
                and all(
                    any(near_zero.vanishes_with(factor, amount) for factor in reaction.factors)
                    for amount in amounts
                    if changes[amount] < 0
                )
            ):
                return False
        return all(
            near_zero.is_never_negative(value, symbols)
            for event in self.events
            for name, value in event.values.items()
            if sympy.Symbol(name) in self._amounts
        )

    def with_signed(self, names: Collection[str]) -> Self:
        changed = copy.copy(self)
        changed._amounts = self._amounts - set(map(sympy.Symbol, names))
        changed.marks = changed._marks()
        changed._set_rates(changed._safe_below_zero())
        return changed

    def with_multipliers(self) -> tuple[Self, dict[str, frozenset[str]]]:
        # No name in a problem file starts with a space.
        named = {f" {position}": reaction for position, reaction in enumerate(self._reactions)}
        reactions = [replace(r, factors=[sympy.Symbol(n), *r.factors]) for n, r in named.items()]
        multiplied = self._made_of(self.species, reactions, dict.fromkeys(named, 1.0))
        return multiplied, {name: reaction.species for name, reaction in named.items()}

    def skeleton(self, kept: Collection[str]) -> Self:
        reactions = [reaction for reaction in self._reactions if reaction.species <= {*kept}]
        read = {s.name for r in reactions for factor in r.factors for s in factor.free_symbols}
        return self._made_of([n for n in self.species if n in kept or n in read], reactions, {})

    def _made_of(
        self, species: Sequence[str], reactions: Sequence[Reaction], more: Mapping[str, float]
    ) -> Self:
        parameters = dict(zip(self.parameter_names, self.parameter_values, strict=True))
        signed = [symbol.name for symbol in self._state if symbol not in self._amounts]
        return type(self)(species, {**parameters, **more}, reactions, signed)

    def softened(self, rtol: float, atol: np.ndarray) -> Self:
        if self._is_softened or not self.is_sharp:
            return self
        if (key := (rtol, atol.tobytes())) not in self._softer:
            self._softer[key] = self._softened(rtol, atol)
        softer = copy.copy(self._softer[key])
        softer.parameter_values = self.parameter_values
        return softer

    def _softened(self, rtol: float, atol: np.ndarray) -> Self:
        floors = dict(zip(self._state, map(number, atol.tolist()), strict=True))
        values = self._values()

        def soft(factor: sympy.Expr) -> sympy.Expr:
            factor = near_zero.with_finite_slope(factor, floors, values)
            return near_zero.with_ramps(factor, self._feedback, floors, rtol)

        softer = copy.copy(self)
        rates = [near_zero.with_wide_onset(rate, floors) for rate in self._rates]
        softer._set_rates([list(map(soft, rate)) for rate in rates])
        softer.has_ramps = softer._rates != rates
        softer._is_softened = True
        return softer

    @cached_property
    def _feedback(self) -> set[sympy.Expr]:
        """The thresholds at which a reaction switches that itself moves them."""
        return {
            threshold
            for reaction in self._reactions
            for factor in reaction.factors
            if not factor.is_Atom
            for threshold in near_zero.thresholds(factor)
            if any(symbol.name in reaction.changes for symbol in threshold.free_symbols)
        }

    def _values(self) -> dict[sympy.Symbol, sympy.Expr]:
        return dict(zip(self._constants, map(number, self.parameter_values), strict=True))

    def _marks(self) -> Marks:
        search = MarkSearch(self._moving, self._amounts, self._values())
        found = (mark for reaction in self._reactions for mark in search.within(reaction.factors))
        return Marks(found, list(self._state), self._constants)

    def _set_rates(self, rates: Sequence[Product]) -> None:
        index = {name: position for position, name in enumerate(self.species)}
        changes = [{index[name]: n for name, n in r.changes.items()} for r in self._reactions]
        self._rates = rates
        values = self._values()
        finite = [without_overflow(rate, values) for rate in rates]
        self._rhs = self._sums(finite, changes, len(index))
        self._terms = finite, changes
        self._totals = [f for f in self._rhs.moving if _is_total(f) and {*f.args} <= {*self._state}]
        #: Copies share it. It is filled when needed, as compiled solvers derive their own.
        self._derived: list[SumsOfProducts] = []
        pairs = zip(rates, self._reactions, strict=True)
        is_curved = any(list(rate) != list(reaction.factors) for rate, reaction in pairs)
        self.is_sharp = is_curved or bool(self._feedback)
        self._is_softened = False
        self._softer: dict[tuple[float, bytes], Self] = {}

    @property
    def _jacobian(self) -> SumsOfProducts:
        if not self._derived:
            entries = self._product_rule(*self._terms)
            self._derived.append(self._sums(*entries, len(self.species) ** 2))
        return self._derived[0]

    def _evaluate(
        self, sums: SumsOfProducts, t: "float | Array", y: Array, parameters: "Array | None"
    ) -> Array:
        values = self.parameter_values if parameters is None else parameters
        if isinstance(y, np.ndarray):
            return sums.of_arrays(t, y, np.asarray(values))
        return sums.of_tensors(t, y, values)

    def _safe_below_zero(self) -> list[Product]:
        """A solver's trial steps dip below zero, where a rate as written may mean nothing."""
        curved = [
            {
                (amount, factor)
                for factor in reaction.factors
                for amount in near_zero.curved_in(factor) & self._amounts
            }
            for reaction in self._reactions
        ]
        consuming = {
            (amount, factor)
            for reaction, pairs in zip(self._reactions, curved, strict=True)
            for amount, factor in pairs
            if reaction.changes.get(amount.name, 0) < 0
        }
        rates = []
        for reaction, pairs in zip(self._reactions, curved, strict=True):
            rate = reaction.factors
            for amount in sorted({amount for amount, _ in pairs}, key=str):
                leads_back = all(pair in consuming for pair in pairs if pair[0] == amount)
                rate = near_zero.continued_below_zero(rate, amount, leads_back)
            rates.append(rate)
        return rates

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
                if others and factor in self._totals:
                    derivatives.append(others)
                    columns = [self._state[symbol] for symbol in factor.args]
                    entries.append({r * count + c: n for r, n in change.items() for c in columns})
                    continue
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
