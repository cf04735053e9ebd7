"""A range of conditions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from problems.schema.emulate import Range


@dataclass(frozen=True)
class Box:
    """Conditions are rows, with a column for each name."""

    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    is_log: np.ndarray

    @classmethod
    def of(cls, vary: Mapping[str, Range]) -> "Box":
        low, high = np.array([varied.range for varied in vary.values()]).T
        return cls(
            tuple(vary), low, high, np.array([varied.scale == "log" for varied in vary.values()])
        )

    @property
    def edges(self) -> np.ndarray:
        """Low and high as two rows, in logarithms where the scale is that."""
        edges = np.array([self.low, self.high])
        return np.log(edges, out=edges, where=self.is_log)

    @property
    def limits(self) -> np.ndarray:
        """Low and high, a little wider: rounding in a last digit puts nothing outside."""
        ends = np.array([self.low, self.high])
        return ends + 1e-9 * np.abs(ends) * [[-1], [1]]

    def at(self, unit: np.ndarray) -> np.ndarray:
        """The conditions at these shares of the way from low to high."""
        low, high = self.edges
        values = low + unit * (high - low)
        return np.exp(values, out=values, where=self.is_log)

    def contains(self, values: np.ndarray) -> np.ndarray:
        """For each value."""
        low, high = self.limits
        return (low <= values) & (values <= high)
