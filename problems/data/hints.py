"""The solve track's task: the model, and rounded hints from the reference solution."""

import numpy as np

from problems.problem import Problem
from problems.tasks import SolveTask


def solve_task(problem: Problem, with_auto_qss: bool = False) -> SolveTask:
    model = problem.model
    states = problem.solution_at(np.union1d(problem.survey_times, problem.grid))
    return SolveTask(
        **vars(model),
        t_first=float(problem.grid[problem.grid > model.t_start][0]),
        peak=nearest_power_of_ten(np.abs(states).max(axis=0)),
        change=nearest_power_of_ten(np.abs(states - model.initial).max(axis=0)),
        qss=tuple(problem.definition.qss),
        auto_qss=problem.auto_qss if with_auto_qss else (),
    )


def nearest_power_of_ten(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):  # zero stays zero
        return 10.0 ** np.round(np.log10(values))
