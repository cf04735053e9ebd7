"""The `reference` and `predict` commands."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harness import store
from problems.errors import InputError, located
from problems.problem import Problem, load_problem
from problems.system import Conditions
from problems.tasks import SolveTask, make_task

if TYPE_CHECKING:  # imported when needed, so that `reference` starts without torch
    from methods.contract import Surrogate
    from methods.plugins import Plugin


class Sheet(NamedTuple):
    header: list[str]
    rows: list[list[float]]


def reference_sheet(source: str | Path, times: Sequence[float], changes: Conditions) -> Sheet:
    problem = load_problem(source, changes, default_end=max(times) or 1.0)
    if names := list(problem.definition.guessed):
        raise InputError(
            f"{source}: {names[0]} is unknown, so there is no reference solution. Give it a value "
            f"under [parameters], or with --param {names[0]}=VALUE."
        )
    return _sheet(problem, times, problem.reference(np.array(times)))


def prediction_sheet(
    folder: Path,
    times: Sequence[float],
    conditions: Conditions,
    extrapolate: bool,
    plugins: "list[Plugin]",
) -> Sheet:
    from methods.contract import DivergedError, OutOfBudgetError

    problem, surrogate = stored_surrogate(folder, plugins)
    start, end = problem.model.t_start, problem.model.t_end
    if min(times) < start:
        raise InputError(f"t = {min(times):g} is before the start, {start:g}.")
    if max(times) > end and not extrapolate:
        raise InputError(
            f"t = {max(times):g} is after the end of training, {end:g}; add --extrapolate to "
            "predict there anyway."
        )
    with located("--param"):
        problem.definition.changed(conditions)
    ordered, position = np.unique(times, return_inverse=True)
    with located(folder):
        try:
            states = surrogate.predict(ordered, conditions or None)
        except (DivergedError, OutOfBudgetError) as error:
            raise InputError(f"no prediction: {error}.") from None
    return _sheet(problem, times, states[position], conditions)


def stored_surrogate(folder: Path, plugins: "list[Plugin]") -> "tuple[Problem, Surrogate]":
    import safetensors.torch

    from methods.registry import find_method

    record = store.load_run(folder).record
    if not (folder / store.WEIGHTS).exists():
        if record.status != "ok":
            raise InputError(f"{folder} has no surrogate: {record.status}, {record.reason}.")
        raise InputError(f"{folder} is stored without weights; make them with: {record.command}")
    problem = load_problem(folder / store.PROBLEM)
    with located(folder):
        method = find_method(record.method, plugins)(**record.settings)
        task = make_task(problem, method.track)
        if isinstance(task, SolveTask) and record.qss:  # the weights belong to that very choice
            task = replace(task, auto_qss=tuple(record.qss))
        surrogate = method.build(task)
        try:
            surrogate.load(safetensors.torch.load_file(folder / store.WEIGHTS))
        except safetensors.SafetensorError as error:
            raise InputError(f"{store.WEIGHTS} is damaged: {error}.") from None
        except RuntimeError:
            raise InputError(f"{record.method} has changed since this run; run it again.") from None
    return problem, surrogate


def _sheet(
    problem: Problem,
    times: Sequence[float],
    states: np.ndarray,
    conditions: Conditions | None = None,
) -> Sheet:
    names, values = problem.printed(np.array(times), states, conditions)
    return Sheet(["t", *names], np.column_stack([times, values]).tolist())
