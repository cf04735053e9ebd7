"""Finds the traces from which species grow. Those keep their relative error, so a solver's
absolute tolerance must resolve them, and two solvers that both fail to would agree."""

from collections.abc import Callable

import numpy as np

from problems.kinetics.system import Model
from problems.solvers.work import SolverError

#: An absolute tolerance, as a share of the trace from which a species grows.
OF_A_TRACE = 1e-9
#: The least share of the largest initial value that counts.
LEAST = 1e-100
#: A survey gives the size of a value that is this many times its absolute tolerance.
RESOLVED = 1e4
#: Entries of all the Jacobians that are looked at, and the species up to which a cycle is sought.
MOST_ENTRIES, MOST_COUPLED = 5_000_000, 30


def largest_start(model: Model) -> float:
    return np.abs(model.initial).max() or 1.0


def seeds(model: Model) -> np.ndarray:
    """How much there is of each species at the start, or else is soon made; infinity for none."""
    if model.system.resolution:
        return np.where(model.initial != 0, np.abs(model.initial), np.inf)
    with np.errstate(all="ignore"):
        made = model.span / 100 * model.system.rhs(model.t_start, model.initial)
    found = np.abs(np.where(model.initial != 0, model.initial, made))
    return np.where(found > 0, found.clip(min=LEAST * largest_start(model)), np.inf)


def surveyed(
    model: Model, times: np.ndarray, solve: Callable[[np.ndarray], np.ndarray], atol: float
) -> tuple[np.ndarray, np.ndarray]:
    """A rough solution, and for each species the least trough from which it grows, or infinity.

    `solve` goes from absolute tolerances to the states at `times`.
    """
    count, least = len(model.initial), LEAST * largest_start(model)
    if model.system.resolution:
        return solve(np.full(count, atol)), np.full(count, np.inf)
    try:
        states = solve(np.full(count, atol))
        troughs = _troughs(model, times, states)
        is_lost = troughs < RESOLVED * atol
    except SolverError:  # an error that took a trace below zero may have grown without bound
        if not (model.events or model.system.can_pulse):
            raise
        is_lost = np.ones(count, bool)
    if is_lost.any():
        states = solve(np.where(is_lost, least / RESOLVED, atol))
        troughs = _troughs(model, times, states)
        for index in np.flatnonzero(troughs < least):
            raise SolverError(f"{model.species[index]} grows from too small a trace")
    return states, troughs


def _troughs(model: Model, times: np.ndarray, states: np.ndarray) -> np.ndarray:
    sizes, count = np.abs(states), states.shape[1]
    is_trace = (sizes > 0) & (sizes < OF_A_TRACE * np.maximum.accumulate(sizes))
    if model.events:  # one may also seed a species for the first time
        seeded = model.events.set_species
        is_trace[:, seeded] = (sizes > 0)[:, seeded] & (sizes[:, seeded] < OF_A_TRACE * sizes.max())
    rows = np.flatnonzero(is_trace.any(axis=1))
    rows = rows[:: 1 + len(rows) * count**2 // MOST_ENTRIES]
    if len(rows) == 0:
        return np.full(count, np.inf)
    among = is_trace[rows, :, None] & is_trace[rows, None, :]
    with np.errstate(all="ignore"):
        slopes = np.nan_to_num(np.where(among, model.system.jacobian(times[rows], states[rows]), 0))
    growth = slopes.diagonal(axis1=1, axis2=2)
    if count <= MOST_COUPLED:
        modes = np.linalg.eigvals(slopes)
        growth = modes.real.max(axis=1, keepdims=True) - 1e-12 * np.abs(modes).max(axis=1)[:, None]
    grows = is_trace[rows] & (growth * (times[-1] - times[rows, None]) > 1)
    return np.where(grows, sizes[rows], np.inf).min(axis=0)
