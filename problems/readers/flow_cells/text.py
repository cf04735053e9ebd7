"""Cells in a text table. Its beginning is read with all care, and settles the form of the rest."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from problems.errors import InputError
from problems.readers.files import decoded, say_once
from problems.readers.flow_cells.columns import Block, CellHeaders, Choice, Source
from problems.readers.tables.cells import EMPTY, NUMBER, numbers, require_clear_decimals
from problems.readers.tables.grid import AS_TYPED, grid_of
from problems.readers.tables.layout import find_layout, is_comment

#: The beginning has at most so many bytes and lines.
HEAD_BYTES, HEAD_LINES = 1_000_000, 100
LINES_PER_BLOCK = 10_000


def text_source(path: Path, headers: CellHeaders) -> Source:
    with path.open("rb") as file:
        encoding = decoded(file.read(HEAD_BYTES))[1]
    head = "".join(line for _, line in islice(_lines(path, encoding), HEAD_LINES))
    layout = find_layout(head.translate(AS_TYPED), headers)
    grid = grid_of(layout)
    choice = headers.chosen([(text, _words(cells.values())) for text, cells in grid.columns])
    headings = list(choice.headings.values())
    for row in (*grid.titles, *grid.comments):
        headers.require_nothing_stated(" ".join(row.cells), row.line, headings)
    # Saved as text, a unit that was merged across columns stands under the first alone.
    for cells in grid.subheadings:
        for index, heading in choice.headings.items():
            if not cells[index] and (left := next(filter(None, cells[index::-1]), "")):
                headers.require_nothing_stated(f"({left})", layout.rows[0].line, [heading])
    columns = [grid.columns[index][1] for index in choice.headings]
    require_clear_decimals(columns, grid.decimal_mark)
    first = min(columns[0], default=HEAD_LINES + 1)
    form = _Form(layout.separator if grid.columns[1:] else ";", len(grid.columns), choice)

    def blocks() -> Iterator[Block]:
        lines = islice(_lines(path, encoding), first - 1, None)
        first_comment = min((row.line for row in grid.comments), default=0)
        while part := list(islice(lines, LINES_PER_BLOCK)):
            rows = {n: line for n, line in part if line.strip(' \t\n,;|"')}
            for n in [n for n, line in rows.items() if is_comment(line)]:
                headers.require_nothing_stated(rows.pop(n), n, headings)
                first_comment = first_comment or n
            if rows:
                yield Block(form.numbers(rows), np.array(list(rows)))
        if first_comment:
            say_once(f"{path.name}: lines with # are not used; the first is line {first_comment}.")

    return Source(headings, choice.others, "line", blocks())


def _words(cells: Iterable[str]) -> set[str]:
    return {cell for cell in cells if cell.lower() not in EMPTY and not NUMBER.fullmatch(cell)}


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    with path.open(encoding=encoding, errors="replace") as file:
        yield 1, file.readline().removeprefix("\N{BYTE ORDER MARK}")
        yield from enumerate(file, 2)


class _Form:
    def __init__(self, separator: str, width: int, choice: Choice) -> None:
        self.separator, self.width = separator, width
        self.chosen, self.units = choice.headings, choice.units

    def numbers(self, lines: Mapping[int, str]) -> np.ndarray:
        """Plain rows are left to NumPy, which is thirty times as fast."""
        delimiter = None if self.separator == " " else self.separator
        if not self.units and all(
            len(line.split(delimiter)) == self.width for line in lines.values()
        ):
            plain = [
                line if delimiter == "," else line.replace(",", ".") for line in lines.values()
            ]
            with suppress(ValueError):
                return np.loadtxt(plain, float, None, delimiter, usecols=[*self.chosen], ndmin=2)
        rows = {n: self._cells(n, line) for n, line in lines.items()}
        return np.column_stack(
            [
                numbers({n: cells[index] for n, cells in rows.items()}, heading.text)
                for index, heading in self.chosen.items()
            ]
        )

    def _cells(self, number: int, line: str) -> Sequence[str]:
        line = line.translate(AS_TYPED).rstrip("\n")
        line = " ".join(line.split()) if self.separator == " " else line
        try:
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"line {number}: {error}.") from None
        cells = [cell.strip() for cell in cells]
        if any(cells[self.width :]) or len(cells) <= max(self.chosen):
            raise InputError(f"line {number} has {len(cells)} cells under {self.width} headings.")
        for index, unit in self.units.items():
            if _words(cells[index : index + 1]) - {unit}:
                raise InputError(f"line {number} is not in {unit}; give each column one unit.")
        return cells
