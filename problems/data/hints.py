"""The solve track's task: the model, with rounded hints from the reference solution or without."""

from dataclasses import replace

import numpy as np

from problems.errors import InputError
from problems.kinetics.resting import is_resting
from problems.problem import Problem
from problems.tasks import SolveTask
from problems.tasks.sizes import nearest_power_of_ten, stated_sizes


def solve_task(problem: Problem, with_auto_qss: bool = False) -> SolveTask:
    model = problem.declared
    peak, change = stated_sizes(model)
    task = SolveTask(
        **vars(model),
        t_first=float(problem.grid[problem.grid > model.t_start][0]),
        peak=peak,
        change=change,
        qss=tuple(problem.definition.qss),
        has_hints=False,
    )
    return _with_hints(task, problem, with_auto_qss) if problem.definition.solve.hints else task


def require_same_rates(task: SolveTask, problem: Problem) -> None:
    """Below zero, a rate holds as written only in a signed species, and a solve may find some."""
    if found := [name for name in problem.model.signed if name not in task.signed]:
        times = problem.survey_times
        states = problem.solution_at(times)
        given, true = (model.system.rhs(times, states) for model in (task, problem.model))
        if not np.allclose(given, true, atol=1e-9 * np.abs(true).max(axis=0)):
            raise InputError(
                f"{problem.source}: only a classical solve shows that {', '.join(found)} may be "
                "negative. To run without hints, add that to `signed`."
            )


def _with_hints(task: SolveTask, problem: Problem, with_auto_qss: bool) -> SolveTask:
    model = problem.model
    times = np.union1d(problem.survey_times, problem.grid)
    states = problem.solution_at(times)
    states = np.where(is_resting(model, times, states), model.initial, states)
    return replace(
        task,
        **vars(model),
        peak=nearest_power_of_ten(np.abs(states).max(axis=0)),
        change=nearest_power_of_ten(np.abs(states - model.initial).max(axis=0)),
        auto_qss=problem.auto_qss if with_auto_qss else (),
        has_hints=True,
    )
