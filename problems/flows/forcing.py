"""Takes time out of the rates. What depends on it becomes parameters, which a cell brings along."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy

from problems.formulas.expressions import parse_expression
from problems.formulas.functions import TIME
from problems.formulas.tabulated import Tabulated
from problems.kinetics.parameters import Parameters
from problems.schema.definition import Definition

#: The name `t`, or else a name in brackets, which may hold that letter.
_TIME_OR_BRACKETS = re.compile(r"\[[^\]]*\]|\bt\b")


@dataclass(frozen=True)
class Forcing:
    """The parameters that follow the time."""

    names: tuple[str, ...] = ()
    formulas: Parameters | None = None

    @cached_property
    def end(self) -> float:
        """Of the table that ends first."""
        formulas = self.formulas.formulas.values() if self.formulas else ()
        ends = (table.times[-1] for formula in formulas for table in formula.atoms(Tabulated))
        return float(min(ends, default=np.inf))

    def at(self, times: np.ndarray, constants: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """`constants` replace the problem's. Each has one value, or one for each time."""
        if self.formulas is None or not len(times):
            return {}
        no_states = np.broadcast_to(0.0, (len(times), len(self.formulas.species)))
        columns = self.formulas.along(self.names, times, no_states, constants).T
        return dict(zip(self.names, columns, strict=True))


def held_still(definition: Definition) -> tuple[Definition, Forcing]:
    """With numbers in place of the parameters that take the time in, and what gives their values.

    These are few, as KPP's `SUN` is one for many rates. A mere clock, such as `t / 3600`, is passed
    over, as it never repeats. Where the time meets a species first, it is itself such a parameter.
    """
    clock = _unused("time", definition)
    definition = _with_named_rates(definition)
    texts = definition.parameters | {clock: "t"}
    parameters = Parameters(definition.model_copy(update={"parameters": texts}))
    species, clocks, held = set(map(sympy.Symbol, definition.species)), {TIME}, [clock]
    for symbol, formula in parameters.formulas.items():  # each after those that it needs
        if not formula.has(TIME) or symbol.name == clock:
            continue
        if not isinstance(text := texts[symbol.name], str):
            held.append(symbol.name)
        elif parse_expression(text, parameters.symbols).free_symbols & clocks:
            if formula.is_polynomial(TIME) or formula.free_symbols & species:
                texts[symbol.name] = _with_time_as(clock, text)
                clocks |= {symbol} if formula.is_polynomial(TIME) else set()
            else:
                held.append(symbol.name)
    forcing = Forcing(tuple(held), parameters)
    at_start = forcing.at(np.array([definition.t_start]), {})
    texts |= {name: float(values[0]) for name, values in at_start.items()}
    return definition.model_copy(update={"parameters": texts}), forcing


def _with_named_rates(definition: Definition) -> Definition:
    """A reaction's own expression in `t` becomes a parameter, such as `k_3` for the third."""
    parameters, reactions = dict(definition.parameters), []
    for position, entry in enumerate(definition.reactions, 1):
        names = {}
        for key, text in entry.model_dump(exclude={"equation"}).items():
            if isinstance(text, str) and "t" in _TIME_OR_BRACKETS.findall(text):
                names[key] = _unused(f"{key}_{position}", definition)
                parameters[names[key]] = text
        reactions.append(entry.model_copy(update=names))
    return definition.model_copy(update={"parameters": parameters, "reactions": reactions})


def _with_time_as(name: str, text: str) -> str:
    return _TIME_OR_BRACKETS.sub(lambda match: name if match[0] == "t" else match[0], text)


def _unused(name: str, definition: Definition) -> str:
    taken = definition.species.keys() | definition.parameters.keys()
    endings = (name + "_" * count for count in range(len(taken) + 1))
    return next(found for found in endings if found not in taken)
