"""MusicBox's tables of conditions, whose columns are headed as in CONC.O3.mol m-3."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from problems.errors import InputError, located, unknown_name
from problems.readers.files import say_once
from problems.readers.musicbox.format import Block, Tables
from problems.readers.musicbox.reactions import as_name
from problems.readers.tables.cells import filled, numbers, require_clear_decimals
from problems.readers.tables.grid import read_grid
from problems.readers.tables.headers import Headers
from problems.readers.tables.units import are_same
from problems.schema.definition import Definition

TIME = "time"
#: It follows from the temperature and the pressure, whatever a table says.
_AIR = re.compile(r"ENV\.air[ _](?:number )?density\b.*")

#: The units that each heading may end in; None for any.
Headings = Mapping[str, tuple[str, ...] | None]
#: Each with its heading. NaN is a gap.
Columns = list[tuple[str, Sequence[float]]]


class _Headers(Headers):
    """They only find the line of the header."""

    def names(self) -> list[str]:
        return ["time.s", "ENV.temperature.K", "ENV.pressure.Pa", "CONC.NAME.mol m-3", "..."]

    def recognised(self, cells: Sequence[str]) -> list[str]:
        return [cell for cell in cells if re.match(r"(?i)time\b|(?-i:[A-Z]{3,5})\.\S", cell)]


def read_conditions(
    tables: Tables, folder: Path, headings: Headings, definition: Definition
) -> dict[str, dict[float, float]]:
    """By heading, without its unit, and by time. Of two values for one time, the later counts."""
    found = defaultdict[str, dict[float, float]](dict)
    sources: list[str | Block] = [*tables.filepaths, *tables.data]
    for position, source in enumerate(sources, 1 - len(tables.filepaths)):
        with located(place := source if isinstance(source, str) else f"data: entry {position}"):
            if isinstance(source, Block):
                columns = _of_block(source)
            else:
                columns = _of_file(folder / place, definition)
            for heading, t, value in _values(columns, {TIME: ("s",), **headings}, place):
                found[heading][t] = value
    return found


def _of_file(path: Path, definition: Definition) -> Columns:
    grid = read_grid(path, _Headers(definition))
    require_clear_decimals([cells for _, cells in grid.columns], grid.decimal_mark)
    return [(text, numbers(cells, text)) for text, cells in grid.columns if text or filled(cells)]


def _of_block(block: Block) -> Columns:
    if any(len(row) != len(block.headers) for row in block.rows):
        raise InputError("each row needs a value, or null, for each of the headers.")
    return [
        (text, [math.nan if (value := row[index]) is None else value for row in block.rows])
        for index, text in enumerate(block.headers)
    ]


def _values(columns: Columns, headings: Headings, place: str) -> Iterator[tuple[str, float, float]]:
    named: dict[str, Sequence[float]] = {}
    for text, values in columns:
        if _AIR.fullmatch(text):
            say_once(f"{place}: '{text}' is passed over; temperature and pressure give the air.")
        elif named.setdefault(name := _without_unit(text, headings), values) is not values:
            raise InputError(f"two columns stand for {name}; remove one.")
    if (times := named.pop(TIME, None)) is None:
        raise InputError("it needs a column time.s; add one.")
    for name, values in named.items():
        for t, value in zip(times, values, strict=True):
            if not math.isnan(value):
                if math.isnan(t):
                    raise InputError(f"a row has {name} but no time; add it.")
                yield name, t, value


def _without_unit(text: str, headings: Headings) -> str:
    name, unit = as_name(text), ""
    if name not in headings:
        name, _, unit = name.rpartition(".")
    if name not in headings:
        raise unknown_name("column", text, headings)
    units = headings[name]
    if unit and units and not any(are_same(unit, one) for one in units):
        raise InputError(
            f"'{text}' is in {unit}, but MusicBox takes it to be in {units[0]}. Convert the "
            "column, and correct its heading."
        )
    return name
