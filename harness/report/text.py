"""Output in which users' text stays text."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows([_no_formula(cell) for cell in row] for row in [header, *rows])
    return buffer.getvalue()


def _no_formula(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    is_risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_risky else cell


def markdown_text(text: str) -> str:
    # An underscore between letters is no emphasis, and reads better bare.
    return re.sub(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[markdown_text(cell) for cell in row] for row in [header, *rows]]
    lines.insert(1, ["---"] * len(header))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def print_table(
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    caption: str = "",
    spare: Sequence[str] = (),
) -> None:
    """The `spare` columns are left out one by one until the rest fit the terminal."""
    # A pipe or a file has no width, so its rows stay on one line each.
    console = Console(width=None if sys.stdout.isatty() else 1000)
    columns = {name: [row[index] for row in rows] for index, name in enumerate(header)}
    for name in spare:
        widths = [max(map(len, [own, *cells])) + 2 for own, cells in columns.items()]
        if sum(widths) - 2 > console.width:
            columns.pop(name, None)
    table = Table(
        *(Column(Text(name), overflow="fold") for name in columns),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, row))
    console.print(Text(title, style="bold"), table, sep="\n")
    console.print(Text(f"{caption}\n" if caption else ""))


def message(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
