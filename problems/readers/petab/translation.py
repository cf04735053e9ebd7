"""Turns a PEtab problem into the keys of a definition.

The tables' parameters and the observables go into the SBML model, which is then read as any other.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import sympy

from problems.errors import InputError, located, require_known
from problems.readers.files import say_once
from problems.readers.petab import parameters
from problems.readers.petab.files import PetabFiles, library, lint, open_petab
from problems.readers.petab.formulas import as_sbml
from problems.readers.petab.observables import (
    ConditionPair,
    Observable,
    data_by_experiment,
    measured_observables,
    noise_kinds,
    parse_formulas,
    read_readings,
)
from problems.readers.sbml.translation import document_table, our_name
from problems.schema.learn import Columns, Settings


def petab_table(path: Path) -> dict[str, Any]:
    files = open_petab(path)
    formulas = parse_formulas(files)
    lint(files)
    readings = list(read_readings(files))
    if not readings:
        raise InputError("it holds no measurements; add them.")
    observables = measured_observables(formulas, readings)
    unknown = parameters.unknowns(files.parameters)
    printed = [name for name, observable in observables.items() if _stands_alone(observable, files)]
    values = parameters.values(files.parameters, unknown)
    table, sigma = _model_table(files, values, observables, any(r.experiment[0] for r in readings))
    data = data_by_experiment(readings, observables)
    experiments = [_experiment(files, pair, columns) for pair, columns in data.items()]
    _make_settable(table, files, experiments)
    learn = {"experiments": experiments, "sigma": sigma, "holdout": 0}
    learn |= noise_kinds(files, observables)
    needed = _needed(table, learn)
    if unused := [name for name in unknown if name not in needed]:
        say_once(f"{path.name}: nothing depends on {', '.join(unused)}, so that is not fitted.")
    if table.get("events"):
        learn["at_events"] = "after"  # as SBML has it
    if files.parameters.filter(like="initializationPrior").notna().any(axis=None):
        say_once(f"{path.name}: initialization priors are not used; starts lie within the bounds.")
    return table | {
        "t_end": max((r.time for r in readings if 0 < r.time < math.inf), default=1.0),
        "tracks": ["learn"],
        "columns": [*table["columns"], *map(our_name, printed)],
        "learn": learn | {"unknown": {n: entry for n, entry in unknown.items() if n in needed}},
    }


def experiment_name(pair: ConditionPair) -> str:
    before, condition = pair
    return f"{condition} after {before}" if before else condition


def _stands_alone(observable: Observable, files: PetabFiles) -> bool:
    """Whether it has a value outside the experiments, which may set some of its names."""
    names = {symbol.name for symbol in observable.formula.free_symbols}
    others = names - {"time", *observable.shared, *files.parameters.index}
    return all(map(files.document.getModel().getElementBySId, others))


def _model_table(
    files: PetabFiles,
    values: Mapping[str, float],
    observables: Mapping[str, Observable],
    is_equilibrated: bool,
) -> tuple[dict[str, Any], dict[str, float | str]]:
    """And each observable's sigma."""
    model = files.document.getModel()
    for name, value in values.items():
        _parameter(model, name).setValue(value)
        model.removeInitialAssignment(name)
    _fill_open_values(files)
    _fill_open_stoichiometries(model)
    if is_equilibrated:
        _follow_amounts(files)
    noises = {name: f"noiseFormula_{name}" for name in observables}
    for name, (formula, sigma, shared) in observables.items():
        with located(f"observable {name}"):
            _assign(model, name, formula, shared)
            if sigma is not None:
                _assign(model, noises[name], sigma, shared)
    with located("model"):
        table = document_table(files.document)
    sigmas = {our_name(name): table["parameters"].pop(noises[name], None) for name in observables}
    number_or_text = library().to_float_if_float
    return table, {name: number_or_text(text) for name, text in sigmas.items() if text}


def _parameter(model: Any, name: str) -> Any:
    if (parameter := model.getParameter(name)) is None:
        if model.getElementBySId(name) is not None:
            raise InputError(f"{name} is an id of the model, but no parameter; rename one.")
        parameter = model.createParameter()
        parameter.setId(name)
        parameter.setValue(1.0)  # for one that each condition or reading sets
    return parameter


def _assign(model: Any, name: str, formula: sympy.Expr, shared: Mapping[str, float | str]) -> None:
    for symbol in sorted(used.name for used in formula.free_symbols):
        if symbol != "time" and symbol not in shared and model.getElementBySId(symbol) is None:
            _parameter(model, symbol)
    _parameter(model, name).setConstant(False)
    rule = model.createAssignmentRule()
    rule.setVariable(name)
    rule.setMath(as_sbml(formula, shared, model))


def _fill_open_values(files: PetabFiles) -> None:
    """What the conditions set needs no value in the model, as long as all of them set it."""
    model = files.document.getModel()
    for name, column in _settings(files).items():
        if column.notna().all():
            if species := model.getSpecies(name):
                if not (species.isSetInitialAmount() or species.isSetInitialConcentration()):
                    species.setInitialConcentration(0.0)
            elif not model.getCompartment(name) and not _parameter(model, name).isSetValue():
                _parameter(model, name).setValue(1.0)
        elif model.getElementBySId(name) is None:
            raise InputError(f"condition table: {name} has no value in the model; fill its column.")
        if (rule := model.getRuleByVariable(name)) and rule.isAssignment():
            raise InputError(f"condition table: {name} has an assignment rule; remove its column.")


def _fill_open_stoichiometries(model: Any) -> None:
    """Level 3 has no default, but published problems count on 1."""
    for reaction in model.getListOfReactions():
        for reference in (*reaction.getListOfReactants(), *reaction.getListOfProducts()):
            if math.isnan(reference.getStoichiometry()):
                reference.setStoichiometry(1.0)


def _follow_amounts(files: PetabFiles) -> None:
    """A species that is an amount keeps it, if its compartment has another size after
    pre-equilibration. In a compartment of no dimensions, the amount is the state."""
    model = files.document.getModel()
    for species in model.getListOfSpecies():
        name, size = species.getId(), species.getCompartment()
        can_differ = size in files.conditions or _has_formula(model, size)
        if not (species.getHasOnlySubstanceUnits() and can_differ):
            continue
        if species.isSetInitialConcentration() and not _has_formula(model, name):
            start = model.createInitialAssignment()
            start.setSymbol(name)
            amount = species.getInitialConcentration() * sympy.Symbol(size)
            start.setMath(as_sbml(amount, {}, model))
        point = model.createCompartment()
        point.setId(f"compartmentOfAmount_{name}")
        point.setSpatialDimensions(0)
        species.setCompartment(point.getId())
        species.setHasOnlySubstanceUnits(False)


def _has_formula(model: Any, name: str) -> bool:
    return bool(model.getInitialAssignment(name) or model.getAssignmentRule(name))


def _settings(files: PetabFiles) -> Any:
    return files.conditions.drop(columns="conditionName", errors="ignore")


def _experiment(files: PetabFiles, pair: ConditionPair, data: Columns) -> dict[str, Any]:
    before, condition = pair
    return {
        "name": experiment_name(pair),
        "conditions": _condition(files, condition),
        "preequilibration": _condition(files, before) if before else None,
        "data": data,
    }


def _condition(files: PetabFiles, identifier: str) -> Settings:
    model, settings = files.document.getModel(), {}
    for name, cell in _settings(files).loc[identifier].dropna().sort_index().items():
        value = library().to_float_if_float(cell)
        if isinstance(value, str):
            if model.getElementBySId(value) is None:
                with located(f"condition {identifier}: {name}"):
                    require_known("parameter", [value], files.parameters.index)
            value = value if value == our_name(value) else f"[{our_name(value)}]"
        elif math.isnan(value):
            continue
        species = model.getSpecies(name)
        if species and species.getHasOnlySubstanceUnits():  # its state is a concentration here
            value = f"{_in_formula(value)} / [{our_name(species.getCompartment())}]"
        settings[our_name(name)] = value
    return settings


def _in_formula(value: float | str) -> str:
    return f"[{value.strip('[]')}]" if isinstance(value, str) else repr(value)


def _make_settable(
    table: dict[str, Any], files: PetabFiles, experiments: Iterable[Mapping[str, Any]]
) -> None:
    """A parameter with an initial assignment is a formula, which no experiment could set."""
    names = {*map(our_name, _settings(files))}
    names |= {cell for e in experiments for column in e["data"].values() for cell in column}
    for start in files.document.getModel().getListOfInitialAssignments():
        name = our_name(start.getSymbol())
        if name in names and isinstance(table["parameters"].get(name), str):
            table["at_start"][name], table["parameters"][name] = table["parameters"][name], 0.0


def _needed(table: Mapping[str, Any], learn: Mapping[str, Any]) -> set[str]:
    """The names that the rates, the initial values, the readings or their noise follow from."""
    root = ""
    needs = defaultdict[str, set[str]](set)
    formulas = [*table["parameters"].items(), *table["at_start"].items()]
    formulas += [(root, str(entry)) for entry in (*table["reactions"], *table["events"])]
    formulas += [(root, text) for text in learn["sigma"].values()]
    needs[root] = {*table["species"]}
    for experiment in learn["experiments"]:
        for key in ("conditions", "preequilibration"):
            formulas += (experiment[key] or {}).items()
        for column, cells in experiment["data"].items():
            needs[root] |= {column, *(cell for cell in cells if isinstance(cell, str))}
    for name, text in formulas:
        needs[name] |= {str(text), *re.findall(r"\[([^\[\]]+)\]", str(text))}
    found, waiting = {root}, [root]
    while waiting:
        waiting += (more := needs[waiting.pop()] - found)
        found |= more
    return found
