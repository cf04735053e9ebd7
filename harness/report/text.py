"""Output in which users' text stays text."""

import csv
import io
import re
import shutil
import sys
from collections.abc import Iterable, Sequence

_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "#$%&_{}"}
    # In braces, as a row that starts with one of these would change the line break before it.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        character: rf"\text{name}{{}}"
        for character, name in zip(
            "\\~^|<>",
            ("backslash", "asciitilde", "asciicircum", "bar", "less", "greater"),
            strict=True,
        )
    }
)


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


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def latex_table(caption: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" & ".join(map(latex_text, row)) + r" \\" for row in [header, *rows]]
    return "\n".join(
        [
            *(r"\begin{table}[htbp]", r"\centering\footnotesize"),
            rf"\caption{{{latex_text(caption)}}}",
            rf"\begin{{tabular}}{{{'l' * max(len(header), 1)}}}",
            *(r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"),
            *(r"\end{tabular}", r"\end{table}", ""),
        ]
    )


def plain_table(
    title: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    below: Sequence[str] = (),
    width: int | None = None,
    spare: Sequence[str] = (),
) -> str:
    """The `spare` columns are left out one by one until the rest fit the width."""
    columns = {
        name: [_printable(row[i]) for row in [header, *rows]] for i, name in enumerate(header)
    }
    widths = {name: max(map(len, cells)) for name, cells in columns.items()}
    for name in spare:
        if width and sum(widths.values()) + 2 * len(widths) - 2 > width:
            widths.pop(name, None)
    padded = [[cell.ljust(size) for cell in columns[name]] for name, size in widths.items()]
    head, *lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)] or [""]
    rule = "-" * min(max(map(len, [head, *lines])), width or 1000)
    return "\n".join([_printable(title), head, rule, *lines, *map(_printable, below), "", ""])


def _printable(text: str) -> str:
    """A terminal would obey control characters."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def terminal_width() -> int | None:
    """A pipe or a file has none."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], caption: str = ""
) -> None:
    sys.stdout.write(
        plain_table(title, header, rows, [caption] if caption else [], terminal_width())
    )


def message(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
