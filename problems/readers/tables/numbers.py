"""Numbers in a text table, as people type it and spreadsheets save it."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from problems.errors import InputError
from problems.readers.files import read_spreadsheet_text
from problems.readers.tables.headers import Headers, Heading
from problems.readers.tables.layout import NUMBER, Layout, find_layout

MAX_CELLS = 300_000
EMPTY = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "nd", "n.d."}

#: The decimal mark that goes with a separator. Tabs and bars go with either.
_USUAL_MARK = {",": ".", " ": ".", ";": ","}
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_HUNDREDS = re.compile(r"[-+]?[0-9]{3}")
#: "<0.1" or "5 min", but not the unit "1/s".
_LIKE_A_NUMBER = re.compile(r"\W*(?!1/)[0-9]")
_FULL_WIDTH = {ord(plain) + 0xFEE0: ord(plain) for plain in "0123456789.()[]"}
_AS_TYPED = str.maketrans("\N{NO-BREAK SPACE}\N{MINUS SIGN}\N{EN DASH}", " --") | _FULL_WIDTH

#: Cells by line.
Column = Mapping[int, str]


class Numbers(NamedTuple):
    #: By name, with NaN for an empty cell.
    columns: dict[str, list[float]]
    lines: list[int]
    headings: list[Heading]


def read_numbers(path: Path, headers: Headers) -> Numbers:
    layout = find_layout(read_spreadsheet_text(path).translate(_AS_TYPED), headers)
    header, rows = _with_units(layout.header, _rectangle(layout))
    used: dict[Heading, Column] = {}
    for index, text in enumerate(header):
        column = {line: cells[index] for line, cells in rows.items()}
        if heading := headers.resolve(text, beside=used):
            used[heading] = column
        elif any(map(NUMBER.fullmatch, column.values())):
            counts_rows = index == 0 and not text and all(map(str.isdigit, column.values()))
            if not counts_rows:
                raise headers.unknown(text)
    usual_mark = _USUAL_MARK.get(layout.separator) if len(header) > 1 else "."
    _require_clear_decimals(used.values(), usual_mark)
    columns = {heading.name: _numbers(column, heading.text) for heading, column in used.items()}
    return Numbers(columns, list(rows), list(used))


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


def _with_units(
    header: list[str], rows: dict[int, list[str]]
) -> tuple[list[str], dict[int, list[str]]]:
    """Units on a line of their own move into the headings."""
    first = min(rows, default=0)
    if not rows or any(map(_LIKE_A_NUMBER.match, rows[first])):
        return header, rows
    units = ["" if cell.lower() in EMPTY else cell.strip("()[]") for cell in rows[first]]
    header = [
        f"{text} ({unit})" if text and unit and not text.endswith(f"({unit})") else text
        for text, unit in zip(header, units, strict=True)
    ]
    return header, {line: cells for line, cells in rows.items() if line != first}


def _require_clear_decimals(columns: Collection[Column], usual_mark: str | None) -> None:
    """1.230 may be 1230, unless another number, or the separator, shows what the mark means."""
    cells = [
        (n, cell) for column in columns for n, cell in column.items() if NUMBER.fullmatch(cell)
    ]
    marked = {mark: [(n, cell) for n, cell in cells if mark in cell] for mark in ",."}
    points = [(n, cell) for n, cell in marked["."] if "e" not in cell.lower()]
    if marked[","] and points:
        (line, comma), (other, point) = marked[","][0], points[0]
        raise InputError(
            f"line {line}: '{comma}' stands beside '{point}' in line {other}; use one decimal "
            "mark, and no thousands separator."
        )
    follows_hundreds = any(
        any(map(_HUNDREDS.fullmatch, own.values())) and any(map(_GROUPED.fullmatch, own.values()))
        for own in columns
    )
    for mark, found in marked.items():
        could_group = found and all(_GROUPED.fullmatch(cell) for _, cell in found)
        if could_group and (mark != usual_mark or follows_hundreds):
            line, cell = found[0]
            raise InputError(
                f"line {line}: '{cell}' is unclear. Remove every thousands separator, as in "
                f"{cell.replace(mark, '')}, or write {cell}0 if it is a decimal."
            )


def _numbers(column: Column, heading: str) -> list[float]:
    values = []
    for line, cell in column.items():
        plain = cell.lower().replace(",", ".").replace("d", "e")
        if cell.lower() in EMPTY:
            values.append(math.nan)
        elif NUMBER.fullmatch(cell) and abs(float(plain)) < 1e300:
            values.append(float(plain))
        else:
            raise InputError(
                f"line {line}, column {heading:.60}: '{cell:.60}' is not a number. {_fix(cell)}"
            )
    return values


def _fix(cell: str) -> str:
    if re.search("[0-9]:[0-9]", cell):
        return "In place of a clock time, write the time since the start."
    if cell[0] in "<>":
        return "A detection limit is no reading; leave the cell empty."
    return (
        "Write one with no unit or thousands separator, leave the cell empty, or start the line "
        "with #."
    )
