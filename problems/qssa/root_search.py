"""Finds where the fast species come to rest: a stable, non-negative root of their own rates.

Implicit Euler steps of growing length follow their own relaxation and end as Newton steps, which
leads to the stable root. There is none where fast species oscillate, or feed each other with no
sink.
"""

import numpy as np
from scipy import linalg

from problems.kinetics.system import Model

#: The budgets of a search from a guess, and of one from the initial values.
NEWTON_ITERATIONS, RELAXATION_ITERATIONS = 12, 300
#: Pseudo-time steps, as multiples of the span. At the longest, a step is a Newton step.
SHORTEST_STEP, LONGEST_STEP = 1e-14, 1e24
#: Newton's method doubles the digits, so a last correction of this size leaves about 1e-10.
LAST_CORRECTION = 1e-5
#: The relative error of a rate, and the share by which that may move a root. Species that feed
#: each other and have no sink grow until rounding hides their source. Their rates then seem to
#: balance, but rounding moves that "root" by a good part of itself.
ROUNDING, MOST_BLUR = 4e-16, 1e-3
#: Species are taken to decay faster by this share, so that rounding never decides whether such a
#: cycle's matrix is singular, or stable.
MARGIN = 1e-14


class RootSearch:
    """In batches, with a full state in each row. Where it finds no root, the row is NaN."""

    def __init__(self, model: Model, is_fast: np.ndarray) -> None:
        self.model = model
        self.fast = np.flatnonzero(is_fast)
        #: Iterations of all its searches from the initial values, for a caller to ration.
        self.relaxation_work = 0
        # Laws among the fast species alone make their equations dependent. Adding this projector
        # onto those laws to the Newton matrix holds the totals at their initial values.
        laws, within = model.system.conservation_laws, np.zeros((len(self.fast), 0))
        if len(laws):
            combinations = linalg.null_space(laws[:, ~is_fast].T, rcond=1e-10)
            within = linalg.orth(laws[:, is_fast].T @ combinations)
        projector = within @ within.T
        self._totals = np.where(np.abs(projector) > 1e-12, projector, 0)

    def from_guess(self, t: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self._relax(t, states, LONGEST_STEP, NEWTON_ITERATIONS)[0]

    def from_afar(self, t: np.ndarray, states: np.ndarray) -> np.ndarray:
        roots, iterations = self._relax(t, states, SHORTEST_STEP, RELAXATION_ITERATIONS)
        self.relaxation_work += iterations
        return roots

    def response(self, jacobian: np.ndarray, push: np.ndarray) -> np.ndarray:
        """How far the root moves under a `push` on the rates, given their `jacobian` there."""
        return _inverse(self._damped(self._restoring(jacobian)[0], LONGEST_STEP)) @ push

    def _relax(
        self, t: np.ndarray, states: np.ndarray, first_step: float, budget: int
    ) -> tuple[np.ndarray, int]:
        """Pseudo-transient continuation: the roots, and the iterations that they took.

        Implicit Euler steps of growing length follow the fast species' own relaxation. That
        leads to the stable, non-negative root, which plain Newton steps can miss.
        """
        roots = np.full((len(states), len(self.fast)), np.nan)
        rows = np.flatnonzero(np.isfinite(states).all(axis=1))
        t, states, step = t[rows], states[rows], np.full(len(rows), first_step)
        for iteration in range(budget):
            if len(rows) == 0:
                return roots, iteration
            with np.errstate(all="ignore"):
                moved, accepted, at_rest = self._step(t, states, step)
            states[np.ix_(accepted, self.fast)] = moved[accepted]
            done = accepted & at_rest & (step == LONGEST_STEP)
            roots[rows[done]] = moved[done]
            step = np.where(accepted, np.minimum(step * 30, LONGEST_STEP), step / 7)
            rows, t, states, step = rows[~done], t[~done], states[~done], step[~done]
        return roots, budget

    def _step(
        self, t: np.ndarray, states: np.ndarray, step: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The fast species a step later, whether the step is sound, and whether that is a root."""
        fast = states[:, self.fast]
        rates, jacobian = self._fast_kinetics(t, states)
        restoring, speed = self._restoring(jacobian)
        rates += speed * ((self.model.initial[self.fast] - fast) @ self._totals)
        matrix = self._damped(restoring, step[:, None])
        inverse = _inverse(matrix)
        moved = fast + _apply(inverse, rates)

        noise = 1e-30 * np.abs(states).max(axis=1, keepdims=True)
        # A small overshoot below zero is rounding, on the way to a root at zero.
        lowest = -1e-12 * fast.max(axis=1, keepdims=True) - noise
        accepted = ((moved >= lowest) & np.isfinite(moved)).all(axis=1)
        # A step longer than an unstable mode's time would run against it, to an unstable root.
        accepted[accepted] = _is_stable(matrix[accepted], inverse[accepted])
        moved = np.maximum(moved, 0)

        blur = ROUNDING * _apply(np.abs(inverse), _apply(np.abs(jacobian), moved))
        tolerance = LAST_CORRECTION * moved + blur + noise
        is_settled = np.abs(moved - fast) <= tolerance
        is_balanced = np.abs(rates) <= _apply(np.abs(restoring), tolerance)
        is_sharp = blur <= MOST_BLUR * moved + noise
        return moved, accepted, (is_settled & is_balanced & is_sharp).all(axis=1)

    def _fast_kinetics(self, t: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fast species' rates, and the Jacobian of those by the fast species."""
        system, fast = self.model.system, self.fast
        return system.rhs(t, states)[:, fast], system.jacobian_among(fast, t, states)

    def _restoring(self, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """-J with the totals held, and the weight that it gives to them."""
        speed = np.abs(_diagonal(jacobian)).max(axis=1, keepdims=True) + 1 / self.model.span
        return speed[:, :, None] * self._totals - jacobian, speed

    def _damped(self, restoring: np.ndarray, step: np.ndarray | float) -> np.ndarray:
        """I/h - J."""
        matrix = restoring.copy()
        diagonal = _diagonal(matrix)
        diagonal += MARGIN * np.abs(diagonal) + 1 / (step * self.model.span)
        return matrix


def _is_stable(matrices: np.ndarray, inverses: np.ndarray) -> np.ndarray:
    """Whether all eigenvalues have a positive real part."""
    # They do if some scaling makes the diagonal dominant, which is far cheaper to find out.
    worst_case = -np.abs(matrices)
    _diagonal(worst_case)[:] = _diagonal(matrices)
    is_plain = (worst_case == matrices).all()
    is_stable = ((inverses if is_plain else _inverse(worst_case)).sum(axis=2) > 0).all(axis=1)
    if len(rows := np.flatnonzero(~is_stable)):
        # Rounding hides the small eigenvalues, which are the large ones of the inverse.
        values = np.linalg.eigvals(np.nan_to_num([matrices[rows], inverses[rows]]))
        lowest = -1e-10 * np.abs(values).max(axis=2, keepdims=True)
        is_stable[rows] = (values.real > lowest).all(axis=(0, 2))
    return is_stable


def _apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("bij,bj->bi", matrices, vectors)


def _diagonal(matrices: np.ndarray) -> np.ndarray:
    """A view that can be written to."""
    return np.einsum("bii->bi", matrices)


def _inverse(matrices: np.ndarray) -> np.ndarray:
    """A singular matrix gives NaN and leaves the rest of the batch alone."""
    if matrices.shape[-1] == 1:
        return 1 / matrices
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        regular = np.linalg.slogdet(matrices)[0] != 0
        inverses = np.full_like(matrices, np.nan)
        inverses[regular] = np.linalg.inv(matrices[regular])
        return inverses
