"""Compiled solvers for many rows at once. What one cannot finish goes to a more careful one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from problems.kinetics.system import Model
from problems.solvers.compiled import compiled_solver
from problems.solvers.rosenbrock.jobs import Jobs
from problems.solvers.rosenbrock.machine_code import MachineCode, Runner, machine_code
from problems.solvers.settings import CVODE, SolverSettings
from problems.solvers.work import Compiled, SolverError, TrajectoryError

#: It takes over from a scheme without error control.
CAREFUL_SCHEME = "rodas"
TURNS_FACTOR = 4


def generate_solver(model: Model, rtol: float, atol: np.ndarray) -> MachineCode | None:
    """Or loads it, which a caller may keep off its clock. None if the system is too large."""
    return machine_code(model.system.softened(rtol, atol))


class BatchSolver(ABC):
    """Fixed steps hand a row to a scheme with error control, and that one hands it to CVODE."""

    model: Model
    settings: SolverSettings

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @cached_property
    def code(self) -> MachineCode | None:
        """None where CVODE does all the work."""
        rtol, atol = self.settings.rtol, self.settings.atol
        return None if self.settings.scheme == CVODE else generate_solver(self.model, rtol, atol)

    @cached_property
    def _runner(self) -> Runner:
        assert self.code is not None
        return Runner(self.code, self.settings, self.model.system.parameter_values)

    @cached_property
    def _careful(self) -> Self:
        return replace(self, settings=replace(self.settings, scheme=CAREFUL_SCHEME))  # type: ignore[type-var]

    @abstractmethod
    def _cvode(self, settings: SolverSettings) -> Callable[..., np.ndarray]:
        """For one row."""

    @cached_property
    def _cvode_at(self) -> Callable[[float], Callable[..., np.ndarray]]:
        return cache(lambda share: self._cvode(self.settings.tightened(share)))

    def _by_cvode(self, *row: Any) -> np.ndarray:
        """It fails on the odd row, and a user would then tighten the tolerance."""
        for share in (1, 0.1, 0.01):
            try:
                return self._cvode_at(share)(*row)
            except SolverError as error:
                fault = error
        raise fault


@dataclass(eq=False)
class TrajectorySolver(BatchSolver):
    model: Model
    #: They increase, from the model's start on.
    times: np.ndarray
    settings: SolverSettings

    def __call__(self, initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """From a row per trajectory to an array of shape (trajectories, times, species)."""
        states, failed = self.first_try(initial, parameters)
        for row in failed:
            try:
                states[row] = self._by_cvode(initial[row], parameters[row])[-len(self.times) :]
            except SolverError as error:
                raise TrajectoryError(row, error) from None
        return states

    def first_try(
        self, initial: np.ndarray, parameters: np.ndarray
    ) -> tuple[np.ndarray, list[int]]:
        """By the generated solver alone: the states, NaN from a failure on, and the failed rows."""
        dtype = np.float32 if self.settings.is_single else np.float64
        states = np.empty((len(initial), len(self.times), initial.shape[1]), dtype)
        if self.times[0] == self.model.t_start:
            states[:, 0] = initial
        if self.times[-1] == self.model.t_start and not self.model.events:
            return states, []
        if not self.code:
            states.fill(np.nan)
            return states, list(range(len(initial)))
        failed = self._jobs.run(initial, parameters, states).nonzero()[0]
        if len(failed) and not self.settings.has_error_control:
            states[failed], again = self._careful.first_try(initial[failed], parameters[failed])
            failed = failed[again]
        return states, failed.tolist()

    def turns(self) -> int:
        """How often the model's own solution stops at a mark, as far as this solver gets."""
        self.first_try(self.model.initial[None], self.model.system.parameter_values[None])
        return self._jobs.turns if self.code else 0

    def allow_turns_like_the_latest(self) -> None:
        """From now on, `first_try` gives up a trajectory that turns far more often."""
        if self.code:
            self._jobs.most_turns = TURNS_FACTOR * (self._jobs.turns + TURNS_FACTOR)

    @cached_property
    def _jobs(self) -> Jobs:
        return Jobs(self._runner, self.model, self.times, self.settings)

    def _cvode(self, settings: SolverSettings) -> Compiled:
        model, stops = self.model, np.union1d(self.model.t_start, self.times)
        return compiled_solver(model.system, stops, settings.rtol, settings.atol, model.step_bound)


def solve_one(model: Model, times: np.ndarray, rtol: float, atol: np.ndarray) -> np.ndarray:
    solve = TrajectorySolver(model, times, SolverSettings(rtol, atol))
    return solve(model.initial[None], model.system.parameter_values[None])[0]
