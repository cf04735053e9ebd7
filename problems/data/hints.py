"""The solve track's task: the model, and rounded hints from the reference solution."""

import math

import numpy as np

from problems.kinetics.resting import is_resting
from problems.problem import Problem
from problems.tasks import SolveTask

#: Rounding turns a little below 10**0.5, a value that a problem may well start from or tend to.
OFF_THE_TIE = 1e-4


def solve_task(problem: Problem, with_auto_qss: bool = False) -> SolveTask:
    model = problem.model
    times = np.union1d(problem.survey_times, problem.grid)
    states = problem.solution_at(times)
    states = np.where(is_resting(model, times, states), model.initial, states)
    return SolveTask(
        **vars(model),
        t_first=float(problem.grid[problem.grid > model.t_start][0]),
        peak=nearest_power_of_ten(np.abs(states).max(axis=0)),
        change=nearest_power_of_ten(np.abs(states - model.initial).max(axis=0)),
        qss=tuple(problem.definition.qss),
        auto_qss=problem.auto_qss if with_auto_qss else (),
    )


def nearest_power_of_ten(values: np.ndarray) -> np.ndarray:
    """Zero stays zero. Each is read from text, as `10.0 ** x` differs between machines."""
    return np.array(
        [float(f"1e{round(math.log10(x) + OFF_THE_TIE)}") if x else 0.0 for x in values]
    )
