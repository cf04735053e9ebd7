"""Turns a KPP model into the table of a problem file."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from problems.errors import InputError, located, require_known
from problems.readers.kpp.chemistry import Chemistry
from problems.readers.kpp.inline import Assignment, Call, InlineCode
from problems.readers.kpp.rate_laws import SUN
from problems.readers.kpp.sections import Sections
from problems.readers.kpp.variables import Variables, key_of

KPP_SUFFIXES = (".def", ".kpp", ".eqn")
#: The key under which a problem file names the statements that the model can do without.
SKIP = "skip_calls"
_SPAN = {"t_start": "TSTART", "t_end": "TEND"}
_LABELS = ("name", "description", SKIP)
#: KPP's arrays of amounts and of rate coefficients.
_ARRAYS = ("C", "VAR", "FIX", "RCONST")


def kpp_table(path: Path, stated: Mapping[str, Any]) -> dict[str, Any]:
    """`stated` is the table of the problem file, whose values replace whatever would set them.

    The result has no t_end where neither gives one.
    """
    sections = Sections(path)
    chemistry, skips = Chemistry(sections.items), stated.get(SKIP, [])
    skipped = list(map(str, skips)) if isinstance(skips, list) else [str(skips)]
    code = InlineCode(sections, chemistry.reacting, list(map(str.upper, skipped)))
    amounts, parameters = (
        table if isinstance(table := stated.get(key), dict) else {}
        for key in ("species", "parameters")
    )
    chemistry.make_way_for(parameters)
    supplied = amounts | parameters
    span = {name: stated[key] for key, name in _SPAN.items() if key in stated}
    variables = Variables(code, chemistry.names, span | supplied)
    rates, calls = _follow(chemistry, code, variables)
    _require_skipped(calls, skipped)

    mentioned = _words(value for key, value in stated.items() if key not in _LABELS)
    table = _values(variables, rates, mentioned | supplied.keys())
    table["species"] = {name: table["species"][name] for name in chemistry.names.values()}
    table["fixed"] = [name for key, name in chemistry.names.items() if chemistry.is_fixed[key]]
    table["reactions"] = [
        chemistry.entry(equation, variables.all[rate].name)
        for equation, rate in zip(chemistry.equations, rates, strict=True)
    ]
    for key, name in _SPAN.items():
        if key not in stated and name in variables.current:
            table[key] = variables.number(variables.current[name])
    return table | {"time_unit": "s"}


def _follow(
    chemistry: Chemistry, code: InlineCode, variables: Variables
) -> tuple[list[int], list[Call]]:
    """In KPP's order. Gives each equation's rate coefficient, and the calls on the way."""
    variables.assign("CFACTOR", *chemistry.initial("CFACTOR", "1"))
    for key in chemistry.names:
        formula, place = chemistry.initial(key, "0")
        is_zero = re.fullmatch(r" ?[0.]+(?:[eEdD][-+]?\d+)?", formula)
        variables.assign(f"C(ind_{key})", "0" if is_zero else f"({formula}) * CFACTOR", place)
    calls = _assign(code.at_start, variables)

    variables.is_set_once = False
    variables.define("TIME", "t")
    variables.define("SUN", SUN)
    for step in code.at_all_times:  # until it is set, a name holds what the last evaluation left
        if isinstance(step, Assignment) and key_of(step.target) not in ("TIME", "SUN"):
            fault = f"{step.target} is used before this line sets it."
            variables.define(step.target, fault=fault, place=step.place)
    calls += _assign(code.at_all_times, variables)

    tags, rates = Counter(equation.tag.upper() for equation in chemistry.equations), []
    in_use = {
        *variables.current,
        *_words(equation.rate.upper() for equation in chemistry.equations),
    }
    for position, equation in enumerate(chemistry.equations, 1):
        is_tagged = re.fullmatch(r"\w+", equation.tag, re.ASCII) and tags[equation.tag.upper()] == 1
        name = f"k_{equation.tag if is_tagged else position}"
        name += "_" * (name.upper() in in_use)
        target = f"RCONST({position - (code.language == 'C')})"  # C counts from 0
        rates.append(variables.assign(target, equation.rate, equation.place, name))
    return rates, calls


def _assign(steps: Sequence[Assignment | Call], variables: Variables) -> list[Call]:
    calls = []
    for step in steps:
        if isinstance(step, Call):
            calls.append(step)
            continue
        key = key_of(step.target)
        is_amount = variables.is_amount(step.target)
        if not is_amount and key.partition("(")[0] in _ARRAYS:
            if not calls or calls[-1].place != step.place:
                calls.append(Call(f"{step.target} = ...", step.place))
        else:
            is_plain = variables.is_set_once or not is_amount
            formula = step.formula if is_plain else None
            variables.assign(step.target, formula, step.place)
    return calls


def _require_skipped(calls: Sequence[Call], names: Sequence[str]) -> None:
    """Only the user can know what such a statement sets, so each must be named."""
    known = {call.name.upper(): call.name for call in calls}
    with located(SKIP):
        require_known("call", [known.get(name.upper(), name) for name in names], known.values())
    for call in calls:
        if call.name.upper() not in map(str.upper, names):
            listed = ", ".join(f'"{name}"' for name in [*names, call.name])
            raise InputError(
                f"{call.place}: '{call.text:.60}' is code, which is never run. Remove it, or write "
                f"a problem file with {SKIP} = [{listed}] that gives all that it sets under "
                "[parameters] or [species]."
            )


def _words(texts: Iterable[object]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", str(text))}


def _values(variables: Variables, rates: list[int], mentioned: set[str]) -> dict[str, Any]:
    """Of the species, and of the variables that they, the rates or the problem file need."""
    latest = {index: variables.all[index] for index in variables.current.values()}
    species = {index for index, variable in latest.items() if variable.is_species}
    named = [index for index, variable in latest.items() if variable.name in mentioned]
    if (index := variables.current.get("TEMP")) and not any(
        variables.all[needed].fault for needed in variables.needed_by([index])
    ):
        named.append(index)  # so that it can be changed in every model
    table: dict[str, Any] = {"species": {}, "parameters": {}, "at_start": {}}
    for index in variables.needed_by([*species, *rates, *named]):
        variable, formula, inputs = (
            variables.all[index],
            variables.formula(index),
            variables.inputs(index),
        )
        follows_start = index in species or (variable.is_set_once and species & {*inputs})
        if follows_start and (inputs or variable.formula not in ("0", None)):
            table["at_start"][variable.name] = formula
        values = table["species" if index in species else "parameters"]
        is_number = not inputs and variable.formula not in (None, "t", SUN)
        value = variables.number(index) if is_number else formula
        values[variable.name] = 0.0 if follows_start else value
    return table
