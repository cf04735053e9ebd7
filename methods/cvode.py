from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from methods.contract import DivergedError, Method
from methods.parts.emulator import Emulator
from problems.solvers.compiled import Compiled, compiled_solver
from problems.solvers.work import SolverError
from problems.tasks import EmulateTask


class SolvesEach(Emulator):
    def __init__(self, task: EmulateTask, rtol: float, floor: float) -> None:
        super().__init__(task)
        self.rtol = rtol
        self.register_buffer("atol", torch.tensor(rtol * floor * task.typical_size))
        self._solvers: dict[tuple[bytes, float], Compiled] = {}

    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        stops = np.union1d(self.task.t_start, times)
        initial, parameters = self.task.starts(self.task.box.names, values)
        if len(stops) == 1:
            return initial[:, None]
        starts = zip(initial, parameters, strict=True)
        return np.array([self._solve(stops, *start)[-len(times) :] for start in starts])

    def _solve(self, stops: np.ndarray, initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """CVODE fails on the odd condition, and a user would then tighten the tolerance."""
        for share in (1, 0.1, 0.01):
            if (key := (stops.tobytes(), share)) not in self._solvers:
                rtol, atol = share * self.rtol, share * self.get_buffer("atol").numpy()
                self._solvers[key] = compiled_solver(
                    self.task.system, stops, rtol, atol, self.task.step_bound
                )
            try:
                return self._solvers[key](initial, parameters)
            except SolverError as error:
                fault = error
        raise DivergedError(str(fault))


class Cvode(Method):
    """Compiled CVODE, through CasADi or Cantera: the yardstick, here at a tolerance of your own."""

    name = "cvode"
    track = "emulate"
    cpu_only = True
    uses_examples = False

    rtol: Annotated[float, Field(ge=1e-13, lt=1)] = 1e-6
    #: The share of its typical size below which a species' tolerance is absolute.
    floor: Annotated[float, Field(gt=0)] = 1e-4

    def build(self, task: EmulateTask) -> Emulator:
        return SolvesEach(task, self.rtol, self.floor)
