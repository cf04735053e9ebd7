"""Builds a mechanism from a problem's definition."""

import graphlib
from collections.abc import Mapping
from functools import cache

import sympy

from problems.definition import Definition
from problems.errors import InputError, located
from problems.expressions import parse_expression
from problems.mechanism import Mechanism, Reaction
from problems.reactions import parse_equation

#: Parameters defined by other parameters can double an expression at every level.
MAX_EXPANDED_SIZE = 20_000
MAX_EXPANDED_DEPTH = 100


def assemble(definition: Definition, *, drop_unused: bool = False) -> Mechanism:
    """With `drop_unused`, parameters that no rate depends on leave no trace."""
    symbols = {name: sympy.Symbol(name) for name in [*definition.species, *definition.parameters]}
    constants, formulas = _resolve_parameters(definition, symbols)
    reactions = []
    for position, entry in enumerate(definition.reactions, 1):
        with located(f"reaction {position} ({entry.equation:.80})"):
            equation = parse_equation(entry.equation, definition.species)
            text = entry.rate if entry.k is None else entry.k
            assert text is not None
            law = _expand(parse_expression(text, symbols), formulas)
            if entry.k is None:
                reactions.append(Reaction.with_rate(equation, law))
                continue
            k = constants.get(law.name) if law.is_Symbol else law if law.is_Number else None
            if k is not None and k < 0:
                raise InputError(f"k is {float(k):g}, but a rate constant cannot be negative.")
            reactions.append(Reaction.mass_action(equation, law))
    if drop_unused:
        used = {s.name for r in reactions for factor in r.factors for s in factor.free_symbols}
        constants = {name: value for name, value in constants.items() if name in used}
    return Mechanism(list(definition.species), constants, reactions)


def parameter_formulas(definition: Definition) -> dict[str, sympy.Expr]:
    """Every parameter as an expression of time and species alone."""
    symbols = {name: sympy.Symbol(name) for name in [*definition.species, *definition.parameters]}
    constants, formulas = _resolve_parameters(definition, symbols)
    values = {symbols[name]: parse_expression(value, {}) for name, value in constants.items()}
    return {s.name: formula.xreplace(values) for s, formula in (values | formulas).items()}


def _resolve_parameters(
    definition: Definition, symbols: Mapping[str, sympy.Symbol]
) -> tuple[dict[str, float], dict[sympy.Symbol, sympy.Expr]]:
    """Split into numbers, and formulas written in time, species and those numbers."""
    constants, parsed = {}, {}
    for name, text in definition.parameters.items():
        with located(f"parameters: {name}"):
            value = parse_expression(text, symbols)
        if value.is_number:
            constants[name] = float(value)
        else:
            parsed[symbols[name]] = value
    needs = {symbol: value.free_symbols & parsed.keys() for symbol, value in parsed.items()}
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        circle = " -> ".join(map(str, error.args[1]))
        raise InputError(f"parameters: circular definition {circle}; give one a number.") from None
    formulas: dict[sympy.Symbol, sympy.Expr] = {}
    for symbol in order:
        with located(f"parameters: {symbol}"):
            formulas[symbol] = _expand(parsed[symbol], formulas)
    return constants, formulas


def _expand(expression: sympy.Expr, formulas: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    @cache
    def size_and_depth(node: sympy.Basic) -> tuple[int, int]:
        parts = [size_and_depth(part) for part in node.args]
        return 1 + sum(size for size, _ in parts), 1 + max((depth for _, depth in parts), default=0)

    expanded = expression.xreplace(formulas)
    size, depth = size_and_depth(expanded)
    if size > MAX_EXPANDED_SIZE or depth > MAX_EXPANDED_DEPTH:
        raise InputError(
            f"written out, the expression has over {MAX_EXPANDED_SIZE:,} terms or "
            f"{MAX_EXPANDED_DEPTH} levels; simplify it."
        )
    if expanded.has(sympy.zoo, sympy.nan, sympy.I):
        raise InputError("written out, the expression is not a finite real number.")
    return expanded
