"""Solves the chemistry step of many cells, each with its own dt and parameters."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock

import numpy as np

from problems.flows.cells import Cells
from problems.kinetics.system import Model
from problems.solvers.batches import BatchSolver
from problems.solvers.compiled import for_any_span
from problems.solvers.rosenbrock.jobs import Jobs
from problems.solvers.rosenbrock.step import FINISHED, MOST_GROWTH, PIECE, PROGRESS, RUNNING
from problems.solvers.settings import CAREFUL_RTOL, CVODE, SolverSettings
from problems.solvers.work import SolverError, steps_allowed

#: Cells in one table of jobs, which then stays in the processor's cache.
PER_CALL = 1024
TAIL = PIECE + PROGRESS
#: The solvers of all threads share Cantera's gas.
_ONE_CVODE_AT_A_TIME = Lock()


@dataclass(eq=False)
class CellSolver(BatchSolver):
    """A `React`. A cell that CVODE fails on too gives NaN."""

    model: Model
    #: The names of the columns of `Cells.values`.
    varied: tuple[str, ...]
    settings: SolverSettings

    def __call__(self, cells: Cells) -> np.ndarray:
        cells = cells.lifted(self.model)
        after, failed = self.first_try(cells)
        for row in failed:
            cell, after[row] = cells[row : row + 1], np.nan
            if np.isfinite(cell.states).all():
                parameters = cell.parameters(self.model, self.varied)[0]
                with suppress(SolverError), _ONE_CVODE_AT_A_TIME:
                    after[row] = self._by_cvode(cell.states[0], parameters, float(cell.dt[0]))
        return after

    def first_try(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """By the generated solver alone: the states, and the rows that failed."""
        after, has_failed = np.empty(cells.states.shape), np.ones(len(cells), bool)
        run = self._run_watching if self.model.system.marks else self._run
        for start in range(0, len(cells) if self.code else 0, PER_CALL):
            part = slice(start, start + PER_CALL)
            after[part], has_failed[part] = run(cells[part])
        failed = has_failed.nonzero()[0]
        if len(failed) and not self.settings.has_error_control:
            after[failed], again = self._careful.first_try(cells[failed])
            failed = failed[again]
        return after, failed

    def _run(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The states, and whether each has failed."""
        self._runner.run(jobs := self._jobs(cells), self._places)
        return jobs[:, : cells.states.shape[1]], jobs[:, -1] != FINISHED

    def _run_watching(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The slower way, which stops where a species switches a rate."""
        model, ends = replace(self.model, t_start=0.0, t_end=cells.dt.max()), cells.states * np.nan
        settings = replace(self.settings, first_step=self.settings.first_step or 1.0)
        jobs = Jobs(self._runner, model, np.array([model.t_end]), settings)
        with suppress(SolverError):
            ends = jobs.ends(cells.states, cells.parameters(model, self.varied), cells.dt)
        return ends, ~np.isfinite(ends).all(axis=1)

    def _jobs(self, cells: Cells) -> np.ndarray:
        settings, species = self.settings, cells.states.shape[1]
        is_fixed = not settings.has_error_control
        tail = dict.fromkeys(TAIL, 0.0) | {
            "max_step": np.inf,
            "most_growth": 1.0 if is_fixed else MOST_GROWTH,
            "steps_left": settings.steps + np.ceil(steps_allowed(settings.rtol)),
            "status": RUNNING,
        }
        jobs = np.empty((len(cells), len(self._places)))
        jobs[:, :species], jobs[:, species : -len(TAIL)] = cells.states, cells.values
        jobs[:, -len(TAIL) :] = list(tail.values())
        first_step = 1 / settings.steps if is_fixed else settings.first_step or 1.0
        jobs[:, TAIL.index("length") - len(TAIL)] = cells.dt
        jobs[:, TAIL.index("h") - len(TAIL)] = first_step * cells.dt
        return jobs

    @cached_property
    def _places(self) -> np.ndarray:
        """Of a job's columns. The parameters that do not vary are never copied."""
        species, names = len(self.model.species), self.model.system.parameter_names
        varied = [species + names.index(name) for name in self.varied]
        return np.array([*range(species), *varied, *species + len(names) + np.arange(len(TAIL))])

    def _cvode(self, settings: SolverSettings) -> Callable[..., np.ndarray]:
        if settings.scheme != CVODE:
            settings = settings.tightened(min(CAREFUL_RTOL / self.settings.rtol, 1))
        return for_any_span(self.model.system, settings.rtol, settings.atol)
