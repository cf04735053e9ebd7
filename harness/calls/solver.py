"""`stiffbench.solver`. Nothing here imports torch."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.calls import arrays
from harness.calls.stretch import Stretch
from harness.calls.threads import share_out, thread_count
from harness.settable import require_settable, with_numbers_for
from problems.errors import InputError, located
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.kinetics.symbolic import rate_parameters
from problems.kinetics.system import Model
from problems.problem import Problem, load_problem
from problems.solvers.batches import TrajectorySolver, generate_solver
from problems.solvers.settings import CAREFUL_RTOL, SolverSettings
from problems.solvers.signs import CLEARLY_NEGATIVE, with_true_signs
from problems.solvers.work import SolverError
from problems.tasks.standalone import (
    FLOOR,
    LOOSEST_SAFE_RTOL,
    MOST_UNDERSHOOT,
    cell_settings,
    tolerance_floors,
)

RTOL, TIGHTEST_RTOL, LOOSEST_RTOL = 1e-6, 1e-13, 0.99


def solver(
    problem: str | PathLike[str],
    rtol: float = RTOL,
    *,
    params: Mapping[str, float] | None = None,
    threads: int = 1,
    floor: float = FLOOR,
) -> "Solver":
    """The generated solver. An `rtol` above 0.03 counts as that.

    Below `floor` times its size, a species' tolerance is absolute. A gas's mass fractions have the
    size 1. Other sizes come from the problem's own solution, so lower `floor` for cells that hold
    far less.
    """
    rtol = min(arrays.number("rtol", rtol, TIGHTEST_RTOL, LOOSEST_RTOL), LOOSEST_SAFE_RTOL)
    floor, threads = arrays.number("floor", floor, 1e-100, 1), thread_count(threads)
    if not isinstance(params := params or {}, Mapping):
        raise InputError(f"params must map names to numbers, not be {params!r:.60}.")
    changes = {str(name): arrays.number(name, value) for name, value in params.items()}
    loaded = load_problem(str(problem), changes, default_end=1.0)
    for name in loaded.definition.guessed:
        raise InputError(f"{problem}: {name} is unknown; give it a value in params.")
    return Solver(loaded, loaded.model, rtol, tolerance_floors(loaded.model, floor), threads)


class Solver:
    """A row that fails is tried again more tightly, then by CVODE, and then raises an error."""

    def __init__(
        self, problem: Problem, model: Model, rtol: float, floors: np.ndarray, threads: int
    ) -> None:
        self._problem, self._model, self._threads = problem, model, threads
        self._rtol, self._careful_rtol, self._floors = rtol, min(rtol, CAREFUL_RTOL), floors
        #: The columns of a state.
        self.species = list(self._model.species)
        #: The problem's own state.
        self.initial = self._model.initial.copy()
        #: By the names of a call's parameters: the careful one, and then one for each thread.
        self._cell_solvers: dict[tuple[str, ...], list[CellSolver]] = {}
        self._with_numbers: dict[frozenset[str], Solver] = {}
        self._one_call_at_a_time = Lock()
        generate_solver(self._model, rtol, rtol * floors)  # once, and not in each thread

    def __reduce__(self) -> tuple[Any, ...]:
        return Solver, (self._problem, self._model, self._rtol, self._floors, self._threads)

    @cached_property
    def parameters(self) -> list[str]:
        """Those that the rates depend on. The others only decide initial values."""
        return list(rate_parameters(self._model.system))

    def step(
        self, /, states: ArrayLike, dt: ArrayLike, *, t: ArrayLike | None = None, **parameters: Any
    ) -> np.ndarray:
        """Each row of `states`, `dt` later. Rates that depend on time need the start time `t`.

        `dt`, `t` and each parameter are a number, or one per cell. Cells with the same `t` and `dt`
        are solved together, which is far faster. A parameter that is left out has the problem's
        value, and a number for one that is a formula replaces it. A gas has its `pressure`, or at
        constant volume its `density`.
        """
        with self._one_call_at_a_time:
            found = self._taking(parameters)._step(states, dt, t, parameters)
        arrays.require_solved(found, "cells")
        return found[0] if np.ndim(states) == 1 and len(found) else found

    def trajectories(self, /, times: ArrayLike, **conditions: Any) -> np.ndarray:
        """With shape (conditions, times, species), from the problem's start on.

        A condition is an initial value or a parameter: a number, or one per trajectory.
        """
        with self._one_call_at_a_time:
            found = self._taking(conditions)._trajectories(times, conditions)
        arrays.require_solved(found, "trajectories")
        return found

    def _taking(self, names: Collection[str]) -> "Solver":
        """A number for a parameter that is a formula replaces it, which changes the equations."""
        defined = self._problem.definition.parameters.keys() & names
        if not (formulas := frozenset(defined.difference(self._model.system.parameter_names))):
            return self
        if formulas not in self._with_numbers:
            model, effort = with_numbers_for(formulas, self._problem), (self._rtol, self._floors)
            self._with_numbers[formulas] = Solver(self._problem, model, *effort, self._threads)
        return self._with_numbers[formulas]

    def _step(self, states: Any, dt: Any, t: Any, parameters: Mapping[str, Any]) -> np.ndarray:
        model = self._model
        if model.events:
            raise InputError("a cell has no history, so it can have no events; use trajectories.")
        count = len(states := arrays.cell_states(model, states))
        columns = arrays.cell_parameters(model, parameters, count)
        cells = Cells(states, arrays.cell_steps(dt, count), arrays.table(columns, count))
        cells, (careful, *solvers) = cells.lifted(model), self._solvers_for(tuple(columns))
        starts = None if t is None else arrays.per_row("t", t, count)
        if model.system.depends_on_time:
            if starts is None:
                raise InputError("the rates depend on time; give the cells' start time as t.")
            return self._step_in_time(cells, tuple(columns), starts)
        after = np.empty(states.shape)

        def work(solve: CellSolver, rows: slice) -> None:
            after[rows], failed = solve.first_try(cells[rows])
            after[rows][failed] = np.nan

        share_out(work, solvers, count)
        lowest = np.where(model.is_signed, -np.inf, -MOST_UNDERSHOOT * self._rtol * self._floors)
        if len(again := np.flatnonzero(~(after >= lowest).all(axis=1))):
            after[again] = careful(cells[again])
        return after

    def _solvers_for(self, varied: tuple[str, ...]) -> list[CellSolver]:
        if varied not in self._cell_solvers:
            require_settable(self._model, varied)
            self._cell_solvers[varied] = [
                CellSolver(self._model, varied, cell_settings(rtol, self._floors))
                for rtol in [self._careful_rtol, *[self._rtol] * self._threads]
            ]
        return self._cell_solvers[varied]

    def _step_in_time(
        self, cells: Cells, varied: tuple[str, ...], starts: np.ndarray
    ) -> np.ndarray:
        """Cells with the same start and end are trajectories, which stop at the same switches."""
        model, ends = self._model, starts + cells.dt
        after, parameters = cells.states.copy(), cells.parameters(model, varied)
        first, last = starts.min(initial=model.t_start), ends.max(initial=model.t_end)
        whole, together = replace(model, t_start=first, t_end=last), defaultdict(list)
        for row in np.flatnonzero(ends > starts):
            together[starts[row], ends[row]].append(row)
        for (start, end), rows in together.items():
            stretch, times = Stretch.of(whole, start, end), np.array([end])
            after[rows] = self._solved(stretch, times, after[rows], parameters[rows])[:, 0]
        return after

    def _trajectories(self, times: Any, conditions: Mapping[str, Any]) -> np.ndarray:
        model, definition = self._model, self._problem.definition
        times, positions = arrays.output_times(times, model.t_start)
        columns, count = arrays.condition_columns(definition, model, conditions)
        starts = arrays.starts(model, columns, count)
        model = replace(model, t_end=max(model.t_end, times[-1]))
        states = self._solved(model, times, *starts)

        # Other conditions may take another species below zero, where its rates then change.
        lowest = states.min(axis=1) + CLEARLY_NEGATIVE * np.abs(states).max(axis=1)
        is_negative = (lowest < 0) & ~model.is_signed
        if rows := sorted({column.argmax() for column in is_negative.T if column.any()}):
            cases = [{name: float(column[row]) for name, column in columns.items()} for row in rows]
            with located(self._problem.source):
                signed = with_true_signs(model, times[-1], definition.hash_on(None), cases)
            if signed.signed != model.signed:
                states = self._solved(signed, times, *starts)
        return states if np.array_equal(positions, range(len(times))) else states[:, positions]

    def _solved(
        self, model: Model, times: np.ndarray, initial: np.ndarray, parameters: np.ndarray
    ) -> np.ndarray:
        """With NaN in the rows that fail."""
        careful, *solvers = (
            TrajectorySolver(model, times, SolverSettings(rtol, rtol * self._floors))
            for rtol in [self._careful_rtol, *[self._rtol] * self._threads]
        )
        states = np.full((len(initial), len(times), len(self.species)), np.nan)

        def work(solve: TrajectorySolver, rows: slice) -> None:
            with suppress(SolverError):
                states[rows] = solve.first_try(initial[rows], parameters[rows])[0]

        share_out(work, solvers, len(initial))
        for row in np.flatnonzero(~np.isfinite(states[:, -1]).all(axis=1)):
            with suppress(SolverError):  # on one thread, as CVODE may share Cantera's gas
                states[row] = careful(initial[[row]], parameters[[row]])[0]
        return states
