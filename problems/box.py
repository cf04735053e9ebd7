"""A range of conditions, and space-filling samples in and around it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from problems.emulate_table import Range

#: "Just outside" reaches this share of each range's width beyond either end.
MARGIN = 0.1


@dataclass(frozen=True)
class Box:
    """Conditions are rows, with a column for each name."""

    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    is_log: np.ndarray

    @classmethod
    def of(cls, vary: Mapping[str, Range]) -> "Box":
        low, high = np.array([own.range for own in vary.values()]).T
        return cls(tuple(vary), low, high, np.array([own.scale == "log" for own in vary.values()]))

    @property
    def edges(self) -> np.ndarray:
        """Low and high as two rows, in logarithms where the scale is that."""
        edges = np.array([self.low, self.high])
        return np.log(edges, out=edges, where=self.is_log)

    def contains(self, values: np.ndarray) -> np.ndarray:
        """For each value. Rounding in a file's last digits puts nothing outside."""
        slack = 1e-9 * np.abs([self.low, self.high])
        return (self.low - slack[0] <= values) & (values <= self.high + slack[1])

    def inside(self, count: int) -> np.ndarray:
        """The start of one fixed sequence. Its stretches are space-filling and disjoint."""
        return self._from_unit(_sobol(len(self.names), count, seed=0))

    def just_outside(self, count: int) -> np.ndarray:
        unit = _sobol(len(self.names), 32 * count, seed=1) * (1 + 2 * MARGIN) - MARGIN
        values = self._from_unit(unit)
        values = np.where(self.low < 0, values, np.abs(values))  # an amount is never negative
        return values[~self.contains(values).all(axis=1)][:count]

    def _from_unit(self, unit: np.ndarray) -> np.ndarray:
        low, high = self.edges
        values = low + unit * (high - low)
        return np.exp(values, out=values, where=self.is_log)


def _sobol(dimensions: int, count: int, seed: int) -> np.ndarray:
    from scipy.stats import qmc  # here, as it takes half a second to import

    with warnings.catch_warnings(action="ignore"):  # about counts that are no power of two
        return qmc.Sobol(dimensions, seed=seed).random(count)
