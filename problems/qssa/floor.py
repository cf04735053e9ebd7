"""What a reduction costs: the error of the reduced system, solved accurately."""

from collections.abc import Sequence

import numpy as np

from problems.answer import Answer
from problems.cache import cached
from problems.qssa.reduced_system import reduced_model
from problems.qssa.reduction import Reduction
from problems.solvers.integrate import integrate
from problems.solvers.work import SolverError, capped

FLOOR_RTOL = 1e-7
#: A reduced system that takes more evaluations than this counts as not solvable.
MOST_EVALUATIONS = 10_000


def qss_floor(answer: Answer, qss: Sequence[str]) -> float:
    """`nrmse_major` of the reduced system solved exactly; infinite if it has no solution."""
    return answer.nrmse_major(reduced_solution(answer, qss))


def reduced_solution(answer: Answer, qss: Sequence[str]) -> np.ndarray:
    """Every species on the grid; NaN if the reduced system cannot be solved."""
    states = reduced_solution_by(answer, qss, "LSODA")
    # LSODA gives up at a trial step that has no root. BDF takes a shorter one.
    return states if np.isfinite(states).all() else reduced_solution_by(answer, qss, "BDF")


def reduced_solution_by(answer: Answer, qss: Sequence[str], solver: str) -> np.ndarray:
    key = f"{answer.key} reduced by {sorted(qss)} with {solver}"
    return cached(key, answer.times, lambda: _solve_reduced(answer, qss, solver))


def _solve_reduced(answer: Answer, qss: Sequence[str], solver: str) -> np.ndarray:
    reduction = Reduction(answer.model, qss)
    if len(reduction.slow) == 0:
        return np.full_like(answer.states, np.nan)
    model = reduced_model(reduction)
    counted = capped(model.system.rhs, MOST_EVALUATIONS)

    def rhs(t: float, y: np.ndarray) -> np.ndarray:
        rates = counted(t, y)
        if solver == "LSODA" and not np.isfinite(rates).all():
            raise SolverError("the reduced system has no solution")
        return rates

    size = np.where(answer.peak > 0, answer.peak, answer.peak.max())[reduction.slow]
    try:
        slow = integrate(model, answer.times, solver, FLOOR_RTOL, 1e-6 * FLOOR_RTOL * size, rhs)
    except SolverError:
        return np.full_like(answer.states, np.nan)
    return reduction.trajectory(answer.times, slow)
