"""Candidate networks, which are fitted side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from methods.parts.learn.constants import trust_region
from methods.parts.learn.constants.uncertainty import FLAT, spread_of
from methods.parts.learn.crnn.misfit import NUDGE, NetworkMisfit, rtol_for

#: A fit ends when its steps gain less log-likelihood than this.
LEAST_GAIN = 0.02


@dataclass(frozen=True)
class Fit:
    #: The task's unknowns, and then the network's weights.
    x: np.ndarray
    is_free: np.ndarray
    #: The negative log-likelihood, but for a constant.
    misfit: float = math.inf

    @classmethod
    def of(
        cls, misfit: NetworkMisfit, unknowns: np.ndarray, steps: Sequence[np.ndarray] = ()
    ) -> "Fit":
        x, is_free = np.zeros(len(misfit.low)), np.arange(len(misfit.low)) < len(unknowns)
        x[is_free] = unknowns
        for slot, step in enumerate(steps):
            misfit.steps(x)[slot], misfit.steps(is_free)[slot] = step, misfit.network.in_constant
        return cls(x.clip(misfit.low, misfit.high), is_free)

    def linearised(self, misfit: NetworkMisfit) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and their derivatives as a column for each free entry."""
        residuals, slopes = misfit.linearised(self.x[None], self.is_free[None])
        return residuals[0], slopes[0]

    def standard_errors(self, misfit: NetworkMisfit) -> np.ndarray:
        """Of x, if the network's structure is right. NaN for what moves no residual."""
        (residuals, slopes), errors = self.linearised(misfit), np.full(len(self.x), np.nan)
        if (moves := slopes.any(axis=0)).any() and (freedom := len(residuals) - moves.sum()) > 0:
            scatter = math.sqrt(residuals @ residuals / freedom)
            spread = spread_of(slopes[:, moves], FLAT * misfit.size)[1]
            errors[np.flatnonzero(self.is_free)[moves]] = spread * scatter
        return errors


def descend(misfit: NetworkMisfit, fits: Sequence[Fit], iterations: int) -> list[Fit]:
    if not fits:
        return []
    share = LEAST_GAIN / (misfit.count / 2)
    effort = trust_region.Effort(rtol_for(misfit.task), NUDGE, False, share, iterations)
    starts, is_free = np.array([f.x for f in fits]), np.array([f.is_free for f in fits])
    x, costs = trust_region.descend(misfit, starts, is_free, effort)
    return list(map(Fit, x, is_free, costs))
