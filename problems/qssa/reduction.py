"""The quasi-steady-state reduction of any system.

The fast species leave the state. Wherever the slow species are, the fast ones sit at the
non-negative root of their own rates of change.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from problems.kinetics.system import Model

if TYPE_CHECKING:
    import torch

#: Newton's method doubles the digits, so a last correction of this size leaves about 1e-10.
LAST_CORRECTION = 1e-5
NEWTON_ITERATIONS = 12
RELAXATION_ITERATIONS = 300
#: Pseudo-time steps, as multiples of the span. At the longest, a step is a Newton step.
SHORTEST_STEP, LONGEST_STEP = 1e-14, 1e12


class Reduction:
    def __init__(self, model: Model, qss: Sequence[str]) -> None:
        self.model = model
        listed = np.isin(model.species, qss)
        laws = model.system.conservation_laws
        is_fast = listed | _bound_by_laws(laws, listed)
        self.fast = np.flatnonzero(is_fast)
        self.slow = np.flatnonzero(~is_fast)
        # Laws among the fast species alone make their equations dependent. Adding this projector
        # onto those laws to the Newton matrix holds the totals at their initial values.
        within = np.zeros((len(self.fast), 0))
        if len(laws):
            combinations = linalg.null_space(laws[:, self.slow].T, rcond=1e-10)
            within = linalg.orth(laws[:, self.fast].T @ combinations)
        self._totals = within @ within.T

    @property
    def starts_singular(self) -> bool:
        """Whether there is no root at the initial values, as when a sink has yet to form."""
        model = self.model
        state = self.complete(np.array([model.t_start]), model.initial[None, self.slow])
        return not np.isfinite(state).all()

    def complete(
        self, t: np.ndarray, slow: np.ndarray, guess: np.ndarray | None = None
    ) -> np.ndarray:
        """Full states from slow ones, a row each. Fast species with no root are NaN.

        `guess` holds fast species near the root, such as those of an earlier call.
        """
        states = np.tile(self.model.initial, (len(slow), 1))
        states[:, self.slow] = slow
        open_rows = np.isfinite(slow).all(axis=1)
        result = states.copy()
        result[:, self.fast] = np.nan
        with np.errstate(all="ignore"):
            if guess is not None:
                near = states.copy()
                near[:, self.fast] = guess
                rows = np.flatnonzero(open_rows & np.isfinite(guess).all(axis=1))
                self._relax(t, near, rows, LONGEST_STEP, NEWTON_ITERATIONS, result)
            rows = np.flatnonzero(open_rows & np.isnan(result[:, self.fast[0]]))
            self._relax(t, states, rows, SHORTEST_STEP, RELAXATION_ITERATIONS, result)
        return result

    def trajectory(self, times: np.ndarray, slow: np.ndarray) -> np.ndarray:
        """Every species along a solution of the reduced system. The start is the initial values."""
        later = times > self.model.t_start
        states = np.tile(self.model.initial, (len(times), 1))
        states[later] = self.complete(times[later], self.model.folded(slow[later], self.slow))
        states[np.ix_(later, self.slow)] = slow[later]
        return states

    def linearise(self, t: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reduced system's right-hand side and Jacobian, at states from `complete`."""
        system = self.model.system
        with np.errstate(all="ignore"):
            jacobian = system.jacobian(t, states)
            matrix, _ = self._newton_matrix(jacobian, np.full(len(states), LONGEST_STEP))
            # The implicit function theorem: how the root moves when the slow species do.
            response = _solve(matrix, jacobian[:, self.fast[:, None], self.slow])
            of_slow = jacobian[:, self.slow]
            reduced = of_slow[:, :, self.slow] + of_slow[:, :, self.fast] @ response
            return system.rhs(t, states)[:, self.slow], reduced

    def rhs(self, t: np.ndarray, slow: "torch.Tensor", states: np.ndarray) -> "torch.Tensor":
        """The reduced right-hand side, as its tangent at `states`: exact there, with its slope."""
        rates, jacobian = (slow.new_tensor(part) for part in self.linearise(t, states))
        offset = slow - slow.new_tensor(states[:, self.slow])
        return rates + (jacobian.nan_to_num(0, 0, 0) * offset.unsqueeze(1)).sum(dim=2)

    def _relax(
        self,
        t: np.ndarray,
        states: np.ndarray,
        rows: np.ndarray,
        first_step: float,
        iterations: int,
        result: np.ndarray,
    ) -> None:
        """Pseudo-transient continuation; rows that reach a root are written to `result`.

        Implicit Euler steps of growing length follow the fast species' own relaxation. That
        leads to the stable, non-negative root, which plain Newton steps can miss.
        """
        t, states = t[rows], states[rows]
        step = np.full(len(rows), first_step)
        for _ in range(iterations):
            if len(rows) == 0:
                return
            fast = states[:, self.fast]
            matrix, speed = self._newton_matrix(self.model.system.jacobian(t, states), step)
            drift = (self.model.initial[self.fast] - fast) @ self._totals
            rates = self.model.system.rhs(t, states)[:, self.fast] + speed * drift
            moved = fast + _solve(matrix, rates[..., None])[..., 0]

            noise = 1e-30 * np.abs(states).max(axis=1, keepdims=True)
            # A small overshoot below zero is rounding, on the way to a root at zero.
            lowest = -1e-12 * fast.max(axis=1, keepdims=True) - noise
            accepted = (moved >= lowest).all(axis=1) & np.isfinite(moved).all(axis=1)
            moved = np.maximum(moved, 0)
            settled = (np.abs(moved - fast) <= LAST_CORRECTION * moved + noise).all(axis=1)
            done = accepted & settled & (step == LONGEST_STEP)
            states[:, self.fast] = np.where(accepted[:, None], moved, fast)
            step = np.where(accepted, np.minimum(step * 30, LONGEST_STEP), step / 7)
            result[rows[done]] = states[done]
            rows, t, states, step = rows[~done], t[~done], states[~done], step[~done]

    def _newton_matrix(
        self, jacobian: np.ndarray, step: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """I/h - J for the fast species, and the weight that it gives to their totals."""
        matrix = -jacobian[:, self.fast[:, None], self.fast]
        diagonal = np.einsum("bii->bi", matrix)
        speed = np.abs(diagonal).max(axis=1, keepdims=True) + 1 / self.model.span
        diagonal += 1 / (step[:, None] * self.model.span)
        if self._totals.any():
            matrix += speed[:, :, None] * self._totals
        return matrix, speed


def _bound_by_laws(laws: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Species that a conservation law ties to the listed ones alone.

    The free enzyme is one: E = E0 - ES. Left among the slow species it would never change, and
    the reduction would not give the Michaelis-Menten rate.
    """

    def pinned(among: np.ndarray) -> np.ndarray:
        """Those whose value the laws give, once all species outside `among` are known."""
        found = np.zeros(len(among), bool)
        if len(laws) and among.any():
            basis = linalg.orth(laws[:, among].T, rcond=1e-10)
            found[among] = (basis**2).sum(axis=1) > 1 - 1e-10
        return found

    inert = pinned(np.ones_like(listed))
    return pinned(~listed) & ~inert


def _solve(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """A singular matrix gives NaN and leaves the rest of the batch alone."""
    if matrices.shape[-1] == 1:
        return sides / matrices
    try:
        return np.linalg.solve(matrices, sides)
    except np.linalg.LinAlgError:
        regular = np.linalg.slogdet(matrices)[0] != 0
        solutions = np.full_like(sides, np.nan)
        solutions[regular] = np.linalg.solve(matrices[regular], sides[regular])
        return solutions
