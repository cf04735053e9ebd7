"""Tables of an input over time. One file may hold a column for each of many inputs."""

import math
import re
from pathlib import Path

from problems.errors import InputError, unknown_name
from problems.readers.files import say_once
from problems.readers.tables.cells import NUMBER
from problems.readers.tables.columns import require_time, sort_columns
from problems.readers.tables.grid import read_grid
from problems.readers.tables.headers import Headers
from problems.readers.tables.measurements import converted, read_times, require_one
from problems.readers.tables.remarks import pass_over
from problems.readers.tables.units import Units
from problems.schema.definition import Definition
from problems.schema.series import Series


class _SeriesHeaders(Headers):
    """The time, and one input under the heading `column`."""

    has_roles = False

    def __init__(self, definition: Definition, name: str, column: str, time_column: str) -> None:
        self.name, self.column = name, " ".join(column.split())
        super().__init__(definition, time_column)

    def names(self) -> list[str]:
        return ["t", self.name]

    def _named(self, text: str) -> list[str]:
        found = super()._named(text)
        if self.column and found != ["t"]:
            return [self.name] * (text == self.column)
        return found


def read_series(path: Path, name: str, series: Series, definition: Definition) -> Series:
    def headers_with(column: str) -> _SeriesHeaders:
        return _SeriesHeaders(definition, name, _without_unit(column), series.time_column)

    headers, units = headers_with(series.column), Units(definition)
    grid = read_grid(path, headers, series.sheet)
    require_time(grid, headers)
    numeric = [text for text, cells in grid.columns if any(map(NUMBER.match, cells.values()))]
    others = [text for text in numeric if not headers.recognised([text])]
    if name not in headers.recognised([text for text, _ in grid.columns]):
        if series.column or len(others) != 1 or not others[0]:
            error = unknown_name("column", series.column or name, others)
            raise InputError(f'{error} Name it, as in column = "{[*others, name][0]:.60}".')
        say_once(f"{path.name}: '{others[0]}' is read as {name}.")
        headers = headers_with(others.pop())
    grid = grid._replace(columns=[column for column in grid.columns if column[0] not in others])
    columns, _, remarks = sort_columns(grid, headers)
    inputs = [column for column in columns if column.heading.name == name]
    require_one(inputs)
    values = converted(inputs[0], units, path.name)
    times = read_times([c for c in columns if c.heading.name == "t"], units, path.name)
    pass_over(grid, remarks, columns, definition, path.name)
    return _in_order({n: v for n, v in values.items() if not math.isnan(v)}, times, series.hold)


def _without_unit(heading: str) -> str:
    return re.sub(r"(?<=\S)(?: ?\[.*\]| \(.*\)| / .*)$", "", heading)


def _in_order(values: dict[int, float], times: dict[int, float], hold: bool) -> Series:
    """Both are by line."""
    rows = dict[float, float]()
    for line, value in values.items():
        if not math.isfinite(times[line]):
            raise InputError(f"line {line} has a value but no time; add it.")
        if rows.setdefault(times[line], value) != value:
            raise InputError(
                f"line {line} gives t = {times[line]:g} a second value. Keep one; for jumps, set "
                "hold = true."
            )
    if len(ordered := sorted(rows)) < 2:
        raise InputError("it needs values at two times or more; add them below the header.")
    return Series(times=ordered, values=[rows[t] for t in ordered], hold=hold)
