"""Frees a step's orders and coefficients, and rounds again those that the data do not need."""

import math

import numpy as np

from methods.parts.learn.crnn.fits import Fit, descend
from methods.parts.learn.crnn.misfit import NetworkMisfit
from methods.parts.learn.crnn.network import BIAS

ITERATIONS, ROUNDS = 12, 3


def freed(misfit: NetworkMisfit, fit: Fit, slot: int) -> Fit:
    network, is_free = misfit.network, fit.is_free.copy()
    step, may_move = misfit.steps(fit.x)[slot], misfit.steps(is_free)[slot]
    # One coefficient stays as it is, or all could be traded against the rate constant.
    can_anchor = ~may_move[network.changes] & (step[network.changes] != 0)
    anchor = np.where(can_anchor, step[network.changes], np.inf).argmin()
    may_move[network.orders], may_move[network.changes] = True, network.can_change
    may_move[network.changes][anchor] = False
    return Fit(fit.x, is_free)


def pruned(misfit: NetworkMisfit, fits: list[Fit], price: float) -> list[Fit]:
    """Fitted, with only those weights left free that gain more log-likelihood than `price`."""
    for _ in range(ROUNDS):
        if not (fits := [f for f in descend(misfit, fits, ITERATIONS) if f.misfit < math.inf]):
            return []
        fits = [_rounded(misfit, fit, price) for fit in fits]
    return descend(misfit, fits, ITERATIONS)


def _rounded(misfit: NetworkMisfit, fit: Fit, price: float) -> Fit:
    """The cheapest weight first, while the others make up for it (Hassibi and Stork 1993)."""
    network, x, is_free = misfit.network, fit.x.copy(), fit.is_free.copy()
    free, slopes = np.flatnonzero(is_free), fit.linearised(misfit)[1]
    # Where the data say nothing, a weight is taken to be known to about 1.
    spread = np.linalg.inv(slopes.T @ slopes / misfit.variance(fit.misfit) + np.eye(len(free)))
    can_round, has_whole_values = np.zeros((2, len(x)), bool)
    misfit.steps(can_round)[:, BIAS + 1 :] = misfit.steps(has_whole_values)[:, BIAS + 1 :] = True
    misfit.steps(has_whole_values)[:, network.orders][:, list(network.coldness)] = False
    for _ in free:
        targets = np.where(has_whole_values, x.round(), 0).clip(misfit.low, misfit.high)[free]
        gaps, is_open = targets - x[free], (is_free & can_round)[free]
        costs = np.where(is_open, gaps**2 / (2 * spread.diagonal().clip(min=1e-300)), np.inf)
        if costs[cheapest := costs.argmin()] > price:
            break
        shares = spread[cheapest] / spread[cheapest, cheapest] * is_free[free]
        x[free] += shares * gaps[cheapest]
        spread = spread - np.outer(shares, spread[cheapest])
        x[free[cheapest]], is_free[free[cheapest]] = targets[cheapest], False
    for step, may_move in zip(misfit.steps(x), misfit.steps(is_free), strict=True):
        multiple = (
            0
            if may_move[network.changes].any()
            else np.gcd.reduce(step[network.changes].astype(int))
        )
        if multiple > 1:
            step[network.changes] /= multiple
            step[BIAS] += math.log(multiple)
    return Fit(x.clip(misfit.low, misfit.high), is_free)
