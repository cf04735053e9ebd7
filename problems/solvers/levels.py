"""The bounds within which the argument of each mark may move before a solver must stop."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from problems.formulas.marks import Marks
from problems.solvers.work import Tolerances

#: A solver's noise, in its tolerances.
NOISE = 3


class Levels:
    """A row for each trajectory. Each level runs from above `low` up to `high`; NaN is no bound."""

    def __init__(
        self, watched: Sequence[Marks], parameters: np.ndarray, tolerances: Tolerances
    ) -> None:
        self._watched, self._parameters, self._tolerances = watched, parameters, tolerances
        self._repeats = np.array([repeats for marks in watched for repeats in marks.repeats], bool)
        shape = len(parameters), len(self._repeats)
        self.low, self.high = np.full((2, *shape), np.nan)
        #: In which direction each was last passed, and whether that undid the pass before.
        self._directions, self._wavers = np.zeros(shape, int), np.zeros(shape, bool)

    def note(self, t: np.ndarray, states: np.ndarray, is_noisy: np.ndarray) -> None:
        """A species that rests on a mark would pass it with each error, so it gets some slack.

        That is once it has turned back, or in the trajectories that have shown to be noisy.
        """
        if not self._watched:
            return
        x = self._arguments(t, states, self._parameters)
        moves = (x > self.high).astype(int) - (x <= self.low)
        self._wavers |= (moves * self._directions < 0) | is_noisy[:, None]
        self._directions = np.where(moves, moves, self._directions)
        top = np.where(np.isfinite(x), np.ceil(x), np.nan)
        self.low = np.where(self._repeats, top - 1, np.where(x > 0, 0.0, np.nan))
        self.high = np.where(self._repeats, top, np.where(x <= 0, 0.0, np.nan))
        if self._wavers.any():
            rtol, atol = self._tolerances
            inputs = t, states, self._parameters, NOISE * (atol + rtol * np.abs(states))
            slack = np.hstack([marks.blur(*inputs) for marks in self._watched])
            self._wavers &= np.fmin(x - self.low, self.high - x) < slack
            slack = np.where(self._wavers, slack, 0)
            self.low, self.high = np.minimum(self.low, x - slack), np.maximum(self.high, x + slack)

    def are_left(self, t: np.ndarray, states: np.ndarray) -> np.ndarray:
        """At each of some times of the first trajectory."""
        x = self._arguments(t, states, self._parameters[0])
        return ((x <= self.low[0]) | (x > self.high[0])).any(axis=1)

    def _arguments(self, *inputs: Any) -> np.ndarray:
        return np.hstack([marks.of_arrays(*inputs) for marks in self._watched])
