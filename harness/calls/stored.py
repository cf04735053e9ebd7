"""`stiffbench.load`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.calls import arrays
from harness.calls.threads import share_out, thread_count
from harness.commands.loading import Loaded, load_surrogate
from harness.commands.solutions import check_times
from harness.text import texts_of
from methods.parts.flow.cell_stepper import CellStepper
from methods.parts.flow.guarded_stepper import Reason
from methods.plugins import Plugin
from problems.data.own_cells import SAME_VALUE
from problems.errors import InputError, require_known
from problems.flows.cells import Cells
from problems.readers.flow_cells.reading import DT_SLACK

Name = str | PathLike[str]


def load(run_folder: Name, *, threads: int = 1, plugins: Name | Sequence[Name] = ()) -> "Stored":
    """A stored run's surrogate. `threads` share the cells of a step, each with its own copy."""
    threads, files = thread_count(threads), [Plugin.read(name) for name in texts_of(plugins)]
    copies = [load_surrogate(folder := Path(str(run_folder)), files)]
    if isinstance(copies[0].surrogate, CellStepper):
        copies += [load_surrogate(folder, files) for _ in range(threads - 1)]
    return Stored(copies)


class Stored:
    """It has the calls of `Solver`. Only a run of the step track can `step`."""

    def __init__(self, copies: Sequence[Loaded]) -> None:
        self._copies, self._loaded = copies, copies[0]
        self._model = self._loaded.problem.model
        #: The columns of a state.
        self.species = list(self._model.species)
        #: The problem's own state.
        self.initial = self._model.initial.copy()
        self._one_call_at_a_time = Lock()

    @property
    def parameters(self) -> list[str]:
        """Those that varied between the cells of the training."""
        return list(self._loaded.stepper.task.varied)

    def step(
        self,
        /,
        states: ArrayLike,
        dt: ArrayLike,
        *,
        strictness: float = 1.0,
        why: bool = False,
        **parameters: Any,
    ) -> Any:
        """Each row of `states`, `dt` later. `dt` and each parameter are a number, or one per cell.

        `strictness` divides the errors that a guard passes. With `why` it returns a pair: the
        states, and for each cell "trusted" or the reason why the solver took it.
        """
        cells = self._cells(states, dt, parameters)
        strictness = arrays.number("strictness", strictness, 1)
        if why or strictness > 1:
            self._loaded.require_guard("why and strictness")
        after, reasons = np.empty(cells.states.shape), np.empty(len(cells), int)

        def work(loaded: Loaded, rows: slice) -> None:
            after[rows], reasons[rows] = loaded.stepped(cells[rows].copy(), strictness)

        with self._one_call_at_a_time:
            share_out(work, self._copies, len(cells))
        arrays.require_solved(after, "cells")
        rows = 0 if np.ndim(states) == 1 and len(cells) else slice(None)
        names = np.array([reason.name.lower() for reason in Reason])
        return (after[rows], names[reasons[rows]]) if why else after[rows]

    def trajectories(
        self, /, times: ArrayLike, *, extrapolate: bool = False, **conditions: Any
    ) -> np.ndarray:
        """With shape (conditions, times, species). A condition is a number, or one per trajectory.

        Times and conditions beyond those of the training need `extrapolate`.
        """
        model, problem = self._model, self._loaded.problem
        times, positions = arrays.output_times(times, model.t_start)
        check_times(problem, times, extrapolate)
        columns, count = arrays.condition_columns(problem.definition, model, conditions)
        arrays.starts(model, columns, count)
        rows = enumerate(arrays.table(columns, count).tolist())
        each = {f"row {row}": dict(zip(columns, values, strict=True)) for row, values in rows}
        with self._one_call_at_a_time:
            found = self._loaded.trajectories(times, each, extrapolate) if count else []
        states = np.reshape(found, (count, len(times), len(self.species)))[:, positions]
        arrays.require_solved(states, "trajectories")
        return states

    def _cells(self, states: Any, dt: Any, parameters: dict[str, Any]) -> Cells:
        task = self._loaded.stepper.task
        require_known("parameter of the rates", parameters, task.rate_parameters)
        if missing := [n for n in task.varied if n in task.forcing.names and n not in parameters]:
            raise InputError(f"give {', '.join(missing):.100}, as a cell has no clock to go by.")
        count = len(states := arrays.cell_states(task, states))
        columns = arrays.cell_parameters(task, parameters, count)
        usual = dict(zip(task.system.parameter_names, task.system.parameter_values, strict=True))
        for name in columns.keys() - {*task.varied}:
            if not np.allclose(columns[name], usual[name], SAME_VALUE, 0):
                raise InputError(f"{name} was {usual[name]:g} in all of the training; keep that.")
        varied = {name: columns.get(name, np.full(count, usual[name])) for name in task.varied}
        dt, (low, high) = arrays.cell_steps(dt, count), task.dt
        is_outside = (dt < low * (1 - DT_SLACK)) | (dt > high * (1 + DT_SLACK))
        arrays.refuse(is_outside, f"dt is outside the range of training, {low:g} to {high:g}.")
        return Cells(states, dt.clip(low, high), arrays.table(varied, count))
