"""Numbers in the cells of a table, as people type them and spreadsheets save them."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise

from problems.errors import InputError

NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eEdD][-+]?[0-9]+)?")
CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9]))?([.,][0-9]+)?")
EMPTY = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "nd", "n.d."}
#: In place of a cell that is merged with the one above it.
DITTO = "\N{DITTO MARK}"
#: <LOD, <0.01, BLQ, >ULOQ: a reading that the instrument could not give.
BEYOND_LIMIT = re.compile(
    r"[<>≤≥]=? ?[\w.,].{0,30}|(?:below |b)?(?:l?lo[dq]|[dq]l|lq|detection(?: limit)?)"
    r"|not detected|b\.[dq]\.(?:l\.)?",
    re.IGNORECASE,
)
#: The seconds in the first part of a clock time, by the heading that says what the parts are.
_CLOCK_FORMS = {r"h+:m+:s+": 3600, r"(h+|hr|hours?):(m+|min)": 3600, r"(m+|min):(s+|sec)": 60}
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_HUNDREDS = re.compile(r"[-+]?[0-9]{3}")

#: By line.
Cells = Mapping[int, str]


def filled(cells: Cells) -> dict[int, str]:
    """Those that are not empty."""
    return {line: cell for line, cell in cells.items() if cell.lower() not in EMPTY}


def carried_down(cells: Cells, gap: str) -> dict[int, str]:
    def kept(last: str, cell: str) -> str:
        return last if cell == gap else cell

    return dict(zip(cells, accumulate(cells.values(), kept), strict=True))


def numbers(cells: Cells, heading: str, may_be_censored: bool = False) -> list[float]:
    """NaN for an empty cell, and for one beyond a limit of detection where that may be."""
    values = []
    for line, cell in cells.items():
        plain = cell.lower().replace(",", ".").replace("d", "e")
        if cell.lower() in EMPTY or (may_be_censored and BEYOND_LIMIT.fullmatch(cell)):
            values.append(math.nan)
        elif NUMBER.fullmatch(cell) and abs(float(plain)) < 1e300:
            values.append(float(plain))
        else:
            raise _refusal(line, heading, cell, f"is not a number. {_fix(cell)}")
    return values


def seconds(cells: Cells, heading: str, form: str) -> list[float]:
    """Of clock times. `form` is what the heading has in place of a unit, such as mm:ss."""
    stated = [size for text, size in _CLOCK_FORMS.items() if re.fullmatch(text, form, re.I)]
    values = []
    for line, cell in cells.items():
        if not (match := CLOCK.fullmatch(cell)):
            (value,) = numbers({line: cell}, heading)
            if abs(value) > 0:
                raise _refusal(line, heading, cell, "stands among clock times; write it as one.")
            values.append(value)
            continue
        first, second, third, fraction = match.groups("")
        if not third and (not stated or form.count(":") > 1):
            fix = "Write hh:mm:ss, or head the column time (mm:ss) or time (hh:mm)."
            raise _refusal(line, heading, cell, f"may be hours or minutes. {fix}")
        if third and stated == [60] and first.strip("0") and not third.strip("0"):
            fix = "A spreadsheet does that to mm:ss; write 0:mm:ss, or correct the heading."
            raise _refusal(line, heading, cell, f"has hours, under {form}. {fix}")
        parts = [int(part) for part in (first, second, third) if part]
        last = sum(part * 60**place for place, part in enumerate(reversed(parts)))
        size = 1 if third else stated[0] / 60
        values.append((last + float(f"0.{fraction[1:]}")) * size)
    return values


def require_durations(cells: Cells, values: Sequence[float], start: float) -> None:
    """Times of day begin long after the start, or fall back at midnight. All are in seconds."""
    hours = {n: value / 3600 for n, value in zip(cells, values, strict=True) if value >= 0}
    line, first = next(iter(hours.items()))
    wait, span = first - start / 3600, max(hours.values()) - min(hours.values())
    is_late = wait >= 5 or (wait >= 1 and wait > 2 * span > 0)
    counts = Counter(hours.values())  # a replicate goes back to times that it shares
    wraps = wait > 0 and any(a - b > 12 and counts[b] < 2 for a, b in pairwise(hours.values()))
    if (is_late or wraps) and max(hours.values()) <= 24:
        raise InputError(
            f"line {line}: '{cells[line]}' may be a time of day. Write the time since the start, "
            "or head the column elapsed time if it is that."
        )


def require_clear_decimals(columns: Collection[Cells], usual_mark: str | None) -> None:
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
        any(map(_HUNDREDS.fullmatch, column.values()))
        and any(map(_GROUPED.fullmatch, column.values()))
        for column in columns
    )
    for mark, found in marked.items():
        could_group = found and all(_GROUPED.fullmatch(cell) for _, cell in found)
        if could_group and (mark != usual_mark or follows_hundreds):
            line, cell = found[0]
            raise InputError(
                f"line {line}: '{cell}' is unclear. Remove every thousands separator, as in "
                f"{cell.replace(mark, '')}, or write {cell}0 if it is a decimal."
            )


def _refusal(line: int, heading: str, cell: str, fault: str) -> InputError:
    return InputError(f"line {line}, column {heading:.60}: '{cell:.60}' {fault}")


def _fix(cell: str) -> str:
    if re.search("[0-9]:[0-9]|[0-9]{4}-[0-9]", cell):
        return "In place of a date or a time of day, write the time since the start."
    return (
        "Write one with no unit or thousands separator, leave the cell empty, or start the line "
        "with #."
    )
