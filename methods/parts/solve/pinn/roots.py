"""The QSS roots at the collocation points, followed through a training on a counted budget."""

import numpy as np

from methods.contract import DivergedError
from problems.qssa.reduction import Reduction

#: Iterations of the long search that each batch earns, and the most that can be saved up.
ALLOWANCE, MOST_SAVED = 2, 1000
#: Training ends after this many batches in a row with a point left that has no root.
PATIENCE = 500


class Roots:
    """Each point's last root is its next guess. A point that loses it waits for the budget."""

    def __init__(self, reduction: Reduction, times: np.ndarray, first: np.ndarray) -> None:
        self.reduction = reduction
        self.times = times
        self.guesses = first
        self.is_lost = np.zeros(len(times), bool)
        self.savings = MOST_SAVED
        self.failed_in_a_row = 0

    def complete(self, rows: np.ndarray, slow: np.ndarray) -> np.ndarray:
        """Full states at these points, with NaN for fast species that have no root."""
        reduction, search = self.reduction, self.reduction.search
        before = search.relaxation_work
        states = reduction.complete(self.times[rows], slow, self.guesses[rows], self.savings > 0)
        self.savings = min(self.savings + ALLOWANCE, MOST_SAVED) - (search.relaxation_work - before)

        found = np.isfinite(states).all(axis=1)
        self.guesses[rows[found]] = states[np.ix_(found, reduction.fast)]
        self.is_lost[rows] = ~found
        self.failed_in_a_row = self.failed_in_a_row + 1 if self.is_lost.any() else 0
        if self.failed_in_a_row >= PATIENCE:
            raise DivergedError("the search for QSS roots kept exhausting its budget")
        return states
