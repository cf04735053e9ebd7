"""Finds the header and the rows of a text table. No row of numbers is ever passed over."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

from problems.errors import InputError
from problems.readers.tables.cells import CLOCK, NUMBER
from problems.readers.tables.headers import Headers

#: Titles and notes may stand above the header, in this many lines.
MOST_LINES_ABOVE = 50
SEPARATORS = (";", "\t", ",", "|", " ")

#: A spreadsheet's errors, such as #DIV/0!, #N/A or ###, are cells and start no comment.
_COMMENT = re.compile(r'\s*"?#(?![^\sa-z,;]{1,20}[!?]|N/?[AVD]\b|#{2,}[,;\t|].*[0-9])')


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool
    #: The lines of those cells whose quotes run past the end of a line.
    quoted_lines: list[str]


class Layout(NamedTuple):
    separator: str
    header: list[str]
    rows: list[Row]
    #: Above the header.
    titles: list[Row]
    #: Below it.
    comments: list[Row]


def find_layout(text: str, headers: Headers, separators: Sequence[str] = SEPARATORS) -> Layout:
    lines = list(_lines(text))
    separator, header = find_header(text, headers, separators)
    has_labels = not headers.recognised(header.cells[:1])
    rows, titles, comments = list[Row](), list[Row](), list[Row]()
    for row in _rows(lines, separator):
        if any(_holds_numbers(line, separator) for line in row.quoted_lines):
            raise _refusal(row, "opens a quote that takes in rows of numbers; close it.")
        if row.line <= header.line:
            is_title = row.line < header.line and not row.is_comment
            if is_title and _holds_numbers(lines[row.line - 1], separator):
                fix = "Move it below, or start it with #."
                raise _refusal(row, f"holds numbers, above the header in line {header.line}. {fix}")
            titles += [row] * (row.line < header.line)
        elif _is_header(row.cells, separator, headers):
            # A comment may keep an old header beside the real one, but not head rows of its own.
            if not row.is_comment or header.is_comment or rows:
                raise _refusal(row, "is a second header; give each table a file of its own.")
        elif not row.is_comment:
            rows.append(row)
        elif has_labels and row.cells[0].isdigit():
            raise _refusal(row, "may be a comment or a numbered row; remove the line or the #.")
        else:
            comments.append(row)
    return Layout(separator, header.cells, rows, titles, comments)


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def _refusal(row: Row, fault: str) -> InputError:
    return InputError(f"line {row.line} {fault}")


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(f"{text}\n", newline=None)


def find_header(text: str, headers: Headers, separators: Sequence[str]) -> tuple[str, Row]:
    """The first of the lines that name the most columns, and the separator that splits it so."""
    lines = list(islice(_lines(text), MOST_LINES_ABOVE + 1))

    def merit(candidate: tuple[str, Row]) -> tuple[int, ...]:
        separator, (line, cells, is_hidden, _) = candidate
        names = _names(cells, separator, headers)
        counts = sum(map(bool, names)), len(names)  # of names, and with words such as "sd"
        form = not is_hidden, "t" in names, separator != " ", not any(map(_is_numeric, cells))
        return *form, *counts, len(cells) > 1, -line

    candidates = [
        (separator, row)
        for separator in separators
        for row in _rows(lines, separator)
        if len(row.cells) >= headers.fewest_columns and any(_names(row.cells, separator, headers))
    ]
    if not candidates:
        raise InputError(
            f"no line is a header. Head columns with names among: {', '.join(headers.valid):.200}."
        )
    return max(candidates, key=merit)


def _names(cells: Sequence[str], separator: str, headers: Headers) -> list[str]:
    """Split at spaces, a sentence that mentions a species would pass for a header."""
    names = headers.recognised(cells)
    return [] if separator == " " and 2 * len(names) < len(cells) else names


def _is_header(cells: Sequence[str], separator: str, headers: Headers) -> bool:
    if any(map(_is_numeric, cells)):
        return False
    names = list(filter(None, _names(cells, separator, headers)))
    return len(names) > 1 and ("t" in names or "t" not in headers.valid)


def _is_numeric(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell))


def _holds_numbers(line: str, separator: str) -> bool:
    """It starts with a number, or has two side by side. A title such as 'Run,7' does neither."""

    def are_numbers(mark: str) -> list[bool]:
        cells = (cell.strip('" \t\n') for cell in line.split(mark))
        return [_is_numeric(cell) for cell in cells if cell]

    is_number = are_numbers(separator)
    mixed = any(len(other) > 1 and all(other) for other in map(are_numbers, SEPARATORS))
    return any(is_number[:1]) or any(a and b for a, b in pairwise(is_number)) or mixed


def _rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Those that are not empty. A comment is split alone, so that a quote in it ends with it."""

    def reader(texts: Sequence[str]) -> Any:
        return csv.reader(texts, delimiter=separator, skipinitialspace=True)

    if separator == " ":
        lines = [f"{line.strip()}\n".replace("\t", " ") for line in lines]
    comments = {n: line for n, line in enumerate(lines, 1) if is_comment(line)}
    table = reader(["\n" if n in comments else line for n, line in enumerate(lines, 1)])
    start = 1
    try:
        for cells in table:
            if start in comments:
                cells = next(reader([re.sub("#+ *", "", comments[start].rstrip(), count=1)]))
            quoted = [line for cell in cells if "\n" in cell for line in cell.split("\n")]
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(start, cells, start in comments, quoted)
            start = table.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {start}: {error}; look for an open quote.") from None
