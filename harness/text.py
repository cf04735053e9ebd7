"""Output in which users' text stays text."""

import csv
import io
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence

import tabulate

tabulate.MIN_PADDING = 0  # or each column is two wider than its heading

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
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


def digits_and_power(number: str) -> tuple[str, int]:
    """Of a number as Python writes it."""
    digits, _, power = number.partition("e")
    return (digits if float(digits) else "0"), int(power or 0)


def typeset(number: str) -> str:
    """With a power of ten in place of an exponent."""
    digits, power = digits_and_power(number)
    factor = "" if digits == "1" else f"{digits}\N{MULTIPLICATION SIGN}"
    text = f"{factor}10{str(power).translate(_RAISED)}" if power else digits
    return text.replace("-", "\N{MINUS SIGN}")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ([markdown_text(cell) for cell in row] for row in [header, *rows])
    return tabulate.tabulate(body, head, "github", disable_numparse=True, stralign=None) + "\n"


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def latex_table(caption: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    import pandas as pd  # here, as it takes half a second to import

    style = pd.DataFrame(rows, columns=list(map(latex_text, header))).style.format(latex_text)
    size = {"selector": "centering", "props": r":\footnotesize"}
    return (
        style.hide()
        .set_table_styles([size])
        .to_latex(caption=latex_text(caption), hrules=True, position="htbp")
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
    columns = {name: [_printable(row[i]) for row in rows] for i, name in enumerate(header)}
    for name in spare:
        if width and any(len(line) > width for line in _laid_out(columns)):
            columns.pop(name, None)
    return "\n".join([_printable(title), *_laid_out(columns), *map(_printable, below), "", ""])


def _laid_out(columns: Mapping[str, Sequence[str]]) -> list[str]:
    return tabulate.tabulate(columns, "keys", disable_numparse=True).splitlines()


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


def texts_of(values: object) -> list[str]:
    """Of one value, or of a list of them."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(value) for value in values]


def command_line(*start: str, **options: object) -> str:
    """A list repeats its option, and None leaves it out."""
    words = ["stiffbench", *start]
    for name, values in options.items():
        for text in texts_of(values) if values is not None else ():
            words += [f"--{name.replace('_', '-')}", text]
    return shlex.join(words)
