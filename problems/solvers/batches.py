"""Compiled solvers for many trajectories at once: CVODE, and the generated one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from problems.kinetics.system import Model
from problems.solvers.compiled import compiled_solver
from problems.solvers.rosenbrock.jobs import Jobs
from problems.solvers.rosenbrock.machine_code import MachineCode, machine_code
from problems.solvers.work import Compiled, SolverError, TrajectoryError

#: The generated solver's first step is the way to the first output, or this share of the piece.
FIRST_STEP = 1e-3
TURNS_FACTOR = 4


class Batches(ABC):
    """For increasing `times` from the model's start on. It may store them in single precision."""

    def __init__(
        self,
        model: Model,
        times: np.ndarray,
        rtol: float,
        atol: np.ndarray,
        is_single: bool = False,
        first_step: float = FIRST_STEP,
    ) -> None:
        self.model, self.times, self.rtol, self.atol = model, times, rtol, atol
        self._first_step = first_step
        self._dtype = np.float32 if is_single else np.float64
        self._cvodes: dict[float, Compiled] = {}

    def __call__(self, initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """From a row per trajectory to an array of shape (trajectories, times, species)."""
        states = np.empty((len(initial), len(self.times), initial.shape[1]), self._dtype)
        if self.times[0] == self.model.t_start:
            states[:, 0] = initial
        if self.times[-1] > self.model.t_start or self.model.events:
            for row in self.first_try(initial, parameters, states):
                states[row] = self._by_cvode(row, initial[row], parameters[row])
        return states

    @abstractmethod
    def first_try(
        self, initial: np.ndarray, parameters: np.ndarray, states: np.ndarray
    ) -> Iterable[int]:
        """Fills `states` after the start, and gives the rows that it leaves to CVODE."""

    def _by_cvode(self, row: int, initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """It fails on the odd condition, and a user would then tighten the tolerance."""
        model = self.model
        for share in (1, 0.1, 0.01):
            if share not in self._cvodes:
                stops, tolerances = (
                    np.union1d(model.t_start, self.times),
                    (share * self.rtol, share * self.atol),
                )
                self._cvodes[share] = compiled_solver(
                    model.system, stops, *tolerances, model.step_bound
                )
            try:
                return self._cvodes[share](initial, parameters)[-len(self.times) :]
            except SolverError as error:
                fault = error
        raise TrajectoryError(row, fault)


class CvodeBatches(Batches):
    def first_try(
        self, initial: np.ndarray, parameters: np.ndarray, states: np.ndarray
    ) -> Iterable[int]:
        return range(len(initial))


def generate_solver(model: Model, rtol: float, atol: np.ndarray) -> MachineCode | None:
    """Or loads it, which a caller may keep off its clock. None if the system is too large."""
    return machine_code(model.system.softened(rtol, atol))


class RodasBatches(Batches):
    @cached_property
    def _jobs(self) -> Jobs | None:
        code = generate_solver(self.model, self.rtol, self.atol)
        if code is None:
            return None
        return Jobs(code, self.model, self.times, self.rtol, self.atol, self._first_step)

    def first_try(
        self, initial: np.ndarray, parameters: np.ndarray, states: np.ndarray
    ) -> Iterable[int]:
        if self._jobs is None:
            return range(len(initial))
        return self._jobs.run(initial, parameters, states).nonzero()[0].tolist()

    def turns(self) -> int:
        """How often the model's own solution stops at a mark, as far as this solver gets."""
        if self._jobs is None:
            return 0
        states = np.empty((1, len(self.times), len(self.atol)))
        self._jobs.run(self.model.initial[None], self.model.system.parameter_values[None], states)
        return self._jobs.turns

    def allow_turns_like_the_latest(self) -> None:
        """From now on, `first_try` gives up a trajectory that turns far more often."""
        if self._jobs:
            self._jobs.most_turns = TURNS_FACTOR * (self._jobs.turns + TURNS_FACTOR)


def solve_one(model: Model, times: np.ndarray, rtol: float, atol: np.ndarray) -> np.ndarray:
    solve = RodasBatches(model, times, rtol, atol)
    return solve(model.initial[None], model.system.parameter_values[None])[0]
