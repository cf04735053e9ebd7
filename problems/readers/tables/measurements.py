"""Tables of measurements, and tables of conditions."""

import math
from collections.abc import Sequence
from pathlib import Path

from problems.errors import InputError, located
from problems.readers.tables.headers import ConditionHeaders, Headers
from problems.readers.tables.numbers import read_numbers
from problems.readers.tables.units import Units
from problems.schema.definition import Definition
from problems.schema.learn import Columns, check_times


def read_measurements(path: Path, definition: Definition, units: Units) -> Columns:
    """`units` is shared by all the files of a problem."""
    table, lines = _read(path, Headers(definition), units)
    if "t" not in table:
        raise InputError("it has no time column; head one t or time.")
    return _readings(table, lines, definition)


def read_conditions(path: Path, definition: Definition) -> dict[int, dict[str, float]]:
    """By line."""
    table, lines = _read(path, ConditionHeaders(definition), Units(definition))
    rows = {line: {name: table[name][row] for name in table} for row, line in enumerate(lines)}
    for line, conditions in rows.items():
        for name in (name for name, value in conditions.items() if math.isnan(value)):
            raise InputError(f"line {line} has no value for {name}; add it.")
    if not rows:
        raise InputError("it holds no conditions; add them below the header.")
    return rows


def _read(path: Path, headers: Headers, units: Units) -> tuple[Columns, list[int]]:
    table, lines, headings = read_numbers(path, headers)
    for text, name, unit in headings:
        if unit:
            units.require_agreement(name, unit, text, path.name)
    return table, lines


def _readings(table: Columns, lines: Sequence[int], definition: Definition) -> Columns:
    """In the species' order, without rows and columns that hold no reading."""
    species = [name for name in definition.species if not all(map(math.isnan, table.get(name, [])))]
    kept = [i for i in range(len(lines)) if any(not math.isnan(table[n][i]) for n in species)]
    if not kept:
        raise InputError("it holds no readings; add them below the header.")
    for index in kept:
        if math.isnan(table["t"][index]):
            raise InputError(f"line {lines[index]} has readings but no time; add it.")
    columns = {name: [table[name][index] for index in kept] for name in ["t", *species]}
    with located("time column"):
        check_times(columns["t"], definition.t_start, definition.t_end)
    return columns
