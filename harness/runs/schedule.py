"""The order of a plan's runs: one table soon, and then no core idle at the end."""

from collections.abc import Sequence

from harness.grouping import grouped
from harness.runs.plan import Entry
from problems.problem import in_catalog

#: With fewer tables, making their cases later would cost more in idle cores than it gains.
MANY_TABLES = 5


def table_and_seed(entry: Entry) -> tuple[str, str, int]:
    return entry.problem.name, entry.method.track, entry.seed


def in_order(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The runs to start with, and those whose cases are made once the first are done.

    Seed by seed and table by table, so that an interrupted command leaves whole tables. After the
    first table, the longest runs lead.
    """
    tables = [
        sorted(table, key=_length, reverse=True)
        for table in grouped(entries, table_and_seed).values()
    ]
    first = tables.pop(0) if tables else []
    tables.sort(key=lambda table: (-table[0].seed, _length(table[0])), reverse=True)
    rest = [entry for table in tables for entry in table]
    # A user's mistake must be found before any training, and only a case would show some.
    can_wait = all(map(_is_as_shipped, rest))
    is_long = len({table_and_seed(entry)[:2] for entry in entries}) >= MANY_TABLES
    return (first, rest) if can_wait and is_long else (first + rest, [])


def _length(entry: Entry) -> tuple[bool, int]:
    """What is known of it beforehand: whether it trains, and on how many species."""
    return "steps" in type(entry.method).model_fields, len(entry.problem.declared.species)


def _is_as_shipped(entry: Entry) -> bool:
    return bool(in_catalog(entry.problem.source)) and not (entry.changes or entry.chosen)
