"""Gauss-Newton descent within bounds, from many points side by side.

Slopes cost a solve per unknown and a trial only one, so each step tries several lengths.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

#: Of the radius, which becomes the best of them.
LENGTHS = np.array([1 / 9, 1 / 3, 1, 3])
FIRST_RADIUS, LONGEST_STEP = 1.0, 6.0
#: Steps in a row that gain too little, after which a descent ends.
PATIENCE = 3


@dataclass(frozen=True)
class Effort:
    rtol: float
    #: The step of the finite differences, and whether they go both ways.
    nudge: float
    is_central: bool
    #: As a share of the sum of squares.
    least_gain: float
    most_steps: int


@dataclass(frozen=True)
class Slopes:
    """At several points. The cost's gradient is A^T b, and its curvature about A^T W A."""

    #: A, as (points, terms, unknowns), per unit. The first terms are the residuals.
    matrix: np.ndarray
    #: b, as (points, terms).
    vector: np.ndarray
    #: The diagonal of W. It makes a parabola of the kink in a Laplace distribution.
    weights: np.ndarray
    #: A step in x that changes an unknown, or what it adds to the readings, by about its own size.
    units: np.ndarray
    #: The norms of the residuals (Laplace ones at their mean size), and of the readings likewise.
    misfit: np.ndarray
    signal: np.ndarray


class Objective(Protocol):
    #: The bounds of x.
    low: np.ndarray
    high: np.ndarray

    def cost(self, x: np.ndarray) -> np.ndarray:
        """For x of the shape (..., unknowns). It is infinite where there is no solution."""

    def slopes(self, x: np.ndarray, is_free: np.ndarray, nudge: float, is_central: bool) -> Slopes:
        """By finite differences at each row of x, for the unknowns that are free in any row."""


def descend(
    misfit: Objective,
    starts: np.ndarray,
    is_free: np.ndarray,
    effort: Effort,
    on_step: Callable[[np.ndarray, np.ndarray], None] = lambda x, cost: None,
) -> tuple[np.ndarray, np.ndarray]:
    """Where each row of `starts` ends, and its cost. `on_step` is told both after every step.

    `is_free` says which unknowns may move, in all rows or in each.
    """
    x, is_free = starts.clip(misfit.low, misfit.high), np.broadcast_to(is_free, starts.shape)
    cost = misfit.cost(x)
    on_step(x, cost)
    radius, stalls = np.full(len(x), FIRST_RADIUS), np.where(is_free.any(axis=1), 0, PATIENCE)
    for _ in range(effort.most_steps):
        if not len(rows := np.flatnonzero((stalls < PATIENCE) & np.isfinite(cost))):
            break
        slopes = misfit.slopes(x[rows], is_free[rows], effort.nudge, effort.is_central)
        free = is_free[rows].any(axis=0)
        here, low, high = x[rows][:, free], misfit.low[free], misfit.high[free]
        steps, radii, hope = _steps(slopes, here <= low, here >= high, radius[rows])
        steps *= is_free[rows][:, None, free]
        trials = np.repeat(x[rows, None], len(LENGTHS), axis=1)
        trials[:, :, free] = (here[:, None] + steps * slopes.units[:, None]).clip(low, high)
        costs = misfit.cost(trials)
        best = np.arange(len(rows)), costs.argmin(axis=1)
        gain, least = cost[rows] - costs[best], effort.least_gain * slopes.misfit**2 / 2
        x[rows] = np.where(gain[:, None] > 0, trials[best], x[rows])
        cost[rows] = np.minimum(cost[rows], costs[best])
        radius[rows] = np.where(gain > 0, radii[best], radii[:, 0] / 9)
        stalls[rows] = np.where(hope <= least, PATIENCE, (stalls[rows] + 1) * (gain <= least))
        on_step(x, cost)
    return x, cost


@np.errstate(all="ignore")
def _steps(
    slopes: Slopes, at_low: np.ndarray, at_high: np.ndarray, radius: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best step within each of several radii, those radii, and the gain of the full step."""
    gradient = np.einsum("ptu,pt->pu", slopes.matrix, slopes.vector)
    moves = ~(at_low & (gradient > 0) | at_high & (gradient < 0))
    matrix = slopes.matrix * moves[:, None]
    weighted = matrix * slopes.weights[:, :, None]
    curvature = np.nan_to_num(matrix.swapaxes(1, 2) @ weighted, nan=0, posinf=0, neginf=0)
    values, directions = np.linalg.eigh(curvature)
    # Below this, a curvature is rounding.
    values = values.clip(min=0) + 1e-15 * values[:, -1:] + 1e-300
    along = np.einsum("puv,pu->pv", directions, gradient * moves)
    full = np.linalg.norm(along / values, axis=1)
    radii = np.minimum(radius, np.fmin(full, LONGEST_STEP) / LENGTHS[-1])[:, None] * LENGTHS

    # Newton's method on 1 / length, which is nearly linear in the damping (More and Sorensen 1983).
    damping = np.zeros((*radii.shape, 1))
    for _ in range(10):
        damped = values[:, None] + damping
        parts = along[:, None] / damped
        length = np.linalg.norm(parts, axis=2, keepdims=True)
        slope = ((parts / length) ** 2 / damped).sum(axis=2, keepdims=True)
        damping = (damping + (length / radii[:, :, None] - 1) / slope).clip(min=0)
    steps = -(along[:, None] / (values[:, None] + damping)) @ directions.swapaxes(1, 2)
    return np.nan_to_num(steps), radii, (along**2 / values).sum(axis=1) / 2
