"""Tables of measurements, and tables of conditions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from problems.errors import InputError, located
from problems.readers.files import say_once
from problems.readers.tables.cells import (
    BEYOND_LIMIT,
    CLOCK,
    filled,
    numbers,
    require_durations,
    seconds,
)
from problems.readers.tables.columns import sort_columns
from problems.readers.tables.grid import Column, read_grid
from problems.readers.tables.groups import require_one_experiment
from problems.readers.tables.headers import SPREADS, ConditionHeaders, Headers
from problems.readers.tables.remarks import pass_over
from problems.readers.tables.replicates import with_spreads
from problems.readers.tables.units import Units
from problems.schema.definition import Definition
from problems.schema.learn import Columns, check_times, sigma_column


class _Reading(NamedTuple):
    line: int
    name: str
    value: float
    sigma: float


def read_measurements(
    path: Path, definition: Definition, units: Units, time_column: str = "", sheet: str = ""
) -> Columns:
    """`units` is shared by all the files of a problem."""
    headers = Headers(definition, time_column)
    grid = read_grid(path, headers, sheet)
    columns, is_long, remarks = sort_columns(grid, headers)
    source = f"{path.name}, sheet {sheet}" if sheet else path.name
    times = read_times([column for column in columns if column.heading.name == "t"], units, source)
    pairs, means = with_spreads(
        [column for column in columns if column.heading.name != "t"], headers
    )
    readings = [reading for pair in pairs for reading in _readings(*pair, units, source)]
    if not readings:
        raise InputError("it holds no readings; add them below the header.")
    for line in (reading.line for reading in readings if math.isnan(times[reading.line])):
        raise InputError(f"line {line} has readings but no time; add it.")
    require_one_experiment(grid, remarks, columns, times)
    pass_over(grid, remarks, columns, definition, source)
    with located("time column"):
        check_times(
            [times[reading.line] for reading in readings], definition.t_start, definition.t_end
        )
    _say_what_is_left_out(source, [values for values, _ in pairs], means)
    return _in_rows(readings, times, list(headers.valid), is_long)


def read_conditions(path: Path, definition: Definition) -> dict[int, dict[str, float]]:
    """By line."""
    headers, units = ConditionHeaders(definition), Units(definition)
    grid = read_grid(path, headers)
    columns, _, remarks = sort_columns(grid, headers)
    rows = defaultdict[int, dict[str, float]](dict)
    for column in columns:
        name = column.heading.name
        require_one([other for other in columns if other.heading.name == name])
        for line, value in converted(column, units, path.name).items():
            if math.isnan(value):
                raise InputError(f"line {line} has no value for {name}; add it.")
            rows[line][name] = value
    if not rows:
        raise InputError("it holds no conditions; add them below the header.")
    pass_over(grid, remarks, columns, definition, path.name)
    return dict(rows)


def require_one(columns: Sequence[Column]) -> None:
    if len(columns) > 1:
        first, second = (column.heading for column in columns[:2])
        raise InputError(
            f"two columns, '{first.text}' and '{second.text}', stand for {first.name}; remove one."
        )


def converted(
    column: Column, units: Units, source: str, is_reading: bool = False
) -> dict[int, float]:
    heading, by_unit = column.heading, defaultdict[str, dict[int, str]](dict)
    for line, cell in column.cells.items():
        unit = column.unit_at(line)
        # A spreadsheet shows per cents with their sign.
        by_unit[unit][line] = cell.removesuffix("%").strip() if unit == "%" else cell
    place, found = f"'{heading.text}' in {source}", dict[int, float]()
    for unit, cells in by_unit.items():
        values = numbers(cells, heading.text, may_be_censored=is_reading)
        values = units.converted(values, heading.name, unit, place, heading.role in SPREADS)
        found.update(zip(cells, values, strict=True))
    return dict(sorted(found.items()))


def read_times(columns: Sequence[Column], units: Units, source: str) -> dict[int, float]:
    require_one(columns)
    heading, cells, stated = columns[0]
    if not any(map(CLOCK.fullmatch, cells.values())):
        if ":" in heading.unit:
            raise InputError(f"'{heading.text}' heads plain numbers; give their unit in its place.")
        steady = {line: math.inf for line, cell in cells.items() if cell.lower() == "inf"}
        finite = {line: cell for line, cell in cells.items() if line not in steady}
        return converted(Column(heading, finite, stated), units, source) | steady
    if not units.definition.time_unit:
        raise InputError(
            f"'{heading.text}' holds clock times. State what the rates are per, above the first "
            'table, as in time_unit = "min".'
        )
    values = seconds(cells, heading.text, columns[0].unit_at(min(filled(cells))))
    if "elapsed" not in heading.text.lower():
        (per_second,) = units.converted([1.0], "t", "s", "a clock time")
        require_durations(cells, values, units.definition.t_start / per_second)
    return dict(zip(cells, units.converted(values, "t", "s", "a clock time"), strict=True))


def _readings(
    values: Column, spreads: Column | None, units: Units, source: str
) -> Iterator[_Reading]:
    read = converted(values, units, source, is_reading=True)
    sigmas = converted(spreads, units, source, is_reading=True) if spreads else {}
    name, learn = values.heading.name, units.definition.learn
    may_lack = all(map(math.isnan, sigmas.values())) or (learn and name in learn.sigma)
    for line, value in read.items():
        if math.isnan(value):
            continue
        sigma = sigmas.get(line, math.nan)
        if spreads and (sigma <= 0 or (math.isnan(sigma) and not may_lack)):
            raise InputError(
                f"line {line}, column {spreads.heading.text}: a standard deviation must be "
                "positive. Write one, or leave the cell empty and state a sigma under [learn]."
            )
        yield _Reading(line, name, value, sigma)


def _in_rows(
    readings: Sequence[_Reading], times: dict[int, float], names: Sequence[str], is_long: bool
) -> Columns:
    """A row for each replicate, so that every form of a table gives the same columns."""
    rows = defaultdict[tuple[float, int], dict[str, float]](dict)
    counts = Counter[tuple[float, str]]()
    for line, name, value, sigma in sorted(readings, key=lambda reading: reading.line):
        moment = times[line] if is_long else line
        row = rows[moment, counts[moment, name]]
        counts[moment, name] += 1
        row |= {"t": times[line], name: value}
        if not math.isnan(sigma):
            row[sigma_column(name)] = sigma
    filled = set().union(*rows.values())
    order = [
        heading for name in names for heading in (name, sigma_column(name)) if heading in filled
    ]
    table: dict[str, Any] = {
        name: [row.get(name, math.nan) for row in rows.values()] for name in order
    }
    return table


def _say_what_is_left_out(source: str, values: Sequence[Column], means: Sequence[Column]) -> None:
    censored = Counter(
        heading.name
        for heading, cells, _ in values
        for cell in cells.values()
        if BEYOND_LIMIT.fullmatch(cell)
    )
    if total := censored.total():
        counts = ", ".join(f"{count} of {name}" for name, count in censored.items())
        subject = "1 reading is" if total == 1 else f"{total} readings are"
        say_once(
            f"{source}: {subject} beyond a detection limit, and left out as missing ({counts})."
        )
    for heading, *_ in means:
        say_once(f"{source}: '{heading.text}' is left out, as its replicates are fitted.")
