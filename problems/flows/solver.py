"""Solves the chemistry step of many cells, each with its own dt and parameters."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from problems.flows.cells import Cells
from problems.kinetics.system import Model
from problems.solvers.batches import generate_solver
from problems.solvers.compiled import for_any_span
from problems.solvers.rosenbrock.jobs import Jobs
from problems.solvers.rosenbrock.machine_code import MachineCode
from problems.solvers.rosenbrock.rodas import FINISHED, MOST_GROWTH, PIECE, PROGRESS, RUNNING
from problems.solvers.work import SolverError, steps_allowed

#: Cells in one table of jobs, which then stays in the processor's cache.
PER_CALL = 1024
NO_OUTPUTS = np.array([np.inf])
TAIL = PIECE + PROGRESS


@dataclass(frozen=True)
class CellSolver:
    """A `React`. The generated solver goes first; a cell that CVODE fails on too gives NaN."""

    model: Model
    #: The names of the columns of `Cells.values`.
    varied: tuple[str, ...]
    rtol: float
    atol: np.ndarray
    #: As a share of dt.
    first_step: float = 1.0
    only_cvode: bool = False

    def __call__(self, cells: Cells) -> np.ndarray:
        return self.solved(cells)[0]

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def code(self) -> MachineCode | None:
        """None where CVODE does all the work."""
        return None if self.only_cvode else generate_solver(self.model, self.rtol, self.atol)

    def solved(self, cells: Cells) -> tuple[np.ndarray, float]:
        """The states, and how many steps the generated solver tried in all."""
        after, steps = np.empty(cells.states.shape), 0.0
        cells = cells.lifted(self.model)
        for start in range(0, len(cells), PER_CALL):
            part, own = cells[start : start + PER_CALL], after[start : start + PER_CALL]
            jobs = self._jobs(part)
            if self.code and self.model.system.marks:
                self._run_watching(self.code, jobs, part.dt)
            elif self.code:
                cursors, nothing = np.zeros(len(jobs), np.int64), np.empty((len(jobs), 0))
                self.code.run(self._memory, NO_OUTPUTS, jobs, cursors, nothing)
                steps += len(jobs) * self._blank[-2] - jobs[:, -2].sum()
            own[:] = jobs[:, : own.shape[1]]
            for row in np.flatnonzero(jobs[:, -1] != FINISHED):
                parameters = jobs[row, own.shape[1] : -len(TAIL)]
                own[row] = self._by_cvode(part.states[row], parameters, float(part.dt[row]))
        return after, steps

    def _run_watching(self, code: MachineCode, jobs: np.ndarray, dt: np.ndarray) -> None:
        """The slower way, which stops where a species switches a rate. It counts no steps."""
        model, count = replace(self.model, t_start=0.0, t_end=dt.max()), len(self.atol)
        solver = Jobs(code, model, np.array([model.t_end]), self.rtol, self.atol, self.first_step)
        with suppress(SolverError):
            ends = solver.ends(jobs[:, :count], jobs[:, count : -len(TAIL)], dt)
            jobs[:, :count], jobs[np.isfinite(ends).all(axis=1), -1] = ends, FINISHED

    def _jobs(self, cells: Cells) -> np.ndarray:
        jobs = np.tile(self._blank, (len(cells), 1))
        jobs[:, : len(self.atol)], jobs[:, self._varied_columns] = cells.states, cells.values
        jobs[:, TAIL.index("length") - len(TAIL)] = cells.dt
        jobs[:, TAIL.index("h") - len(TAIL)] = self.first_step * cells.dt
        return jobs

    @cached_property
    def _blank(self) -> np.ndarray:
        """A job's row, but for what differs between cells."""
        tail = dict.fromkeys(TAIL, 0.0) | {
            "max_step": np.inf,
            "most_growth": MOST_GROWTH,
            "steps_left": np.ceil(steps_allowed(self.rtol)),
            "status": RUNNING,
        }
        return np.array([*self.model.initial, *self.model.system.parameter_values, *tail.values()])

    @cached_property
    def _varied_columns(self) -> list[int]:
        names = self.model.system.parameter_names
        return [len(self.atol) + names.index(name) for name in self.varied]

    @cached_property
    def _memory(self) -> np.ndarray:
        assert self.code is not None
        return self.code.memory(self.rtol, self.atol)

    @cached_property
    def _cvode_at(self) -> Callable[[float], Callable[..., np.ndarray]]:
        """By the share of the tolerances."""
        system, rtol, atol = self.model.system, self.rtol, self.atol
        return cache(lambda share: for_any_span(system, share * rtol, share * atol))

    def _by_cvode(self, state: np.ndarray, parameters: np.ndarray, dt: float) -> np.ndarray:
        """It fails on the odd cell, and a user would then tighten the tolerance."""
        for share in (1, 0.1, 0.01) if np.isfinite(state).all() else ():
            with suppress(SolverError):
                return self._cvode_at(share)(state, parameters, dt)
        return np.full(len(state), np.nan)
