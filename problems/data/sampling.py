"""Space-filling conditions in and around a box. No task can reach them: they hold the test set."""

import warnings

import numpy as np

from problems.box import Box

#: "Just outside" reaches this share of each range's width beyond either end.
MARGIN = 0.1
#: The seeds of three independent scramblings. Only the first is for methods and their tuning.
EXAMPLES, TEST, OUTSIDE = 0, 2, 3


def inside(box: Box, count: int, sequence: int) -> np.ndarray:
    """The start of a fixed sequence. Its stretches are space-filling and disjoint."""
    return box.at(_sobol(len(box.names), count, sequence))


def toward_the_edges(box: Box, count: int) -> np.ndarray:
    """The examples' first conditions, moved outward: the fastest and slowest lie at the edges."""
    unit = np.sin(np.pi / 2 * _sobol(len(box.names), count, EXAMPLES)) ** 2
    return box.at(unit)


def just_outside(box: Box, count: int) -> np.ndarray:
    unit = _sobol(len(box.names), 32 * count, OUTSIDE) * (1 + 2 * MARGIN) - MARGIN
    values = box.at(unit)
    values = np.where(box.low < 0, values, np.abs(values))  # an amount is never negative
    return values[~box.contains(values).all(axis=1)][:count]


def at_random(box: Box, generator: np.random.Generator, count: int) -> np.ndarray:
    return box.at(generator.random((count, len(box.names))))


def _sobol(dimensions: int, count: int, seed: int) -> np.ndarray:
    from scipy.stats import qmc  # here, as it takes half a second to import

    with warnings.catch_warnings(action="ignore"):  # about counts that are no power of two
        return qmc.Sobol(dimensions, seed=seed).random(count)
