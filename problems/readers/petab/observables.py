"""PEtab's observables and their noise, and the readings of each experiment."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import sympy

from problems.errors import InputError, located
from problems.readers.petab.files import PLACE, PetabFiles, library, petab_errors
from problems.readers.petab.formulas import parse_formula
from problems.readers.sbml.translation import our_name
from problems.schema.learn import Columns, sigma_column

#: The ids of an experiment's pre-equilibration condition, or "", and of its own.
ConditionPair = tuple[str, str]


class Reading(NamedTuple):
    experiment: ConditionPair
    observable: str
    time: float
    value: float
    #: A number or a parameter's id for each placeholder in the observable's formulas.
    overrides: dict[str, float | str]


class Observable(NamedTuple):
    formula: sympy.Expr
    #: None where each reading states its own, as a number.
    sigma: sympy.Expr | None
    #: The placeholders that stand for the same in all of its readings.
    shared: dict[str, float | str]


def parse_formulas(files: PetabFiles) -> dict[str, tuple[sympy.Expr, sympy.Expr]]:
    """Each observable's own formula, and its noise's."""
    formulas = {}
    for name, row in files.observables.iterrows():
        with located(f"observable {name}: observableFormula"):
            formula = parse_formula(row.observableFormula)
        with located(f"observable {name}: noiseFormula"):
            formulas[name] = formula, parse_formula(row.noiseFormula)
    return formulas


def read_readings(files: PetabFiles) -> Iterator[Reading]:
    split = library().split_parameter_replacement_list
    for row in files.measurements.to_dict("records"):
        name, before = row["observableId"], row.get("preequilibrationConditionId")
        with located(row[PLACE]), petab_errors():
            if row["time"] < 0 or not math.isfinite(row["measurement"]):
                raise InputError("a measurement is finite, and its time is 0 or later.")
            overrides = {
                f"{kind}Parameter{position}_{name}": given
                if isinstance(given, str)
                else float(given)
                for kind in ("observable", "noise")
                for position, given in enumerate(split(row.get(f"{kind}Parameters")), 1)
            }
        experiment = before if isinstance(before, str) else "", row["simulationConditionId"]
        yield Reading(experiment, name, float(row["time"]), float(row["measurement"]), overrides)


def measured_observables(
    formulas: Mapping[str, tuple[sympy.Expr, sympy.Expr]], readings: list[Reading]
) -> dict[str, Observable]:
    seen = defaultdict[str, dict[str, set[float | str]]](lambda: defaultdict(set))
    for reading in readings:
        values_of = seen[reading.observable]
        for placeholder, value in reading.overrides.items():
            values_of[placeholder].add(value)
    observables = {}
    for name in (name for name in formulas if name in seen):
        formula, sigma = formulas[name]
        shared = {key: min(values) for key, values in seen[name].items() if len(values) == 1}
        stated = seen[name].get(f"noiseParameter1_{name}", ()) if _is_placeholder(sigma) else ()
        is_stated = len(stated) > 1 and not any(isinstance(value, str) for value in stated)
        observables[name] = Observable(formula, None if is_stated else sigma, shared)
    return observables


def noise_kinds(files: PetabFiles, names: Collection[str]) -> dict[str, dict[str, str]]:
    """The keys of [learn] for noise that is not normal on a linear scale."""

    def stated(column: str, default: str) -> dict[str, str]:
        cells = {our_name(n): files.observables.loc[n].dropna().get(column, default) for n in names}
        return {name: cell for name, cell in cells.items() if cell != default}

    return {
        "noise_scale": stated("observableTransformation", "lin"),
        "noise_distribution": stated("noiseDistribution", "normal"),
    }


def data_by_experiment(
    readings: list[Reading], observables: Mapping[str, Observable]
) -> dict[ConditionPair, Columns]:
    """Readings at one time share a row, and their repeats the next."""
    rows = defaultdict[ConditionPair, dict[tuple[float, int], dict[str, Any]]](dict)
    counts = Counter[tuple[ConditionPair, str, float]]()
    for experiment, name, time, value, overrides in readings:
        row = rows[experiment].setdefault((time, counts[experiment, name, time]), {"t": time})
        counts[experiment, name, time] += 1
        row[our_name(name)] = value
        for placeholder in overrides:
            given = overrides[placeholder]
            if observables[name].sigma is None and placeholder.startswith("noise"):
                row[sigma_column(our_name(name))] = given
            elif placeholder not in observables[name].shared:
                row[placeholder] = our_name(given) if isinstance(given, str) else given
    return {
        experiment: {
            column: [row.get(column, math.nan) for row in by_time.values()]
            for column in dict.fromkeys(column for row in by_time.values() for column in row)
        }
        for experiment, by_time in rows.items()
    }


def _is_placeholder(formula: sympy.Expr) -> bool:
    return formula.is_Symbol and bool(re.match("noiseParameter1_", formula.name))
