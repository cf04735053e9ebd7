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
    fault = None
    try:
        states = solve(np.full(count, atol))
        troughs = _troughs(model, times, states)
        is_lost = troughs < RESOLVED * atol
    except SolverError as error:  # an error that took a trace below zero may have grown unbounded
        fault, is_lost = error, np.ones(count, bool)
    if is_lost.any():
        try:
            states = solve(np.where(is_lost, least / RESOLVED, atol))
        except SolverError as error:
            raise fault or error from None  # the first try may have left this one no budget
        troughs = _troughs(model, times, states)
        for index in np.flatnonzero(troughs < least):
            raise SolverError(f"{model.species[index]} grows from too small a trace")
    return states, troughs


def _troughs(model: Model, times: np.ndarray, states: np.ndarray) -> np.ndarray:
    sizes, count = np.abs(states), states.shape[1]
    # An event or a pulse may also seed a species that has never been larger.
    peak = sizes.max() if model.events or model.system.can_pulse else sizes.max(axis=0)
    is_trace = (sizes > 0) & (sizes < OF_A_TRACE * peak)
    rows = np.flatnonzero(is_trace.any(axis=1))
    rows = rows[:: 1 + len(rows) * count**2 // MOST_ENTRIES]
    if len(rows) == 0:
        return np.full(count, np.inf)
    among = is_trace[rows, :, None] & is_trace[rows, None, :]
    with np.errstate(all="ignore"):
        slopes = np.nan_to_num(np.where(among, model.system.jacobian(times[rows], states[rows]), 0))
    growth = _growth(slopes) if count <= MOST_COUPLED else slopes.diagonal(axis1=1, axis2=2)
    foldings = growth * (times[-1] - times[rows, None])
    grows = is_trace[rows] & (foldings > 1)
    matters = grows & (sizes[rows] > OF_A_TRACE * peak * np.exp(-foldings.clip(min=0)))
    return np.where(grows & matters.any(axis=0), sizes[rows], np.inf).min(axis=0)


def _growth(slopes: np.ndarray) -> np.ndarray:
    """For each species, the rate of the fastest mode among those with which it forms a cycle."""
    reach = (slopes != 0) | np.eye(slopes.shape[1], dtype=bool)
    for _ in range(slopes.shape[1].bit_length()):
        reach = reach @ reach
    together = reach & reach.transpose(0, 2, 1)
    growth = slopes.diagonal(axis1=1, axis2=2).copy()
    for row, cycles in enumerate(together):
        for members in np.unique(cycles[cycles.sum(axis=1) > 1], axis=0):
            modes = np.linalg.eigvals(slopes[row][np.ix_(members, members)])
            growth[row, members] = modes.real.max() - 1e-12 * np.abs(modes).max()  # less rounding
    return growth
