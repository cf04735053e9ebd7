"""Resolves parameters that are defined by other parameters."""

import graphlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
import sympy

from problems.errors import InputError, located, require_known
from problems.formulas.codegen import generate
from problems.formulas.expressions import parse_expression
from problems.formulas.functions import TIME, Total, number
from problems.formulas.tabulated import Tabulated
from problems.kinetics.start_rules import StartRules
from problems.schema.definition import Definition
from problems.schema.learn import Settings
from problems.schema.series import Series

#: Parameters defined by other parameters can double an expression at every level.
MAX_EXPANDED_SIZE = 20_000
MAX_EXPANDED_DEPTH = 100
#: A parameter that sums so many species is worked out once for all the rates that hold it.
FEWEST_IN_A_TOTAL = 20


class Parameters:
    """Split into constants, and formulas written in time, species and those constants."""

    def __init__(self, definition: Definition) -> None:
        texts = definition.parameters | definition.guessed
        self.species = list(definition.species)
        self.symbols = {name: sympy.Symbol(name) for name in [*self.species, *texts]}
        self.constants: dict[str, float] = {}
        self.formulas: dict[sympy.Symbol, sympy.Expr] = {}
        self.initial = dict(definition.species)
        parsed = {}
        for name, text in texts.items():
            with located(f"parameters: {name}"):
                if isinstance(text, Series):
                    value = _tabulated(text, definition.t_start, definition.t_end)
                else:
                    value = parse_expression(text, self.symbols)
            if value.is_number:
                self.constants[name] = float(value)
            else:
                parsed[self.symbols[name]] = value
        with located("parameters"):
            for symbol in in_order_of_need(parsed):
                with located(symbol):
                    self.formulas[symbol] = self._totalled(self._expand(parsed[symbol]))
        self._t_start = definition.t_start
        with located("at_start"):
            self.start_rules = self._start_rules(definition.at_start, {})
        values = {name: np.float64(v) for name, v in (self.initial | self.constants).items()}
        for name, value in self.start_rules.derive(values).items():
            is_amount = name in self.initial and name not in definition.signed
            if not np.isfinite(value) or (is_amount and value < 0):
                raise InputError(f"{name} would start at {value:g}; check what it follows from.")
            (self.initial if name in self.initial else self.constants)[name] = float(value)

    def written_out(self, text: float | str) -> sympy.Expr:
        return self._expand(parse_expression(text, self.symbols))

    def along(
        self,
        names: Iterable[str],
        times: np.ndarray,
        states: np.ndarray,
        given: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Species or parameters along a trajectory, a column each. `given` replaces constants."""
        inputs: dict[str, Any] = dict(zip(self.species, states.T, strict=True)) | dict(given or {})
        inputs = {name: np.float64(value) for name, value in self.constants.items()} | inputs
        formulas = [self._expand(self.symbols[name]) for name in names]
        for table in set[Tabulated]().union(*(formula.atoms(Tabulated) for formula in formulas)):
            table.require_to_cover(times.min(), times.max())
        function = generate(formulas, [TIME, *map(sympy.Symbol, inputs)], "numpy")
        with np.errstate(all="ignore"):
            columns = [np.broadcast_to(c, times.shape) for c in function(times, *inputs.values())]
        return np.array(columns, float).reshape(-1, len(times)).T

    def rules_under(self, settings: Settings) -> StartRules:
        """The start rules of an experiment: its texts are rules too, and its numbers need none."""
        texts = {name: text for name, text in settings.items() if isinstance(text, str)}
        kept = {n: rule for n, rule in self.start_rules.formulas.items() if n not in settings}
        return self._start_rules(texts, kept)

    def in_numbers(self, settings: Settings) -> dict[str, float]:
        numbers = {name: value for name, value in settings.items() if not isinstance(value, str)}
        if len(numbers) == len(settings):
            return numbers
        values = {n: np.float64(v) for n, v in (self.initial | self.constants | numbers).items()}
        values |= self.rules_under(settings).derive(values)
        return {name: float(values[name]) for name in settings}

    def _start_rules(self, texts: Settings, others: Mapping[str, sympy.Expr]) -> StartRules:
        require_known("species or constant", texts, self.initial | self.constants)
        formulas = {self.symbols[name]: formula for name, formula in others.items()}
        for name, text in texts.items():
            with located(name):
                formula = self.written_out(text).xreplace({TIME: number(self._t_start)})
            formulas[self.symbols[name]] = formula
        return StartRules({symbol.name: formulas[symbol] for symbol in in_order_of_need(formulas)})

    def _totalled(self, formula: sympy.Expr) -> sympy.Expr:
        terms = formula.args if formula.is_Add else ()
        parts = [x for term in terms for x in (term.args if isinstance(term, Total) else [term])]
        are_species = all(x.is_Symbol and x.name in self.initial for x in parts)
        if are_species and FEWEST_IN_A_TOTAL <= len(parts) == len(set(parts)):
            return Total(*parts)
        return formula

    def _expand(self, expression: sympy.Expr) -> sympy.Expr:
        @cache
        def measure(node: sympy.Basic) -> tuple[int, int]:
            sizes, depths = zip((0, 0), *map(measure, node.args), strict=True)
            return 1 + sum(sizes), 1 + max(depths)

        expanded = expression.xreplace(self.formulas)
        size, depth = measure(expanded)
        if size > MAX_EXPANDED_SIZE or depth > MAX_EXPANDED_DEPTH:
            raise InputError(
                f"written out, the expression has over {MAX_EXPANDED_SIZE:,} terms or "
                f"{MAX_EXPANDED_DEPTH} levels; simplify it."
            )
        if expanded.has(sympy.zoo, sympy.nan, sympy.I):
            raise InputError("written out, the expression is not a finite real number.")
        return expanded


def _tabulated(series: Series, start: float, end: float) -> Tabulated:
    times, values = np.array(series.times), np.array(series.values)
    if series.hold:  # so that 24 hourly means cover a day
        times = np.append(times, times[-1] + np.diff(times).max())
        values = np.append(values, values[-1])
    table = Tabulated.of(TIME, times, values, series.hold)
    table.require_to_cover(start, end)
    return table


def in_order_of_need(formulas: Mapping[sympy.Symbol, sympy.Expr]) -> list[sympy.Symbol]:
    needs = {
        symbol: sorted((s for s in formula.free_symbols if s in formulas), key=str)
        for symbol, formula in formulas.items()
    }
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        circle = " -> ".join(map(str, error.args[1]))
        raise InputError(f"circular definition {circle:.300}; give one a number.") from None
