"""Turns an SBML model into the keys of a definition.

The state is the species' concentrations, and whatever else has a rate rule or is set by an event.
A reaction's rate is a parameter under its id, and a species with an assignment rule is a parameter
that is printed.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from problems.errors import InputError, located
from problems.kinetics.parameters import Parameters
from problems.readers.sbml.document import open_sbml
from problems.readers.sbml.events import assignments, event_entries
from problems.readers.sbml.mathml import MathWriter, number_text, unsupported
from problems.schema.definition import Definition


def sbml_table(path: Path) -> dict[str, Any]:
    return document_table(open_sbml(path))


def document_table(document: Any) -> dict[str, Any]:
    try:
        return _Translation(document.getModel()).table()
    except RecursionError:
        raise InputError("its formulas nest too deeply; flatten them.") from None


def our_name(identifier: str) -> str:
    """`t` is time here."""
    return "t." if identifier == "t" else identifier


class _Translation:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.species = {species.getId(): species for species in model.getListOfSpecies()}
        rules = [rule for rule in model.getListOfRules() if rule.isSetMath()]
        self.assigned = {r.getVariable(): r.getMath() for r in rules if r.isAssignment()}
        self.rated = {r.getVariable(): r.getMath() for r in rules if r.isRate()}
        starts = [start for start in model.getListOfInitialAssignments() if start.isSetMath()]
        self.started = {start.getSymbol(): start.getMath() for start in starts}
        self.jumping = {i: None for event in model.getListOfEvents() for i in assignments(event)}
        self.ruled = {*self.assigned, *self.rated, *self.started, *self.jumping}

        #: The stated values of all that is not a species or a reaction; NaN where there is none.
        self.values = {p.getId(): _value(p) for p in model.getListOfParameters()}
        for compartment in model.getListOfCompartments():
            self.values[compartment.getId()] = (
                compartment.getSize() if compartment.isSetSize() else 1.0
            )
        references = [s for r in model.getListOfReactions() for s, _ in _participants(r)]
        self.coefficients = {s.getId(): _stoichiometry(s) for s in references if s.isSetId()}
        self.values |= {i: v for i, v in self.coefficients.items() if i in self.ruled}

        functions = {
            function.getId(): function for function in model.getListOfFunctionDefinitions()
        }
        self.math = MathWriter(functions, self._meaning)
        self.state: dict[str, float] = {}
        self.parameters: dict[str, float | str] = {}
        self.at_start: dict[str, str] = {}
        self.reactions: list[dict[str, str]] = []

    def table(self) -> dict[str, Any]:
        for identifier, species in self.species.items():
            with located(f"species {identifier}"):
                self._declare(identifier, self._stated_concentration(species))
        for identifier, value in self.values.items():
            with located(identifier):
                if self._has_value(identifier):
                    self._declare(identifier, value)
        for reaction in self.model.getListOfReactions():
            with located(f"reaction {reaction.getId()}"):
                self._add_reaction(reaction)
        self._settle_constants()
        negative = [name for name, value in self._initial_values().items() if value < 0]
        held = [i for i in self.species if self._is_held(i) and i not in self.assigned | self.rated]
        switched = [i for i in self.jumping if i not in self.species | self.rated]
        events = event_entries(
            self.model, self.math, lambda i, m: (our_name(i), self._formula(i, m)), self.parameters
        )
        return {
            "description": self.model.getName() or self.model.getId(),
            "species": self.state,
            "parameters": self.parameters,
            "at_start": self.at_start,
            "reactions": self.reactions,
            "events": events,
            "fixed": list(map(our_name, [*held, *switched])),
            "signed": list(dict.fromkeys([*map(our_name, [*self.rated, *switched]), *negative])),
            "columns": list(map(our_name, dict.fromkeys([*self.species, *self.rated, *switched]))),
        }

    def _declare(self, identifier: str, value: float | str) -> None:
        name, formula = our_name(identifier), partial(self._formula, identifier)
        if identifier in self.assigned:
            self.parameters[name] = formula(self.assigned[identifier])
            return
        if identifier in self.started:
            value = formula(self.started[identifier])
        if isinstance(value, str):
            self.at_start[name], value = value, 0.0
        elif not math.isfinite(value):
            raise InputError("it has no finite initial value; give it one.")
        if identifier in self.species or identifier in self.rated or identifier in self.jumping:
            self.state[name] = value
        else:
            self.parameters[name] = value
        if identifier in self.rated:
            self.reactions.append(
                {"equation": f"-> {name}", "rate": formula(self.rated[identifier])}
            )

    def _formula(self, identifier: str, node: Any) -> str:
        """For our value of this id, which of a species is its concentration."""
        size = self._size_in_math(identifier)
        return self.math.text(node, {}) + (f" / {size}" if size else "")

    def _add_reaction(self, reaction: Any) -> None:
        law, name = reaction.getKineticLaw(), our_name(reaction.getId())
        if law is None or not law.isSetMath():
            raise unsupported("a reaction with no kinetic law")
        scope = {}
        for local in map(law.getParameter, range(law.getNumParameters())):
            if not math.isfinite(value := _value(local)):
                raise InputError(f"its parameter {local.getId()} has no finite value; give it one.")
            self.parameters[qualified := f"{reaction.getId()}.{local.getId()}"] = value
            scope[local.getId()] = f"[{qualified}]"
        self.parameters[name] = self.math.text(law.getMath(), scope)

        # The rate is an amount per time, so each compartment gets an equation of its own.
        groups: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for reference, sign in _participants(reaction):
            if not self._is_held(identifier := reference.getSpecies()):
                coefficient, factor = self._coefficient(reference)
                species = self.species[identifier]
                if conversion := species.getConversionFactor() or self.model.getConversionFactor():
                    factor += f" * {self._meaning(conversion)}"
                if size := self._size(species):
                    factor += f" / {size}"
                groups[factor][our_name(identifier)] += sign * coefficient
        for factor, changes in groups.items():
            if any(changes.values()):
                self.reactions.append({"equation": _equation(changes), "rate": f"[{name}]{factor}"})

    def _coefficient(self, reference: Any) -> tuple[float, str]:
        """A number, and a factor for the rate."""
        if reference.isSetStoichiometryMath():
            return 1.0, f" * {self.math.text(reference.getStoichiometryMath().getMath(), {})}"
        if reference.getId() in self.ruled:
            return 1.0, f" * {self._meaning(reference.getId())}"
        if not math.isfinite(count := _stoichiometry(reference)):
            raise InputError(f"{reference.getSpecies()} has no stoichiometry; give it one.")
        return count, ""

    def _settle_constants(self) -> None:
        """Refuses compartments that vary, and makes a formula of each initial assignment that
        needs only constants, so that it follows an unknown or a varied parameter."""
        formulas = {n: text for n, text in self.parameters.items() if isinstance(text, str)}
        varying = {"t", *self.state}
        _spread(varying, formulas)
        for compartment in self.model.getListOfCompartments():
            if our_name(compartment.getId()) in varying:
                raise unsupported(f"a compartment of varying size ({compartment.getId()})")
        _spread(varying, formulas | self.at_start)
        for name in self.at_start.keys() - varying:
            self.parameters[name] = self.at_start.pop(name)

    def _initial_values(self) -> dict[str, float]:
        tables = {"species": self.state, "parameters": self.parameters, "at_start": self.at_start}
        draft = {"name": "draft", "t_end": 1, "reactions": [], "signed": list(self.state)}
        return Parameters(Definition.model_validate(draft | tables)).initial

    def _meaning(self, identifier: str) -> str:
        """What an id stands for in a formula."""
        if identifier in self.coefficients and identifier not in self.ruled:
            return number_text(self.coefficients[identifier])
        if identifier in self.values and not self._has_value(identifier):
            raise InputError(f"{identifier} has no finite value; give it one.")
        name, size = f"[{our_name(identifier)}]", self._size_in_math(identifier)
        return f"({name} * {size})" if size else name

    def _has_value(self, identifier: str) -> bool:
        return identifier in self.ruled or math.isfinite(self.values[identifier])

    def _is_held(self, identifier: str) -> bool:
        species = self.species[identifier]
        return species.getBoundaryCondition() or species.getConstant()

    def _size(self, species: Any) -> str | None:
        """None in a point with no size, where the amount stands for the concentration."""
        compartment = self.model.getCompartment(species.getCompartment())
        is_point = compartment.getSpatialDimensionsAsDouble() == 0
        has_size = (
            compartment.isSetSize() and compartment.getSize() > 0
        ) or compartment.getId() in self.ruled
        return None if is_point and not has_size else f"[{our_name(compartment.getId())}]"

    def _size_in_math(self, identifier: str) -> str | None:
        """For a species whose id means its amount."""
        species = self.species.get(identifier)
        return self._size(species) if species and species.getHasOnlySubstanceUnits() else None

    def _stated_concentration(self, species: Any) -> float | str:
        if species.isSetInitialConcentration():
            return species.getInitialConcentration()
        amount = species.getInitialAmount() if species.isSetInitialAmount() else math.nan
        size = self._size(species)
        return f"{amount!r} / {size}" if size and amount and math.isfinite(amount) else amount


def _value(parameter: Any) -> float:
    return parameter.getValue() if parameter.isSetValue() else math.nan


def _stoichiometry(reference: Any) -> float:
    """Of a formula that is one rational number, libSBML keeps the two parts in its place."""
    denominator = reference.getDenominator()
    return reference.getStoichiometry() / denominator if denominator else math.nan


def _participants(reaction: Any) -> list[tuple[Any, int]]:
    reactants = [(reference, -1) for reference in reaction.getListOfReactants()]
    return reactants + [(reference, 1) for reference in reaction.getListOfProducts()]


def _equation(changes: Mapping[str, float]) -> str:
    def side(sign: int) -> str:
        counts = {name: sign * change for name, change in changes.items() if sign * change > 0}
        texts = {
            name: np.format_float_positional(count, trim="-") for name, count in counts.items()
        }
        return " + ".join(name if text == "1" else f"{text} {name}" for name, text in texts.items())

    return f"{side(-1)} -> {side(1)}".strip()


def _spread(varying: set[str], formulas: Mapping[str, str]) -> None:
    """Adds each name whose formula needs one of `varying`."""
    needs = {
        name: set(re.findall(r"(?<=\[)[^\]]+|\bt\b(?!\.)", text)) for name, text in formulas.items()
    }
    while more := {name for name, needed in needs.items() if needed & varying} - varying:
        varying |= more
