"""Fits many candidate networks side by side, by the Levenberg-Marquardt method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from methods.parts.learn.crnn.misfit import Misfit

NUDGE = 1e-3
#: All are tried at once: the longest moves of a logarithm or a weight that a step may make.
REACHES = (4.0, 1.0, 0.25, 0.05)
DAMPINGS = np.geomspace(1e-12, 1e2, 43)
#: A fit ends when a step gains less log-likelihood than this.
LEAST_GAIN = 0.02


@dataclass(frozen=True)
class Fit:
    #: The task's unknowns, and then the network's weights.
    x: np.ndarray
    is_free: np.ndarray
    #: The negative log-likelihood, but for a constant.
    misfit: float = math.inf

    @classmethod
    def of(cls, misfit: Misfit, unknowns: np.ndarray, steps: Sequence[np.ndarray] = ()) -> "Fit":
        x, is_free = np.zeros(len(misfit.low)), np.arange(len(misfit.low)) < len(unknowns)
        x[is_free] = unknowns
        for slot, step in enumerate(steps):
            misfit.steps(x)[slot], misfit.steps(is_free)[slot] = step, misfit.network.in_constant
        return cls(x.clip(misfit.low, misfit.high), is_free)


def linearised(misfit: Misfit, fits: Sequence[Fit]) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each, the residuals, and their derivatives as a row for each free entry."""
    nudges = [np.where(fit.x + NUDGE <= misfit.high, NUDGE, -NUDGE) for fit in fits]
    rows = [
        np.vstack([fit.x, fit.x + np.diag(nudge)[fit.is_free]])
        for fit, nudge in zip(fits, nudges, strict=True)
    ]
    parts = np.split(misfit.residuals(np.vstack(rows)), np.cumsum(list(map(len, rows)))[:-1])
    return [
        (part[0], np.nan_to_num((part[1:] - part[0]) / nudge[fit.is_free, None], False, 0, 0, 0))
        for part, nudge, fit in zip(parts, nudges, fits, strict=True)
    ]


def descend(misfit: Misfit, fits: Sequence[Fit], iterations: int) -> list[Fit]:
    if not fits:
        return []
    values = misfit(np.array([fit.x for fit in fits]))
    fits = [replace(fit, misfit=value) for fit, value in zip(fits, values, strict=True)]
    moving = [i for i, fit in enumerate(fits) if fit.is_free.any() and fit.misfit < math.inf]
    for _ in range(iterations):
        if not moving:
            break
        own = [fits[index] for index in moving]
        pairs = zip(own, linearised(misfit, own), strict=True)
        trials = np.array([_trials(misfit, fit, *linear) for fit, linear in pairs])
        values = misfit(np.concatenate(trials)).reshape(len(own), -1)
        for index, fit, rows, row_values in zip(moving.copy(), own, trials, values, strict=True):
            if (least := row_values.min()) < fit.misfit:
                fits[index] = Fit(rows[row_values.argmin()], fit.is_free, least)
            if least > fit.misfit - LEAST_GAIN:
                moving.remove(index)
    return fits


def standard_errors(misfit: Misfit, fit: Fit) -> np.ndarray:
    """Of x, if the network's structure is right. NaN for what moves no residual."""
    ((residuals, slopes),) = linearised(misfit, [fit])
    errors, sizes = np.full(len(fit.x), np.nan), np.linalg.norm(slopes, axis=1)
    if (moves := sizes > 0).any() and (freedom := len(residuals) - moves.sum()) > 0:
        directions, singular, _ = np.linalg.svd(slopes[moves], full_matrices=False)
        spread = np.linalg.norm(directions / singular.clip(min=1e-150), axis=1)
        scatter = math.sqrt(residuals @ residuals / freedom)
        errors[np.flatnonzero(fit.is_free)[moves]] = spread * scatter
    return errors


def _trials(misfit: Misfit, fit: Fit, residuals: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """For each reach, the step with the least damping that stays within it."""
    free, gradient = np.flatnonzero(fit.is_free), slopes @ residuals
    is_held = np.where(
        gradient > 0, fit.x[free] <= misfit.low[free], fit.x[free] >= misfit.high[free]
    )
    slopes = slopes * ~is_held[:, None]
    curvatures, directions = np.linalg.eigh(slopes @ slopes.T)
    dampings = DAMPINGS * (curvatures[-1] + np.linalg.norm(gradient)) + 1e-300
    moves = -((gradient * ~is_held) @ directions / (curvatures + dampings[:, None])) @ directions.T
    lengths = np.abs(moves).max(axis=1)
    # Shorter than the Gauss-Newton step too, in case that is short and yet overshoots.
    reaches = np.array(REACHES) * min(lengths[0] / REACHES[0], 1)
    trials = np.tile(fit.x, (len(REACHES), 1))
    trials[:, free] += moves[(lengths[:, None] > reaches).sum(axis=0).clip(max=len(moves) - 1)]
    return trials.clip(misfit.low, misfit.high)
