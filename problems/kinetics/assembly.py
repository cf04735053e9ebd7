"""Builds a model from a problem's definition."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import sympy

from problems.errors import InputError, located
from problems.formulas.equations import parse_equation
from problems.formulas.functions import Exp
from problems.kinetics.events import Events, read_events
from problems.kinetics.mechanism import Mechanism, Reaction
from problems.kinetics.parameters import Parameters
from problems.kinetics.reactor import Reactor
from problems.kinetics.system import Model, System
from problems.schema.definition import Definition, ReactionEntry
from problems.schema.values import Expression

#: A species of such a name is the temperature if it stands in an exponential, as in Arrhenius' law.
TEMPERATURE_NAMES = ("t", "temp", "temperature")


def assemble(definition: Definition) -> Model:
    return _model(definition, Parameters(definition), left_out=(), kept=None)


def assemble_withheld(
    definition: Definition, parameters: Parameters, kept: Collection[str] = ()
) -> Model:
    """Without the missing reactions, and without unused parameters unless they are `kept`."""
    assert definition.learn is not None
    with located("missing_reactions"):
        left_out = _positions(definition, definition.learn.missing_reactions)
    return _model(definition, parameters, left_out, kept)


def _model(
    definition: Definition,
    parameters: Parameters,
    left_out: Collection[int],
    kept: Collection[str] | None,
) -> Model:
    events = read_events(definition, parameters)
    if kept is not None:
        kept = {*kept, *(name for event in events for name in event.inputs)}
    system: System
    if definition.cantera:
        system, temperature = _reactor(definition, parameters), definition.temperature
    else:
        system, temperature = _mechanism(definition, parameters, left_out, kept)
    if events:
        system.events = Events(events, system.species, system.parameter_names, definition.fixed)
    return Model(
        system=system,
        initial=np.array(list(parameters.initial.values()), float),
        t_start=definition.t_start,
        t_end=definition.t_end,
        max_step=definition.max_step,
        fixed=tuple(definition.fixed),
        temperature=temperature or None,
        signed=tuple(definition.signed),
        start_rules=parameters.start_rules,
    )


def _reactor(definition: Definition, parameters: Parameters) -> Reactor:
    assert definition.cantera is not None
    if definition.reactions or definition.fixed or parameters.formulas:
        raise InputError("[cantera] takes no reactions, fixed species or formulas; remove them.")
    if not min(parameters.constants["pressure"], parameters.initial["T"]) > 0:
        raise InputError("the temperature and the pressure must be positive.")
    with located("cantera"):
        reactor = Reactor(definition.cantera, parameters.constants)
    if reactor.species != tuple(definition.species):
        raise InputError("[cantera] brings its own species; remove [species].")
    return reactor


def _mechanism(
    definition: Definition,
    parameters: Parameters,
    left_out: Collection[int],
    kept: Collection[str] | None,
) -> tuple[Mechanism, str | None]:
    """And the species that is a temperature."""
    entries = {}
    for position, entry in enumerate(definition.reactions, 1):
        with located(f"reaction {position} ({entry.equation:.80})"):
            heat = None if entry.heat is None else parameters.written_out(entry.heat)
            entries[position] = _reactions(entry, definition.species, parameters), heat
    temperature = definition.temperature
    if temperature is None:
        temperature = _evident_temperature(definition, entries.values())

    reactions, fixed = [], set(definition.fixed)
    for position, (ways, heat) in entries.items():
        if heat is not None:
            if not temperature:
                raise InputError(
                    f"reaction {position}: heat needs a temperature. Add T to [species], and "
                    'temperature = "T" above the first table.'
                )
            signs = zip(ways, (1.0, -1.0), strict=False)  # the way back takes the heat up again
            ways = ways + [_heating(r, heat, {temperature: sign}) for r, sign in signs]
        if position not in left_out:
            reactions += [replace(r, changes=_without(r.changes, fixed)) for r in ways]

    constants = parameters.constants
    if kept is not None:
        used = {s.name for r in reactions for factor in r.factors for s in factor.free_symbols}
        used |= parameters.start_rules.inputs | parameters.start_rules.formulas.keys()
        constants = {
            name: value for name, value in constants.items() if name in used or name in kept
        }
    return Mechanism(list(definition.species), constants, reactions, definition.signed), temperature


def _reactions(
    entry: ReactionEntry, species: Collection[str], parameters: Parameters
) -> list[Reaction]:
    """One for each direction that has a rate of its own."""
    equation = parse_equation(entry.equation, species)
    if entry.kr is not None and not (equation.is_reversible and entry.k is not None):
        raise InputError("kr belongs with k and the arrow <=>; change those, or remove kr.")
    if entry.rate is not None:
        factors = sympy.Mul.make_args(parameters.written_out(entry.rate))
        return [Reaction.with_rate(equation, *factors)]
    if equation.is_reversible and entry.kr is None:
        raise InputError("a reversible reaction needs kr, the constant of the way back; add it.")

    def constant(key: str, text: Expression) -> sympy.Expr:
        law = parameters.written_out(text)
        value = parameters.constants.get(law.name) if law.is_Symbol else law
        if value is not None and sympy.sympify(value).is_Number and value < 0:
            raise InputError(f"{key} is {float(value):g}, but a rate constant cannot be negative.")
        return law

    ways = (("k", entry.k, equation), ("kr", entry.kr, equation.reversed()))
    return [
        Reaction.mass_action(way, constant(key, text))
        for key, text, way in ways
        if text is not None
    ]


def _heating(reaction: Reaction, heat: sympy.Expr, change: Mapping[str, float]) -> Reaction:
    return replace(reaction, factors=[*reaction.factors, heat], changes=change)


def _without(changes: Mapping[str, float], fixed: Collection[str]) -> dict[str, float]:
    return {name: change for name, change in changes.items() if name not in fixed}


def _evident_temperature(
    definition: Definition, entries: Collection[tuple[list[Reaction], sympy.Expr | None]]
) -> str | None:
    factors = [factor for ways, _ in entries for reaction in ways for factor in reaction.factors]
    is_heated = any(heat is not None for _, heat in entries)
    for name in definition.species:
        if name.lower() in TEMPERATURE_NAMES and (
            is_heated or any(e.has(sympy.Symbol(name)) for f in factors for e in f.atoms(Exp))
        ):
            return name
    return None


def _positions(definition: Definition, listed: bool | list[int | str]) -> set[int]:
    """Counted from 1, as in messages. An equation may be written in any of the usual ways."""
    if isinstance(listed, bool):
        return set()
    count, found = len(definition.reactions), set()
    equations = [parse_equation(r.equation, definition.species) for r in definition.reactions]
    for entry in listed:
        if isinstance(entry, int):
            matches = [entry] if 1 <= entry <= count else []
        else:
            wanted = parse_equation(entry, definition.species)
            matches = [i for i, equation in enumerate(equations, 1) if equation == wanted]
        if len(matches) != 1:
            raise InputError(
                f"'{entry}' matches {len(matches)} reactions; give an equation from the list of "
                f"reactions, or its position from 1 to {count}."
            )
        found.update(matches)
    return found
