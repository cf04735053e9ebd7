"""Gives each column of a table its meaning. No column of numbers is passed over unsaid."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from problems.errors import InputError
from problems.readers.tables.cells import (
    CLOCK,
    DITTO,
    NUMBER,
    Cells,
    carried_down,
    filled,
    require_clear_decimals,
)
from problems.readers.tables.grid import Column, Grid
from problems.readers.tables.headers import SPREADS, Headers, Heading, miscased_twins
from problems.readers.tables.remarks import Remark, may_hold_numbers, names_samples
from problems.readers.tables.stated_units import holds_units, with_stated_units, with_units

_PLUS_MINUS = re.compile(r" ?(?:±|\+/-) ?")
_SPECIES = re.compile(r"(species|analyte|compound|substance|metabolite)s?", re.IGNORECASE)
#: Beside a column of species, these head their values, though one species has the same name.
_VALUE_SYMBOL = re.compile(r"\[?[cy]\]?(?![^\W_])", re.IGNORECASE)


class Sorted(NamedTuple):
    columns: list[Column]
    #: Whether it has a reading to a row, with its species in a cell.
    is_long: bool
    #: The columns that are put to no use.
    remarks: list[Remark]


def sort_columns(grid: Grid, headers: Headers) -> Sorted:
    require_time(grid, headers)
    others = {
        index: Remark(text, carried_down(cells, DITTO))
        for index, (text, cells) in enumerate(grid.columns)
    }
    headings = {index: headers.resolve(text) for index, (text, _) in others.items()}
    labels = _labels(others, headings, headers)
    columns = {}
    for index, other in others.items():
        text, cells = other
        heading = (labels and _as_value(text, headers)) or headings[index]
        if heading and (heading.name or any(map(NUMBER.match, cells.values()))):
            is_reading = headers.has_roles and heading.name != "t" and heading.role not in SPREADS
            if is_reading:  # a merged one was still read only once
                cells = {n: cell.replace(DITTO, "") for n, cell in grid.columns[index][1].items()}
            columns[index] = Column(heading, cells)
        elif any(map(_holds_a_number, cells.values())) and not may_hold_numbers(other, not index):
            raise headers.unknown(text)
    for twin in miscased_twins([column.heading for column in columns.values()]):
        raise headers.unknown(twin.text)
    others = {i: one for i, one in others.items() if i not in columns and one is not labels}
    of_units = {i: one for i, one in others.items() if holds_units(one, columns.get(i - 1))}
    found = with_stated_units(columns, of_units, grid, headers)
    if headers.has_roles:
        found = [part for column in found for part in _split_at_plus_minus(column)]
    require_clear_decimals([column.cells for column in found], grid.decimal_mark)
    named = _by_label(found, labels.cells, headers) if labels else _with_names(found, headers)
    remarks = [one for i, one in others.items() if i not in of_units and filled(one.cells)]
    return Sorted(list(named), bool(labels), remarks)


def _as_value(text: str, headers: Headers) -> Heading | None:
    """In long format, of a heading such as "C (mM)" or "C_sd"."""
    if not (symbol := _VALUE_SYMBOL.match(text)) or text == headers.time_column:
        return None
    rest = text[symbol.end() :]
    heading = headers.resolve(f"value{rest}") or headers.resolve(rest.lstrip("_ "))
    return heading._replace(text=text) if heading and not heading.name else None


def _holds_a_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(_PLUS_MINUS.split(cell)[0].removesuffix("%").strip()))


def require_time(grid: Grid, headers: Headers) -> None:
    if "t" not in headers.valid or "t" in headers.recognised([text for text, _ in grid.columns]):
        return
    if headers.time_column:
        raise InputError(f"no column is headed '{headers.time_column}'; check time_column.")
    unknown = [
        text
        for text, cells in grid.columns
        if text and not headers.recognised([text])
        if any(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell) for cell in cells.values())
    ]
    raise InputError(
        "it has no time column. Head one t or time, or name it beside the file's name, as in "
        f'time_column = "{[*unknown, "Age"][0]:.60}".'
    )


def _split_at_plus_minus(column: Column) -> Iterator[Column]:
    """A cell such as "0.74 ± 0.01" is a value and its standard deviation."""
    heading, cells, units = column
    pairs = {line: _PLUS_MINUS.split(cell, maxsplit=1) for line, cell in cells.items()}
    if heading.name == "t" or not any(pair[0] and pair[1:] for pair in pairs.values()):
        yield column
        return
    is_spread = heading.role in SPREADS  # headed "A ± SD"
    values = {line: pair[0] for line, pair in pairs.items()}
    yield Column(heading._replace(role="") if is_spread else heading, values, units)
    spreads = {line: "".join(pair[1:]) for line, pair in pairs.items()}
    yield Column(heading if is_spread else heading._replace(role="sd"), spreads, units)


def _labels(
    columns: dict[int, Remark], headings: dict[int, Heading | None], headers: Headers
) -> Remark | None:
    """In long format, the column that says what each row measures."""

    def merit(column: Remark) -> float:
        """The share of its words that are names, and more if its heading says that they are."""
        meanings = map(headers.recognised, ([word] for word in {*filled(column.cells).values()}))
        return fmean([any(set(names) - {"t"}) for names in meanings] or [0]) + is_headed(column)

    def is_headed(column: Remark) -> bool:
        return bool(_SPECIES.fullmatch(column.text))

    named = {index: one for index, one in headings.items() if one and one.name}
    candidates = [column for index, column in columns.items() if index not in named]
    readings = [one for one in named.values() if one.name != "t"]
    if not headers.has_roles or len({one.name for one in readings}) > 1:
        return None
    if not readings:
        return max(filter(merit, candidates), key=merit, default=None)
    for column in (column for column in candidates if not names_samples(column)):
        words = {*filled(column.cells).values()} - {readings[0].name}
        is_symbol = all(_VALUE_SYMBOL.match(one.text) for one in readings)
        if words and is_symbol and (is_headed(column) or words <= headers.valid.keys()):
            return column
        if words and words <= headers.valid.keys():
            raise InputError(
                f"'{readings[0].text}' heads readings of {readings[0].name}, but {column.title} "
                f"names {min(words)}. Head the readings value, or those names sample."
            )
    return None


def _by_label(columns: Sequence[Column], labels: Cells, headers: Headers) -> Iterator[Column]:
    """Long format, as a column for each label that has only the lines of that."""
    values = [column for column in columns if column.heading.name != "t"]
    yield from (column for column in columns if column.heading.name == "t")
    groups = defaultdict[str, list[int]](list)
    for line in sorted({line for column in values for line in filled(column.cells)}):
        groups[labels[line]].append(line)
    meanings = {label: headers.resolve(label) for label in groups}
    twins = miscased_twins(list(filter(None, meanings.values())))
    for label, lines in groups.items():
        named = meanings[label]
        is_species = named and named.name not in ("t", "") and named not in twins
        if not named or not is_species or named.role or named.replicate is not None:
            raise headers.unknown_label(label, lines[0])
        for column in values:
            text = f"{column.heading.text} of {label}"
            heading = column.heading._replace(text=text, name=named.name)
            part = Column(heading, {line: column.cells[line] for line in lines}, column.units)
            yield with_units(part, dict.fromkeys(lines, named.unit))


def _with_names(columns: Sequence[Column], headers: Headers) -> Iterator[Column]:
    """A column that is headed only "sd" or "mean" is of the species to its left."""
    names = {column.heading.name for column in columns} - {"t", ""}
    spreads = [column.heading for column in columns if column.heading.role in SPREADS]
    if len(names) > 1 and spreads == [columns[-1].heading] and not spreads[0].name:
        raise InputError(
            f"'{spreads[0].text}' may be of one species or of all. Head it as in {min(names)}_sd, "
            "and repeat it for each species that it is of."
        )
    name = "t"
    for heading, cells, units in columns:
        if not heading.name and (name == "t" or heading.role == "value"):
            raise headers.unknown(heading.text)
        name = heading.name or name
        yield Column(heading._replace(name=name), cells, units)
