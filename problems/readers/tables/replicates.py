"""Sorts the columns of one species into replicates, their mean and standard deviations."""

from collections import defaultdict
from collections.abc import Sequence

from problems.errors import InputError
from problems.readers.tables.grid import Column
from problems.readers.tables.headers import SPREADS, Headers

#: A column of readings, and the column of their standard deviations.
Pair = tuple[Column, Column | None]


def with_spreads(columns: Sequence[Column], headers: Headers) -> tuple[list[Pair], list[Column]]:
    """And the means that stand beside their replicates, which would count those twice."""
    groups = defaultdict[tuple[str, int], list[Column]](list)
    for column in columns:  # in long format, a species has a column for each of its labels
        groups[column.heading.name, min(column.cells, default=0)].append(column)
    pairs: list[Pair] = []
    left_out = []
    for group in groups.values():
        means = [column for column in group if column.heading.role == "mean"]
        values = [column for column in group if column.heading.role in ("", "value")]
        spreads = [column for column in group if column.heading.role in SPREADS]
        left_out += means if values else []
        if values or means:
            _require_replicates(values or means, headers)
        pairs += _paired(values or means, spreads)
    return pairs, left_out


def _require_replicates(columns: Sequence[Column], headers: Headers) -> None:
    """O2 beside O, or a lone A_0, is some other quantity: replicates are numbered in a run."""
    headings = [column.heading for column in columns]
    first, numbered = (
        headings[0],
        [heading for heading in headings if heading.replicate is not None],
    )
    for other in (heading for heading in headings if heading.unit != first.unit):
        raise InputError(
            f"two columns, '{first.text}' and '{other.text}', stand for {first.name}. Remove one, "
            "or give them the same unit if they are replicates."
        )
    if not numbered:
        return
    labels = sorted(heading.replicate or 0 for heading in numbered)
    is_joined = numbered[0].text[len(first.name) :][:1].isdigit()
    has_plain = len(numbered) < len(headings)
    starts = ([] if is_joined else [1, 2]) if has_plain else [1]
    runs = [list(range(start, start + len(labels))) for start in starts]
    if len(headings) < 2 or labels not in runs:
        error = headers.unknown(numbered[-1].text)
        raise InputError(f"{error} Number replicates as {first.name}_1, {first.name}_2 and so on.")


def _paired(values: Sequence[Column], spreads: Sequence[Column]) -> list[Pair]:
    """One column of standard deviations for all the replicates, or one for each."""
    if not spreads:
        return [(column, None) for column in values]
    first = spreads[0].heading
    if not values:
        raise InputError(f"'{first.text}' has no readings of {first.name} beside it; add them.")
    is_shared = len(spreads) == 1 and len(values) > 1
    if is_shared and first.role == "sem":
        raise InputError(
            f"'{first.text}' is the error of a mean, but stands beside replicates; remove it."
        )
    if len(spreads) != len(values) and (not is_shared or first.replicate is not None):
        raise InputError(
            f"{first.name} has {len(values)} column(s) of readings and {len(spreads)} of errors; "
            "give one standard deviation for all, or one for each."
        )

    def in_order(columns: Sequence[Column]) -> list[Column]:
        return sorted(columns, key=lambda column: column.heading.replicate or 0)

    ordered = in_order(spreads) * (len(values) if is_shared else 1)
    return [
        (column, _in_unit(sd, column)) for column, sd in zip(in_order(values), ordered, strict=True)
    ]


def _in_unit(spreads: Column, values: Column) -> Column:
    """A standard deviation with no unit has that of its readings."""
    if spreads.heading.unit or spreads.units:
        for line in spreads.cells:
            if "%" in spreads.unit_at(line) and "%" not in values.unit_at(line):
                text = spreads.heading.text
                raise InputError(f"'{text}' is relative; give it in the unit of the readings.")
        return spreads
    return spreads._replace(units={line: values.unit_at(line) for line in values.cells})
