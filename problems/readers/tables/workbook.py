"""The sheets of an Excel workbook, each as the text of a table."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

from problems.errors import InputError, located, require_known
from problems.readers.files import require_readable
from problems.readers.tables.cells import DITTO

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SEPARATOR = "\t"
MAX_UNPACKED_BYTES = 50_000_000
#: Of a sheet, with the empty ones that were only formatted.
MAX_STORED_CELLS = 2_000_000
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")


def read_sheets(path: Path, wanted: str = "") -> dict[str, str]:
    """The wanted sheet, or else all that are not hidden. Each line is the row of that number."""
    import openpyxl  # here, so that commands which read no workbook start fast

    require_readable(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"unpacked, it is over {MAX_UNPACKED_BYTES:,} bytes; split it.")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and charts
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as values,
            closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
        ):
            titles = {sheet.title: sheet.sheet_state == "visible" for sheet in values.worksheets}
            if wanted:
                require_known("sheet", [wanted], titles)
            shown = [wanted] if wanted else [title for title in titles if titles[title]]
            return {title: _text(values[title], formulas[title]) for title in shown}
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        raise InputError(
            f"it does not open as a workbook ({error!s:.100}); save it again as .xlsx, with no "
            "password."
        ) from None


def _text(values: Any, formulas: Any) -> str:
    text = io.StringIO()
    with located(f"sheet {values.title}"):
        rows = list(_rows(values, formulas))
        _fill_merged(rows, values)
    csv.writer(text, delimiter=SEPARATOR).writerows(rows)
    return text.getvalue()


def _fill_merged(rows: list[list[str]], sheet: Any) -> None:
    """Only the first cell of a merged range is stored, but it stands for them all."""
    from openpyxl.utils.cell import range_boundaries

    with sheet._get_source() as source:  # a read-only sheet does not list its merged ranges
        ranges = [range_boundaries(text.decode()) for text in _MERGED.findall(source.read())]
    width, count = max(map(len, rows), default=0), 0
    for left, top, right, bottom in ranges:
        lines, columns = range(top - 1, min(bottom, len(rows))), range(left - 1, min(right, width))
        _require_small(count := count + len(lines) * (columns.stop + 1))
        for line, column in product(lines, columns):
            rows[line] += [""] * (columns.stop - len(rows[line]))
            first = rows[top - 1][left - 1]
            rows[line][column] = DITTO if first and line >= top else first


def _require_small(count: int) -> None:
    if count > MAX_STORED_CELLS:
        raise InputError(f"it has over {MAX_STORED_CELLS:,} cells; copy the table to a new one.")


def _rows(values: Any, formulas: Any) -> Iterator[list[str]]:
    values.reset_dimensions()  # some programs state them wrongly
    formulas.reset_dimensions()
    count = 0
    for row, written in zip(values.rows, formulas.rows, strict=True):
        _require_small(count := count + max(len(row), 1))
        for cell, source in zip(row, written, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"the formula in {source.coordinate} has no stored result; open the workbook "
                    "in a spreadsheet program, and save it."
                )
        yield [_shown(cell) for cell in row]


def _shown(cell: Any) -> str:
    from openpyxl.utils.datetime import to_excel

    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value)
        case int() | float() if "%" in cell.number_format.replace('"%"', "").replace("\\%", ""):
            return f"{100 * value:.15g}%"
        case float():
            return f"{value:.16e}"  # with an exponent, its point is never a thousands separator
        case datetime.datetime() if value.year == 1900:  # a duration of over a day
            return _clock(to_excel(value), cell.number_format)
        case datetime.time() | datetime.timedelta():
            return _clock(to_excel(value), cell.number_format)
    return " ".join(str(value).split())


def _clock(days: float, number_format: str) -> str:
    """Excel takes 1:30 for hours and minutes whatever was meant, so that stays in two parts."""
    minutes, seconds = divmod(round(abs(days) * 86400, 3), 60)
    text = f"{'-' * (days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}"
    return f"{text}:{seconds:06.3f}" if seconds or "s" in number_format.lower() else text
