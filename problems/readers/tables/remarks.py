"""What is put to no use is passed over only if it cannot change what a number means."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from problems.errors import InputError
from problems.readers.files import say_once
from problems.readers.tables.cells import BEYOND_LIMIT, CLOCK, NUMBER, Cells, filled
from problems.readers.tables.grid import Column, Grid
from problems.readers.tables.headers import SPREADS
from problems.readers.tables.units import is_time_unit, is_unit, would_rescale
from problems.schema.definition import Definition

DATE = re.compile(r"[0-9]{1,4}([-./])(?:[0-9]{1,2}|[A-Za-z]{3})\1[0-9]{1,4}")
#: A concentration, which no word or sample name looks like.
CONCENTRATION = (
    r"[fpnuµμm]M|(?i:pp[mb]v?|(?:milli|micro|nano|pico)molar"
    r"|[pnuµμm]?(?:mol|g) ?(?:/ ?[uµμmdc]?(?:l|m\^?[3³])|[ .·][uµμmd]?l(?:\^?-1|⁻¹)))"
)
_NUMBERED = r"[ _.]*(?:id|name|code|label|position|no\.?|nr\.?|number|#)?"
_REPLICATE = re.compile(
    r"(?:(?:tech|bio)\w*[ _.]*)?"
    rf"(?:rep(?:l|li[ck]at[eo]?|eat|etition)?s?|(?:du|tri)plicates?|trial){_NUMBERED}",
    re.IGNORECASE,
)
_SAMPLE = re.compile(
    r"(?:(?:sample|probe|specimen|aliquot|well|tube|vial|flask|vessel|plate|batch|lot|file|id|label|index|row|date"
    rf"|operator|analyst|initials|sex|note|remark|comment)s?{_NUMBERED})|(?-i:[Nn][or]\.)|#",
    re.IGNORECASE,
)
#: A heading that says how to take the numbers in each row.
_INSTRUCTION = re.compile(
    r"dilut|factor|multipl|exclu|omit|outlier|censor|^(?:use|keep|valid)$", re.I
)
_TIMES = "[x*\N{MULTIPLICATION SIGN}]"
_SCALE = re.compile(rf"(?<!\w)(?:{_TIMES} ?10[0-9e^-]*|log ?10)(?!\w)")
_MODIFIER = re.compile(
    rf"[<>≤≥]=? ?(?:{NUMBER.pattern}|(?i:[lu]?lo[dq]|[dq]l))?|ln|log2?|{_SCALE.pattern}"
    rf"|[0-9.]+ ?(?:{_TIMES}|-?fold)"
)
_QUANTITY = re.compile(rf"{NUMBER.pattern}(?: [^\W\d]\S*| ?(?:°\w?|[CKM]|{CONCENTRATION}))")
#: "in hours", "(kPa)" or "µM", but not the setting "5 mM" or "Interval (s): 30".
_MENTION = re.compile(
    r"(?:(?:\b(?i:in|units?)\b[ :=]+|(?<!\w)[(\[](?![ad]\b))([^\s,;()\[\]]+?)(?=[,;)\]]|\.?$)"
    rf"|(?<![\w/])(?<![0-9] )({CONCENTRATION})(?![\w/]))(?![)\]]?[ ,:=]+[0-9])"
)


class Remark(NamedTuple):
    """A column that holds neither times nor readings."""

    text: str
    cells: Cells

    @property
    def title(self) -> str:
        return f"the column '{self.text:.60}'" if self.text else "a column with no heading"


def names_replicates(remark: Remark) -> bool:
    return bool(_REPLICATE.fullmatch(remark.text))


def names_samples(remark: Remark) -> bool:
    """Or keeps the books in another way, by its heading."""
    return bool(_SAMPLE.fullmatch(remark.text.partition(" (")[0])) or names_replicates(remark)


def reads_as_unit(cell: str) -> bool:
    """Unlike initials and letters such as Ed and F, which are units too."""
    is_spelled_so = cell.islower() or len(cell) > 2 or cell.endswith(("M", "%"))
    return is_spelled_so and (is_unit(cell) or is_time_unit(cell))


def may_hold_numbers(remark: Remark, is_first: bool) -> bool:
    """Those that only count or name the rows."""
    are_whole = all(cell.isdigit() for cell in remark.cells.values() if NUMBER.fullmatch(cell))
    is_index = is_first and not remark.text
    return names_replicates(remark) or (are_whole and (is_index or names_samples(remark)))


def pass_over(
    grid: Grid, remarks: Sequence[Remark], columns: Sequence[Column], problem: Definition, file: str
) -> None:
    """Names the remarks and comments in a note, or refuses one that bears on the numbers."""
    counted = {
        line
        for heading, cells, _ in columns
        for line, cell in cells.items()
        if heading.name != "t" and NUMBER.match(cell)
    }
    found = [(one.title, *pair) for one in remarks for pair in _modifiers(one, counted)]
    for row in grid.comments:
        found += [("a comment", row.line, word) for word in _SCALE.findall(" ".join(row.cells))]
    for title, line, cell in found:
        raise InputError(
            f"line {line}: '{cell:.30}' in {title} may change what the numbers mean. Write them "
            "as they are to be used, and remove it."
        )
    bare = {
        column.heading.name
        for column in columns
        if not all(map(column.unit_at, filled(column.cells)))
        and not any(map(CLOCK.fullmatch, column.cells.values()))
        and column.heading.role not in SPREADS
    }
    for line, unit in _mentioned_units(grid, remarks):
        for name in sorted(bare & {"t", *problem.species, *problem.tabulated}):
            if would_rescale(unit, name, problem):
                raise InputError(
                    f"line {line} mentions {unit}, and may mean {name}, which has no unit. Give "
                    f"each heading its unit, as in {name} ({unit})."
                )
    passed = [remark.title for remark in remarks]
    if lines := [str(row.line) for row in grid.comments]:
        more = f" and {len(lines) - 10} more" if len(lines) > 10 else ""
        passed.append(f"the comment in line {', '.join(lines[:10])}{more}")
    if passed:
        say_once(f"{file}: passed over: {'; '.join(passed)}.")


def _modifiers(remark: Remark, counted: set[int]) -> Iterator[tuple[int, str]]:
    """Factors, bounds and logarithms, and quantities that differ from row to row."""
    cells = {line: cell for line, cell in filled(remark.cells).items() if line in counted}
    varies = len({remark.cells[line] for line in counted}) > 1
    are_quantities = varies and all(map(_QUANTITY.fullmatch, cells.values()))
    is_free = names_samples(remark)
    for line, cell in cells.items():
        if (
            _MODIFIER.fullmatch(cell)
            or (cell[0].isalpha() and BEYOND_LIMIT.fullmatch(cell))
            or (are_quantities and not is_free)
            or (_INSTRUCTION.search(remark.text) and (varies or re.search("[0-9]", cell)))
        ):
            yield line, cell


def _mentioned_units(grid: Grid, remarks: Sequence[Remark]) -> Iterator[tuple[int, str]]:
    texts = [(row.line, ", ".join(row.cells)) for row in (*grid.titles, *grid.comments)]
    for remark in remarks:
        cells = {cell: line for line, cell in reversed(filled(remark.cells).items())}
        texts += [(line, cell) for cell, line in cells.items()]
        # Under a heading that does not explain them, M and h may be units too.
        if not names_samples(remark) and all(map(reads_as_unit, cells)):
            yield from ((line, cell) for cell, line in cells.items())
        texts.append((min(remark.cells), remark.text))
    for line, text in texts:
        yield from ((line, match[1] or match[2]) for match in _MENTION.finditer(text))
