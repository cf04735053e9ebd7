"""The standard errors of fitted constants, and what the data leave open."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from methods.parts.learn.constants.misfit import Misfit

NUDGE = 1e-3
#: A direction that moves the fit by less than this share of the readings shows the solver's noise.
FLAT = 1e-6
#: An unknown is not determined if two standard errors span this factor either way, or its bounds.
LOOSE = 10.0
#: Undetermined unknowns whose errors correlate this much make up for each other.
TIED = 0.5


@dataclass(frozen=True)
class Uncertainty:
    #: Of the values. Infinite if the fit does not respond; NaN at a bound or with too few readings.
    std_errors: np.ndarray
    at_bounds: list[str]
    #: Names that the data do not determine: each alone, or a group but for combinations of it.
    undetermined: list[list[str]]


def uncertainty_at(misfit: Misfit, x: np.ndarray) -> Uncertainty:
    """From the curvature at the best fit, and the scatter of its residuals."""
    task, names = misfit.task, np.array(list(misfit.task.unknowns))
    slopes = misfit.slopes(x[None], np.ones((1, len(x)), bool), NUDGE, is_central=True)
    floor = FLAT * slopes.signal[0] or 1.0
    # A sigma's own slopes do not grow with the readings, as the floor does.
    stretch = np.where(misfit.is_noise, max(slopes.signal[0], 1.0), 1.0)
    matrix = slopes.matrix[0] * stretch
    freedom = len(misfit.likelihood.row) - np.count_nonzero(~misfit.is_noise)
    scatter = slopes.misfit[0] / math.sqrt(freedom) if freedom > 0 else np.nan
    if task.priors:  # the fit has weighed them against the sigmas as they are
        scatter = 1.0
    to_x = scatter * slopes.units[0] * stretch

    # What presses against a bound cannot move to make up for another.
    is_at_bound = np.isclose(x, task.log_bounds, 0, 1e-6).any(axis=0)
    is_held = is_at_bound & np.isfinite(spread_of(matrix, floor)[1])
    spreads, errors = spread_of(matrix * ~is_held, floor)
    errors = np.select([is_held, np.isinf(errors)], [np.nan, np.inf], errors * to_x)

    limits = np.where(task.is_linear, (misfit.high - misfit.low) / 4, math.log(LOOSE) / 2)
    is_loose = np.isinf(errors) | (errors > limits)
    alone = np.linalg.norm(matrix, axis=0).clip(min=floor)
    # What the fit does not respond to would seem to make up for anything.
    is_idle = (alone == floor) | (to_x / alone > limits)
    undetermined = [[name] for name in names[is_loose & is_idle].tolist()]
    if len(tied := np.flatnonzero(is_loose & ~is_idle)):
        directions = spreads[:, tied] / np.linalg.norm(spreads[:, tied], axis=0)
        count, group = connected_components(np.abs(directions.T @ directions) > TIED)
        undetermined += [names[tied[group == index]].tolist() for index in range(count)]
    sizes = np.where(task.is_linear, task.sizes, task.values_at(x))
    return Uncertainty(errors * sizes, names[is_at_bound].tolist(), undetermined)


def spread_of(matrix: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """For residuals of size 1 with these slopes: a root of the covariance, and the standard errors.

    That of an unknown is infinite if it takes part in a direction that is flatter than `floor`.
    """
    square = np.vstack([matrix, np.zeros((matrix.shape[1],) * 2)])
    _, singular, directions = np.linalg.svd(square, full_matrices=False)
    spreads, is_flat = directions / singular.clip(min=floor)[:, None], singular <= floor
    is_free = np.linalg.norm(directions[is_flat], axis=0) > 1e-2
    return spreads, np.where(is_free, np.inf, np.linalg.norm(spreads[~is_flat], axis=0))
