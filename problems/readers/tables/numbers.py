"""Numbers in a text table, as people type it and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from problems.errors import InputError
from problems.readers.files import read_text
from problems.readers.tables.headers import Headers

MAX_CELLS = 300_000
#: Titles and notes may stand above the header, in this many lines.
MOST_LINES_ABOVE = 50
SEPARATORS = ("\t", ";", ",", "|", " ")
EMPTY = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "nd", "n.d."}

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[ed][-+]?[0-9]+)?")
#: Not a spreadsheet's error, such as #DIV/0! or #N/A.
_COMMENT = re.compile(r"#(?!(?:[A-Z/0]+[!?]|N/?[AV]|#{2,})$)")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_AS_TYPED = str.maketrans("\N{NO-BREAK SPACE}\N{MINUS SIGN}\N{EN DASH}", " --")

#: A line's number and its cells.
Row = tuple[int, list[str]]


def read_numbers(path: Path, headers: Headers) -> tuple[dict[str, list[float]], list[int]]:
    """The columns by name, with NaN for an empty cell, and each row's line."""
    # A byte that is not UTF-8 can only spoil a title or a unit, or a name, which is then refused.
    text = read_text(path, errors="replace").translate(_AS_TYPED)
    separator, header, rows = _find_table(text, headers)
    if len(header) * len(rows) > MAX_CELLS:
        raise InputError(f"it has over {MAX_CELLS:,} cells; thin it, or split it.")
    for line, cells in rows:
        if any(cells[len(header) :]) or (separator == " " and len(cells) < len(header)):
            raise InputError(
                f"line {line} has {len(cells)} cells under {len(header)} headings. Separate "
                "cells by semicolons or tabs if they have decimal commas or may be empty."
            )
        cells += [""] * (len(header) - len(cells))
    if rows and not any(
        _NUMBER.match(cell) for cell in rows[0][1]
    ):  # units, on a line of their own
        units = [unit.strip("()[]- ") for unit in rows.pop(0)[1]]
        header = [f"{a} ({b})" if a and b else a for a, b in zip(header, units, strict=False)]

    columns = [[cells[index].lower() for _, cells in rows] for index in range(len(header))]
    has_numbers = [any(map(_NUMBER.fullmatch, column)) for column in columns]
    used = headers.resolve(header, has_numbers)
    _require_clear_decimals([cell for index in used for cell in columns[index]], separator)
    lines = [line for line, _ in rows]
    table = {name: _numbers(columns[index], lines, header[index]) for index, name in used.items()}
    return table, lines


def _find_table(text: str, headers: Headers) -> tuple[str, list[str], list[Row]]:
    """The header is the line, split by the separator, in which most cells name something."""
    if "\0" in text:
        raise InputError("it is not UTF-8 text; save it as 'CSV UTF-8'.")
    top = "\n".join(text.split("\n", MOST_LINES_ABOVE + 1)[:-1] or [text])
    candidates = [
        (headers.recognised(cells), separator != " ", line, separator, cells)
        for separator in SEPARATORS
        for line, cells in _rows(top, separator)
        if len(cells) > 1 or (headers.allows_one_column and separator == ";")
    ]
    count, _, line, separator, header = max(candidates, default=(0, False, 0, "", []))
    if not count:
        raise InputError(
            f"no line is a header. Head columns with names among: {', '.join(headers.valid):.200}."
        )
    below = [row for row in _rows(text, separator) if row[0] > line]
    return separator, header, [row for row in below if not _COMMENT.match(row[1][0])]


def _rows(text: str, separator: str) -> Iterator[Row]:
    if separator == " ":
        text = "\n".join(line.strip() for line in text.split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}; look for an open quote.") from None


def _require_clear_decimals(cells: Sequence[str], separator: str) -> None:
    """1,230 could be a thousand times 1.230."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    commas, points = ([cell for cell in numbers if mark in cell] for mark in ",.")
    points = [cell for cell in points if "e" not in cell]  # in 2.5e7 the point groups nothing
    could_group = commas and separator != ";" and all(map(_GROUPED.fullmatch, commas))
    if commas and (points or could_group):
        seen = (
            f"'{commas[0]}' stands beside '{points[0]}'" if points else f"'{commas[0]}' is unclear"
        )
        raise InputError(f"{seen}; use one decimal mark, and no thousands separator.")


def _numbers(cells: Sequence[str], lines: Sequence[int], heading: str) -> list[float]:
    values = []
    for line, cell in zip(lines, cells, strict=True):
        plain = cell.replace(",", ".").replace("d", "e")
        if cell in EMPTY:
            values.append(math.nan)
        elif _NUMBER.fullmatch(cell) and abs(float(plain)) < 1e300:
            values.append(float(plain))
        else:
            raise InputError(
                f"line {line}, column {heading:.60}: '{cell:.60}' is not a number. Write one "
                "with no unit or thousands separator, or leave the cell empty."
            )
    return values
