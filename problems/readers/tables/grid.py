"""Reads a text file or a workbook as columns of text under their headings."""

import re
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from problems.errors import InputError, located
from problems.readers.files import read_spreadsheet_text
from problems.readers.tables.cells import DITTO, EMPTY, Cells
from problems.readers.tables.headers import Headers, Heading
from problems.readers.tables.layout import Layout, Row, find_header, find_layout
from problems.readers.tables.units import is_time_unit, is_unit
from problems.readers.tables.workbook import SEPARATOR, WORKBOOK_SUFFIXES, read_sheets

MAX_CELLS = 300_000
MOST_LINES_IN_HEADER = 3

#: The decimal mark that goes with a separator. Tabs and bars go with either.
_USUAL_MARK = {",": ".", " ": ".", ";": ","}
#: "<0.1" or "5 min", but not the unit "1/s".
_LIKE_A_NUMBER = re.compile(r"(?!#)\W*(?!1/)[0-9]")
_FULL_WIDTH = {ord(plain) + 0xFEE0: ord(plain) for plain in "0123456789.()[]:<"}
AS_TYPED = str.maketrans("\N{NO-BREAK SPACE}\N{MINUS SIGN}\N{EN DASH}", " --") | _FULL_WIDTH


class Grid(NamedTuple):
    columns: list[tuple[str, Cells]]
    decimal_mark: str | None
    separator: str
    titles: list[Row]
    comments: list[Row]
    #: The lines under the header that went into the headings.
    subheadings: list[list[str]]


class Column(NamedTuple):
    heading: Heading
    cells: Cells
    #: Of the cells that have theirs from elsewhere than the heading.
    units: Cells = MappingProxyType({})

    def unit_at(self, line: int) -> str:
        return self.units.get(line) or self.heading.unit


def read_grid(path: Path, headers: Headers, sheet: str = "") -> Grid:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        layout = _sheet_layout(read_sheets(path, sheet), headers)
    elif sheet:
        raise InputError("it is no .xlsx workbook, so it has no sheets; remove sheet.")
    else:
        layout = find_layout(read_spreadsheet_text(path).translate(AS_TYPED), headers)
    return grid_of(layout)


def grid_of(layout: Layout) -> Grid:
    header, rows, subheadings = layout.header, _rectangle(layout), []
    first = min(rows, default=0)
    of_units = [row for row in layout.comments if row.line < first and _are_units(row, header)]
    rows = {row.line: row.cells for row in of_units} | rows
    for line in list(rows)[: MOST_LINES_IN_HEADER - 1]:
        if any(map(_LIKE_A_NUMBER.match, rows[line])) or "inf" in map(str.lower, rows[line]):
            break
        subheadings.append(rows.pop(line))
        header = _joined(header, subheadings[-1])
    columns: list[tuple[str, Cells]] = [
        (text, {line: cells[index] for line, cells in rows.items()})
        for index, text in enumerate(header)
    ]
    mark = _USUAL_MARK.get(layout.separator) if len(header) > 1 else "."
    comments = [row for row in layout.comments if row not in of_units]
    return Grid(columns, mark, layout.separator, layout.titles, comments, subheadings)


def _sheet_layout(sheets: dict[str, str], headers: Headers) -> Layout:
    """Of the one sheet that has a table; notes may fill the others."""
    sheets = {title: text.translate(AS_TYPED) for title, text in sheets.items()}
    tables = []
    for title, text in sheets.items():
        with suppress(InputError):
            _, header = find_header(text, headers, [SEPARATOR])
            if "t" in headers.recognised(header.cells) or "t" not in headers.valid:
                tables.append(title)
    if len(tables) > 1:
        raise InputError(
            f"the sheets {', '.join(tables):.200} each hold a table. Keep one, or under [learn] "
            f'choose one with sheet = "{tables[0]}".'
        )
    title = tables[0] if tables else max(sheets, key=lambda name: len(sheets[name]), default="")
    with located(f"sheet {title}"):
        return find_layout(sheets.get(title, ""), headers, [SEPARATOR])


def _rectangle(layout: Layout) -> dict[int, list[str]]:
    """The rows by line, each with a cell for every heading."""
    width = len(layout.header)
    if width * len(layout.rows) > MAX_CELLS:
        raise InputError(f"it has over {MAX_CELLS:,} cells; thin it, or split it.")
    for line, cells, *_ in layout.rows:
        if any(cells[width:]) or (layout.separator == " " and len(cells) < width):
            raise InputError(
                f"line {line} has {len(cells)} cells under {width} headings. Separate "
                "cells by semicolons or tabs if they have decimal commas or may be empty."
            )
    return {row.line: (row.cells + [""] * width)[:width] for row in layout.rows}


def _are_units(comment: Row, header: list[str]) -> bool:
    stated = (unit for cell in comment.cells if (unit := cell.strip("()[]")).lower() not in EMPTY)
    return len(comment.cells) == len(header) and all(is_unit(u) or is_time_unit(u) for u in stated)


def _joined(header: list[str], cells: list[str]) -> list[str]:
    """Units, or words such as "mean" and "sd", on a line of their own move into the headings."""
    joined, above = [], ""
    for text, cell in zip(header, cells, strict=True):
        below = re.sub(r"^[(\[](.*)[)\]]$", r"\1", cell)
        below = "" if below.lower() in {*EMPTY, DITTO} else below
        above = text or (above if below else "")  # a merged cell spans the columns to its right
        name, bracket, rest = above.partition(" (")
        is_new = above and below and f"({below})" not in above
        joined.append(f"{name} ({below}){bracket}{rest}" if is_new else above)
    return joined
