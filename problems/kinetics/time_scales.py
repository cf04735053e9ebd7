"""Time scales along a solution."""

import numpy as np

from problems.kinetics.system import System


def lifetimes(system: System, times: np.ndarray, states: np.ndarray) -> np.ndarray:
    """-1 / J_ii, a row per time: how soon a species forgets a nudge. Infinite if it never does."""
    decay = -np.array(
        [system.jacobian(t, y).diagonal() for t, y in zip(times, states, strict=True)]
    )
    with np.errstate(divide="ignore", over="ignore"):
        return np.where(decay > 0, 1 / decay, np.inf)


def fastest_rates(system: System, times: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The Jacobian's largest eigenvalue in size, at each time."""
    jacobians = (np.nan_to_num(system.jacobian(t, y)) for t, y in zip(times, states, strict=True))
    return np.array([np.abs(np.linalg.eigvals(jacobian)).max() for jacobian in jacobians])
