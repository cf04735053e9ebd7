"""Adds times to a grid until cubics through it follow a sample of trajectories."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse

from problems.cubics import cubic_terms, is_jump

#: The largest error that is left, as a share of a major species' peak.
TOLERANCE = 1e-4
#: In the first interval, a species may move by this share of its peak: the start has no knots
#: before it, and traces grow by orders of magnitude after it.
FIRST_CHANGE = 1e-2
#: An interval is split here. Off its middle, no forcing has its period in step with the knots.
SPLIT = 0.4812
#: A round splits only intervals whose error is this near the worst, so that those get their
#: times should there be too few for all.
NEAR_THE_WORST = 0.1
#: No interval stays this many times as long as a neighbour, which would magnify errors.
STEEPEST = 5
#: The shortest interval that is split, relative to its time.
NARROWEST = 1e-12
MOST_ROUNDS = 150
#: Knots from one jump to the next: four for a cubic, and one for the line that may lead to it.
FEWEST_IN_A_STRETCH = 5
#: A close-up cuts five intervals into so many parts. The trajectory changes most in the middle one.
CLOSE_UP = (8, 24, 32, 24, 8)

#: From times that begin with the start to states with shape (trajectories, times, species).
Solve = Callable[[np.ndarray], np.ndarray]
#: From each trajectory's first, lowest and highest values to a weight per species.
Weigh = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def times_between(
    grid: np.ndarray,
    tau: float | None,
    suspects: np.ndarray,
    solve: Solve,
    weigh: Weigh,
    most: int,
    jumps: np.ndarray | None,
) -> np.ndarray:
    """At most `most` further times. `suspects` are where something might hide between knots.

    `jumps` are the last times before events. If there are events but no such times for all
    trajectories, it is None. No knots could follow them all, so they follow the median one.
    """
    knots = grid if jumps is None else _with_jumps(grid, jumps)
    sample = _Sample(solve, np.union1d(knots, suspects), np.median if jumps is None else np.max)
    for _ in range(MOST_ROUNDS):
        widths = np.diff(knots)
        splits = knots[:-1] + SPLIT * widths
        sample.add(splits)
        errors = sample.errors(knots, tau, weigh)
        errors[widths < NARROWEST * (np.abs(knots[1:]) + grid[1] - grid[0])] = 0
        is_split = errors > max(TOLERANCE, NEAR_THE_WORST * errors.max())
        is_split |= _is_too_long(knots, tau)
        room = max(most - (len(knots) - len(grid)), 0)
        chosen = np.flatnonzero(is_split)[np.argsort(-errors[is_split], kind="stable")][:room]
        if len(chosen) == 0:
            break
        knots = np.union1d(knots, splits[chosen])
    return np.setdiff1d(knots, grid)


def close_up_times(
    knots: np.ndarray, states: Iterable[np.ndarray], weights: np.ndarray
) -> np.ndarray:
    """A row of further times for each trajectory, around its steepest step between `knots`."""
    steepest = np.array(
        [np.abs(np.diff(path * weights, axis=0)).max(1).argmax() for path in states]
    )
    first = (steepest - len(CLOSE_UP) // 2).clip(0, len(knots) - 1 - len(CLOSE_UP))
    places = np.hstack([i + np.arange(1, parts) / parts for i, parts in enumerate(CLOSE_UP)])
    return np.interp(first[:, None] + places, np.arange(len(knots)), knots)


def _with_jumps(grid: np.ndarray, jumps: np.ndarray) -> np.ndarray:
    """A knot on either side of each, and enough between two of them for a cubic."""
    after = np.nextafter(jumps, np.inf)
    knots = np.unique(np.concatenate([grid, jumps, after]))
    for stretch in np.split(knots, np.flatnonzero(is_jump(knots)) + 1):
        if 1 < len(stretch) < FEWEST_IN_A_STRETCH:
            steps = np.arange(len(stretch) - 1)[:, None] + np.array([1, 2, 3]) / 4
            knots = np.union1d(knots, np.interp(steps.ravel(), np.arange(len(stretch)), stretch))
    return knots


def _is_too_long(knots: np.ndarray, tau: float | None) -> np.ndarray:
    widths = np.diff(knots)
    padded = np.concatenate([[np.inf], np.where(is_jump(knots), np.inf, widths), [np.inf]])
    is_too_long = widths > STEEPEST * np.minimum(padded[:-2], padded[2:])
    is_too_long[0] &= tau is None  # a straight line has no neighbours
    return is_too_long


class _Sample:
    """The trajectories at every time that was asked for, each of which checks the cubics."""

    def __init__(self, solve: Solve, times: np.ndarray, pool: Callable[..., np.ndarray]) -> None:
        """`pool` makes one error of those of all trajectories."""
        self.solve, self.times, self.pool = solve, times, pool
        #: With shape (times, trajectories, species), in the order in which they were added.
        self.states = np.ascontiguousarray(solve(times).swapaxes(0, 1))

    def add(self, times: np.ndarray) -> None:
        if len(new := np.setdiff1d(times, self.times)):
            states = self.solve(np.append(self.times[0], new))[:, 1:].swapaxes(0, 1)
            self.times = np.append(self.times, new)
            self.states = np.concatenate([self.states, states])

    def errors(self, knots: np.ndarray, tau: float | None, weigh: Weigh) -> np.ndarray:
        """The largest in each interval."""
        states, order = self.states, self.times.argsort()
        rows = order[np.searchsorted(self.times, knots, sorter=order)]
        checks = np.setdiff1d(order, rows)
        # A row per check: the cubic, less the true state.
        terms = [(rows[i], share) for i, share in cubic_terms(np, knots, self.times[checks], tau)]
        columns, shares = np.hstack([*terms, (checks, -np.ones(len(checks)))])
        places = np.tile(np.arange(len(checks)), 5), columns.astype(int)
        matrix = sparse.csr_array((shares, places), shape=(len(checks), len(states)))
        misses = (matrix @ states.reshape(len(states), -1)).reshape(-1, *states.shape[1:])

        weights = weigh(states[0], states.min(axis=0), states.max(axis=0))
        worst = (self.pool(np.abs(misses, out=misses), axis=1) * weights).max(axis=1)
        errors = np.zeros(len(knots) - 1)
        errors[0] = (np.abs(states[rows[1]] - states[0]) * weights).max() * TOLERANCE / FIRST_CHANGE
        np.maximum.at(errors, np.searchsorted(knots, self.times[checks]) - 1, worst)
        return errors
