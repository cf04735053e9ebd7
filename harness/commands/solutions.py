"""The `reference` and `predict` commands."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness import store
from harness.options import numbers, single_conditions
from harness.report.text import csv_text
from problems.errors import InputError, located
from problems.problem import Problem, load_problem
from problems.tasks import SolveTask, make_task


def print_reference(source: str, listed_times: str, changes: Sequence[str]) -> None:
    times = _times(listed_times)
    problem = load_problem(source, single_conditions(changes))
    _print_states(problem, times, problem.reference(times))


def print_prediction(
    folder: Path, listed_times: str, changes: Sequence[str], extrapolate: bool
) -> None:
    times, conditions = _times(listed_times), single_conditions(changes)
    record = store.load_run(folder).record
    if not (folder / store.WEIGHTS).exists():
        if record.status != "ok":
            raise InputError(f"{folder} has no surrogate: {record.status}, {record.reason}.")
        raise InputError(f"{folder} is stored without weights; make them with: {record.command}")
    problem = load_problem(folder / store.PROBLEM)
    start, end = problem.model.t_start, problem.model.t_end
    if times.min() < start:
        raise InputError(f"t = {times.min():g} is before the start, {start:g}.")
    if times.max() > end and not extrapolate:
        raise InputError(
            f"t = {times.max():g} is after the end of training, {end:g}; add --extrapolate to "
            "predict there anyway."
        )
    with located("--param"):
        problem.definition.changed(conditions)

    # Imported here, so that `reference` starts without torch.
    import safetensors.torch

    from methods.contract import DivergedError, OutOfBudgetError
    from methods.registry import find_method

    with located(folder):
        method = find_method(record.method)(**record.settings)
        task = make_task(problem, method.track)
        if isinstance(task, SolveTask) and record.qss:  # the weights belong to that very choice
            task = replace(task, auto_qss=tuple(record.qss))
        surrogate = method.build(task)
        ordered, position = np.unique(times, return_inverse=True)
        try:
            surrogate.load(safetensors.torch.load_file(folder / store.WEIGHTS))
            states = surrogate.predict(ordered, conditions or None)
        except safetensors.SafetensorError as error:
            raise InputError(f"{store.WEIGHTS} is damaged: {error}.") from None
        except (DivergedError, OutOfBudgetError) as error:
            raise InputError(f"no prediction: {error}.") from None
    _print_states(problem, times, states[position])


def _times(listed: str) -> np.ndarray:
    return np.array(numbers("--times", listed.strip(", ").split(",")))


def _print_states(problem: Problem, times: np.ndarray, states: np.ndarray) -> None:
    rows = np.column_stack([times, states]).tolist()
    sys.stdout.write(csv_text(["t", *problem.model.species], rows))
