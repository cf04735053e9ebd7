"""LU factors of a matrix with a fixed pattern, written out entry by entry, with no pivoting."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Entry = tuple[int, int]


class SparseLu:
    """Entries may be numbers or symbols. A pivot of zero shows as a step that is not finite."""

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

    def factor(self, matrix: Mapping[Entry, Any]) -> list[Any]:
        """L and U in one, with the pivots inverted."""
        a = dict.fromkeys(self.entries, 0.0) | dict(matrix)
        for pivot, rows, columns in self.steps:
            a[pivot, pivot] = 1 / a[pivot, pivot]
            for row in rows:
                a[row, pivot] = a[row, pivot] * a[pivot, pivot]
                for column in columns:
                    a[row, column] = a[row, column] - a[row, pivot] * a[pivot, column]
        return [a[entry] for entry in self.entries]

    def solve(self, factors: Sequence[Any], side: Sequence[Any]) -> list[Any]:
        a, x = dict(zip(self.entries, factors, strict=True)), list(side)
        for pivot, rows, _ in self.steps:
            for row in rows:
                x[row] = x[row] - a[row, pivot] * x[pivot]
        for pivot, _, columns in reversed(self.steps):
            for column in columns:
                x[pivot] = x[pivot] - a[pivot, column] * x[column]
            x[pivot] = x[pivot] * a[pivot, pivot]
        return x
