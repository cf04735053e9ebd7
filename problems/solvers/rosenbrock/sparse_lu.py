"""LU factors of a matrix with a fixed pattern, with no pivoting, as lists of plain updates."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

Entry = tuple[int, int]


class Update(NamedTuple):
    """x[target] = (x[target] - sum(factors[left] * x[right])) * factors[scale]"""

    target: int
    pairs: list[tuple[int, int]]
    #: None for no scaling, and the target itself, in a factorisation, for the reciprocal.
    scale: int | None


class SparseLu:
    """A pivot of zero shows as a step that is not finite."""

    def __init__(self, size: int, pattern: Iterable[Entry]) -> None:
        right: list[set[int]] = [set() for _ in range(size)]
        below: list[set[int]] = [set() for _ in range(size)]
        for row, column in pattern:
            if row != column:
                right[row].add(column)
                below[column].add(row)
        #: Each pivot, with the rows below it and the columns to its right that are not zero.
        self.steps: list[tuple[int, list[int], list[int]]] = []
        left = set(range(size))
        for _ in range(size):
            # Markowitz' rule: the pivot that can fill in the fewest entries.
            pivot = min(left, key=lambda i: (len(right[i]) * len(below[i]), i))
            left.remove(pivot)
            self.steps.append((pivot, sorted(below[pivot]), sorted(right[pivot])))
            for row in below[pivot]:
                right[row] = (right[row] | right[pivot]) - {row, pivot}
            for column in right[pivot]:
                below[column] = (below[column] | below[pivot]) - {column, pivot}
        #: The order in which the factors are kept.
        self.entries = [
            entry
            for pivot, rows, columns in self.steps
            for entry in [*((r, pivot) for r in [pivot, *rows]), *((pivot, c) for c in columns)]
        ]

    @property
    def operations(self) -> int:
        return sum(len(rows) * len(columns) for _, rows, columns in self.steps)

    @cached_property
    def _places(self) -> dict[Entry, int]:
        return {entry: place for place, entry in enumerate(self.entries)}

    @property
    def pivots(self) -> list[int]:
        """The place of each row's pivot among the `entries`."""
        return [self._places[row, row] for row in range(len(self.steps))]

    def factorisation(self) -> list[Update]:
        """From the matrix's `entries` to L and U in one, with the pivots inverted."""
        at, updates = self._places, []
        pairs: list[list[tuple[int, int]]] = [[] for _ in self.entries]
        for pivot, rows, columns in self.steps:
            diagonal = at[pivot, pivot]
            lower, upper = [at[r, pivot] for r in rows], [at[pivot, c] for c in columns]
            updates += [Update(i, pairs[i], diagonal) for i in (diagonal, *lower)]
            updates += [Update(i, pairs[i], None) for i in upper if pairs[i]]
            for row, left in zip(rows, lower, strict=True):
                for column, right in zip(columns, upper, strict=True):
                    pairs[at[row, column]].append((left, right))
        return updates

    def substitution(self) -> list[Update]:
        """From a right-hand side to the solution."""
        at, forward = self._places, []
        pairs: list[list[tuple[int, int]]] = [[] for _ in self.steps]
        for pivot, rows, _ in self.steps:
            if pairs[pivot]:
                forward.append(Update(pivot, pairs[pivot], None))
            for row in rows:
                pairs[row].append((at[row, pivot], pivot))
        return forward + [
            Update(pivot, [(at[pivot, c], c) for c in reversed(columns)], at[pivot, pivot])
            for pivot, _, columns in reversed(self.steps)
        ]


def updated(
    updates: Iterable[Update], values: Sequence[Any], factors: Sequence[Any] | None = None
) -> list[Any]:
    """For numbers or symbols. Without `factors` it is a factorisation, which makes its own."""
    x = list(values)
    a = x if factors is None else factors
    for target, pairs, scale in updates:
        for left, right in pairs:
            x[target] = x[target] - a[left] * x[right]
        if scale is not None:
            x[target] = 1 / x[target] if a is x and scale == target else x[target] * a[scale]
    return x
