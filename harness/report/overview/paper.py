"""Grids as tables for a paper: in LaTeX, in Markdown, and as a preview in the terminal."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from harness.report.overview.grid import FAR_OFF, Cell, Grid, Lines
from harness.text import (
    digits_and_power,
    latex_text,
    markdown_text,
    plain_table,
    typeset,
)

BASELINES = "Ordinary solvers, not ranked"
NOT_RUN = "\N{EN DASH}"
_DAGGER = r"\dag{}"
#: What fits a page of LaTeX's `article`. A larger grid is cut into several tables.
MOST_COLUMNS, MOST_LINES = 7, 34
#: Up to so many problems, a table has room for larger type.
FEW_COLUMNS = 5
#: About so many fit across the page.
LETTERS = 80


def caption(grid: Grid, best: str = "Bold") -> str:
    return f"Track {grid.track}: {grid.subject}. {best} is the best for a problem. {grid.legend}"


def plain(grids: Sequence[Grid]) -> str:
    def cell(entry: Cell) -> str:
        return f"{f'[{entry.text}]' if entry.is_best else entry.text} {entry.remark}".strip()

    return "".join(
        plain_table(
            f"track {grid.track}",
            ["", *(column.heading for column in grid.columns)],
            list(_rows(grid, str, cell, f"{BASELINES}:")),
            [caption(grid, "In square brackets")],
        )
        for grid in grids
    )


def markdown(grids: Sequence[Grid]) -> str:
    def cell(entry: Cell) -> str:
        text = shown(entry)
        return f"{f'**{text}**' if entry.is_best else text} {entry.remark}".strip()

    def table(grid: Grid) -> str:
        header = ["Method", *(markdown_text(column.heading) for column in grid.columns)]
        rule = ["---", *["---:"] * len(grid.columns)]
        rows = [header, rule, *_rows(grid, markdown_text, cell, f"*{BASELINES}*")]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)

    return "\n".join(f"{markdown_text(caption(grid))}\n\n{table(grid)}" for grid in grids)


def shown(cell: Cell) -> str:
    return cell.text if cell.value is None else typeset(cell.text)


def _rows(
    grid: Grid, name: Callable[[str], str], cell: Callable[[Cell], str], divider: str
) -> Iterator[list[str]]:
    for lines in (grid.ranked, grid.baselines):
        if lines and lines is grid.baselines:
            yield [divider, *[""] * len(grid.columns)]
        for method, line in lines.items():
            yield [name(method), *(cell(each) if each else NOT_RUN for each in line)]


def latex(grids: Sequence[Grid]) -> str:
    tables = [_latex_table(part) for grid in grids for part in _pages(grid)]
    return "\n".join(["% Needs \\usepackage{booktabs}.", *tables])


def _pages(grid: Grid) -> Iterator[Grid]:
    for left in range(0, len(grid.columns), MOST_COLUMNS):
        across = slice(left, left + MOST_COLUMNS)
        columns, used = grid.columns[across], 0
        letters = int(_shares(len(columns))[0] * LETTERS)
        parts: dict[int, Grid] = {}
        for lines in (grid.ranked, grid.baselines):
            for name in (name for name in lines if any(lines[name][across])):
                has_seeds = any(cell and cell.seeds for cell in lines[name][across])
                used += max(len(textwrap.wrap(name, letters)), 1 + has_seeds)
                empty = replace(grid, columns=columns, ranked={}, baselines={})
                part = parts.setdefault((used - 1) // MOST_LINES, empty)
                part_lines = part.ranked if lines is grid.ranked else part.baselines
                part_lines[name] = lines[name][across]
        yield from parts.values()


def _shares(count: int) -> tuple[float, float]:
    """Of the line's width: for the names, and for each of `count` problems."""
    names = min(1 - count * (0.118 if count > FEW_COLUMNS else 0.14), 0.34)
    return names, min((0.97 - names) / count, 0.2)


def _latex_table(grid: Grid) -> str:
    """Names wrap in boxes that are shares of the line, so it needs no package to scale it."""
    count = len(grid.columns)
    first, each = _shares(count)
    # With few problems, a table as wide as the page would be hard to read across.
    width = min(first + 1.1 * count * each, 1)

    def box(text: str, width: float, place: str, align: str) -> str:
        breakable = re.sub(r"(?<=[,=;])(?! )|(?<=\\_)", r"\\allowbreak{}", latex_text(text))
        return rf"\parbox[{place}]{{{width:.3f}\linewidth}}{{{align}\strut{{}}{breakable}\strut}}"

    def body(lines: Lines) -> list[str]:
        return [
            _latex_row([box(name, first, "t", r"\raggedright\hangindent=1em"), *map(_latex, line)])
            for name, line in lines.items()
        ]

    headings = [box(column.heading, each, "b", r"\centering") for column in grid.columns]
    divider = rf"\multicolumn{{{count + 1}}}{{@{{}}l}}{{\emph{{{BASELINES}}}}} \\"
    lines = [
        r"\begin{table}[htbp]",
        rf"\caption{{{latex_text(caption(grid)).replace(FAR_OFF, _DAGGER)}}}",
        r"\smallskip\centering\setlength{\tabcolsep}{0pt}\renewcommand{\arraystretch}{1.15}",
        r"\scriptsize" if count > FEW_COLUMNS else r"\footnotesize",
        rf"\begin{{tabular*}}{{{width:.2f}\linewidth}}{{@{{\extracolsep{{\fill}}}}l{'c' * count}}}",
        r"\toprule",
        _latex_row(["Method", *headings]),
        *([r"\midrule", *body(grid.ranked)] if grid.ranked else []),
        *([r"\midrule", divider, *body(grid.baselines)] if grid.baselines else []),
        r"\bottomrule",
        r"\end{tabular*}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex(cell: Cell | None) -> str:
    if cell is None:
        return "--"
    text = cell.text
    if cell.value is not None:
        digits, power = digits_and_power(cell.text)
        text = rf"{digits}{{\times}}10^{{{power}}}" if power else digits
        text = rf"$\mathbf{{{text}}}$" if cell.is_best else f"${text}$"
    text += cell.marks + _DAGGER * cell.is_far_off
    return rf"\begin{{tabular}}[t]{{c}}{text}\\{cell.seeds}\end{{tabular}}" if cell.seeds else text
