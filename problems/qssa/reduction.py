"""The quasi-steady-state reduction of any system.

The fast species leave the state. Wherever the slow species are, the fast ones sit at the
stable, non-negative root of their own rates of change.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from problems.kinetics.system import Model
from problems.qssa.root_search import RootSearch


class Reduction:
    def __init__(self, model: Model, qss: Sequence[str]) -> None:
        self.model = model
        listed = np.isin(model.species, qss)
        is_fast = listed | _bound_by_laws(model.system.conservation_laws, listed)
        self.fast = np.flatnonzero(is_fast)
        self.slow = np.flatnonzero(~is_fast)
        self.search = RootSearch(model, is_fast)

    @property
    def starts_singular(self) -> bool:
        """Whether there is no root at the initial values, as when a sink has yet to form."""
        model = self.model
        state = self.complete(np.array([model.t_start]), model.initial[None, self.slow])
        return not np.isfinite(state).all()

    def complete(
        self, t: np.ndarray, slow: np.ndarray, guess: np.ndarray | None = None, afar: bool = True
    ) -> np.ndarray:
        """Full states from slow ones, a row each. Fast species with no root are NaN.

        `guess` holds fast species near the root, such as those of an earlier call. Where that
        fails, `afar` allows the longer search from the initial values.
        """
        states = np.tile(self.model.initial, (len(slow), 1))
        states[:, self.slow] = slow
        roots = np.full((len(slow), len(self.fast)), np.nan)
        if guess is not None:
            near = states.copy()
            near[:, self.fast] = guess
            roots = self.search.from_guess(t, near)
        if afar and (missing := np.isnan(roots[:, 0])).any():
            roots[missing] = self.search.from_afar(t[missing], states[missing])
        states[:, self.fast] = roots
        return states

    def trajectory(self, times: np.ndarray, slow: np.ndarray) -> np.ndarray:
        """Every species along a solution of the reduced system. The start is the initial values."""
        later = times > self.model.t_start
        states = np.tile(self.model.initial, (len(times), 1))
        states[later] = self.complete(times[later], self.model.folded(slow[later], self.slow))
        states[np.ix_(later, self.slow)] = slow[later]
        return states

    def rhs(self, t: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The reduced right-hand side, at states from `complete`."""
        with np.errstate(all="ignore"):
            return self.model.system.rhs(t, states)[:, self.slow]

    def jacobian(self, t: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Of `rhs` by the slow species, with the root moving as they do."""
        with np.errstate(all="ignore"):
            full = self.model.system.jacobian(t, states)
            of_fast, of_slow = full[:, self.fast], full[:, self.slow]
            # The implicit function theorem.
            response = self.search.response(of_fast[:, :, self.fast], of_fast[:, :, self.slow])
            return of_slow[:, :, self.slow] + of_slow[:, :, self.fast] @ response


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
