"""Chooses QSS species, and measures what a choice costs."""

from collections.abc import Sequence

import numpy as np

from problems.answer import Answer
from problems.cache import cached
from problems.dynamics import lifetimes
from problems.qssa import Reduction
from problems.reduced import reduced_model
from problems.solvers import SolverError, integrate

#: A candidate lives at most this share of the time since the start, at this share of the grid.
SHORT_LIFE, MOSTLY = 0.1, 0.8
#: The floor that a choice may have; the second serves where no species meets the first.
ACCEPTED_FLOORS = (1e-3, 1e-2)
FLOOR_RTOL = 1e-7
#: A reduced system that takes more evaluations than this counts as not solvable.
MOST_EVALUATIONS = 10_000
#: The search solves at most this many reduced systems.
MOST_TRIALS = 24


def choose_qss(answer: Answer) -> tuple[str, ...]:
    """Short-lived species, as far as the reduced system stays solvable and accurate."""
    candidates, tried = short_lived(answer), dict[frozenset[str], float]()

    def floor_of(qss: list[str]) -> float:
        if frozenset(qss) not in tried and len(tried) < MOST_TRIALS:
            tried[frozenset(qss)] = answer.nrmse_major(_cached_solution(answer, qss, "LSODA"))
        return tried.get(frozenset(qss), np.inf)

    def extend(kept: list[str], offered: list[str], floor: float) -> list[str]:
        """Takes all that is offered if that works, and otherwise tries each half in turn."""
        if not offered or floor_of(kept + offered) <= floor:
            return kept + offered
        if len(offered) == 1:
            return kept
        half = len(offered) // 2
        return extend(extend(kept, offered[:half], floor), offered[half:], floor)

    for floor in ACCEPTED_FLOORS:
        if chosen := extend([], candidates, floor):
            return tuple(name for name in answer.model.species if name in chosen)
    return ()


def short_lived(answer: Answer) -> list[str]:
    """From the shortest-lived on."""
    model = answer.model
    later = answer.times > model.t_start
    times = answer.times[later]
    shares = lifetimes(model.system, times, answer.states[later]) / (times - model.t_start)[:, None]
    typical = np.quantile(shares, MOSTLY, axis=0, method="lower")
    can_be_fast = answer.is_amount & ~model.is_signed
    return [
        model.species[index]
        for index in np.argsort(typical, kind="stable")
        if typical[index] <= SHORT_LIFE and answer.changing[index] and can_be_fast[index]
    ]


def qss_floor(answer: Answer, qss: Sequence[str]) -> float:
    """`nrmse_major` of the reduced system solved exactly; infinite if it has no solution."""
    return answer.nrmse_major(reduced_solution(answer, qss))


def reduced_solution(answer: Answer, qss: Sequence[str]) -> np.ndarray:
    """Every species on the grid; NaN if the reduced system cannot be solved."""
    states = _cached_solution(answer, qss, "LSODA")
    # LSODA gives up at a trial step that has no root. BDF takes a shorter one.
    return states if np.isfinite(states).all() else _cached_solution(answer, qss, "BDF")


def _cached_solution(answer: Answer, qss: Sequence[str], solver: str) -> np.ndarray:
    key = f"{answer.key} reduced by {sorted(qss)} with {solver}"
    return cached(key, answer.times, lambda: _solve_reduced(answer, qss, solver))


def _solve_reduced(answer: Answer, qss: Sequence[str], solver: str) -> np.ndarray:
    reduction = Reduction(answer.model, qss)
    if len(reduction.slow) == 0:
        return np.full_like(answer.states, np.nan)
    model, budget = reduced_model(reduction), iter(range(MOST_EVALUATIONS))

    def rhs(t: float, y: np.ndarray) -> np.ndarray:
        rates = model.system.rhs(t, y)
        if next(budget, None) is None or (solver == "LSODA" and not np.isfinite(rates).all()):
            raise SolverError("the reduced system has no solution")
        return rates

    size = np.where(answer.peak > 0, answer.peak, answer.peak.max())[reduction.slow]
    try:
        slow = integrate(model, answer.times, solver, FLOOR_RTOL, 1e-6 * FLOOR_RTOL * size, rhs)
    except SolverError:
        return np.full_like(answer.states, np.nan)
    return reduction.trajectory(answer.times, slow)
