"""The `reference` and `predict` commands."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harness import store
from harness.case import make_task
from problems.errors import InputError, located
from problems.problem import Problem, load_problem
from problems.readers.tables.measurements import read_conditions
from problems.schema.values import Conditions
from problems.tasks import EmulateTask, SolveTask

if TYPE_CHECKING:  # imported when needed, so that `reference` starts without torch
    from methods.contract import Surrogate
    from methods.plugins import Plugin

MOST_NUMBERS = 50_000_000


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
    times: Sequence[float] | None,
    conditions: Conditions,
    listed: Path | Sequence[Conditions] | None,
    extrapolate: bool,
    plugins: "Sequence[Plugin]",
) -> Sheet:
    """`conditions` apply to every trajectory. `listed` has a row of more for each."""
    problem, surrogate = stored_surrogate(folder, plugins)
    wanted = problem.grid if times is None else np.array(times)
    _check_times(problem, wanted, extrapolate)
    with located("--param"):
        problem.definition.changed(conditions)
    rows: dict[str, Conditions] = {"--param": {}}
    if isinstance(listed, Path):
        with located(listed):
            rows = {
                f"{listed}: line {n}": r
                for n, r in read_conditions(listed, problem.definition).items()
            }
    elif listed is not None:
        rows = {f"conditions: row {n}": row for n, row in enumerate(listed, 1)}
    if len(rows) * len(wanted) * len(problem.model.species) > MOST_NUMBERS:
        raise InputError(f"that is over {MOST_NUMBERS:,} numbers; ask for fewer --times or rows.")

    ordered, position = np.unique(wanted, return_inverse=True)
    each = {place: {**conditions, **row} for place, row in rows.items()}
    trajectories = _trajectories(problem, surrogate, ordered, each, extrapolate)
    sheets = [
        _sheet(problem, wanted, y[position], own)
        for y, own in zip(trajectories, each.values(), strict=True)
    ]
    if listed is None:
        return sheets[0]
    lines = [[number, *line] for number, sheet in enumerate(sheets, 1) for line in sheet.rows]
    return Sheet(["trajectory", *sheets[0].header], lines)


def _check_times(problem: Problem, times: np.ndarray, extrapolate: bool) -> None:
    start, end = problem.model.t_start, problem.model.t_end
    if times.min() < start:
        raise InputError(f"t = {times.min():g} is before the start, {start:g}.")
    if times.max() > end and not extrapolate:
        raise InputError(
            f"t = {times.max():g} is after the end of training, {end:g}; add --extrapolate to "
            "predict there anyway."
        )


def _trajectories(
    problem: Problem,
    surrogate: "Surrogate",
    times: np.ndarray,
    each: Mapping[str, Conditions],
    extrapolate: bool,
) -> Sequence[np.ndarray]:
    from methods.contract import DivergedError, OutOfBudgetError
    from methods.parts.emulator import Emulator

    found = []
    try:
        for place, conditions in each.items():
            with located(place):
                if isinstance(surrogate, Emulator):
                    found.append(_row_in_range(surrogate.task, conditions, extrapolate))
                else:
                    problem.definition.changed(conditions)
                    found.append(surrogate.predict(times, conditions or None))
        if isinstance(surrogate, Emulator):
            found = list(surrogate.predict_many(times, np.array(found)).astype(float))
    except (DivergedError, OutOfBudgetError) as error:
        raise InputError(f"no prediction: {error}.") from None
    return found


def _row_in_range(task: EmulateTask, conditions: Conditions, extrapolate: bool) -> np.ndarray:
    box, row = task.box, task.row_of(conditions)
    for column in np.flatnonzero(~box.contains(row)):
        name, value = box.names[column], row[column]
        if box.is_log[column] and value <= 0:
            raise InputError(f"{name} = {value:g} must be positive, as its scale is logarithmic.")
        if not extrapolate:
            raise InputError(
                f"{name} = {value:g} is outside the range of training, {box.low[column]:g} to "
                f"{box.high[column]:g}; add --extrapolate to predict there anyway."
            )
    return row


def stored_surrogate(folder: Path, plugins: "Sequence[Plugin]") -> "tuple[Problem, Surrogate]":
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
    times: Sequence[float] | np.ndarray,
    states: np.ndarray,
    conditions: Conditions | None = None,
) -> Sheet:
    names, values = problem.printed(np.array(times), states, conditions)
    return Sheet(["t", *names], np.column_stack([times, values]).tolist())
