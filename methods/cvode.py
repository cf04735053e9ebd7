from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from methods.contract import DivergedError, Method
from methods.parts.emulator import Emulator
from problems.solvers import SolverError
from problems.system import Compiled
from problems.tasks import EmulateTask


class SolvesEach(Emulator):
    def __init__(self, task: EmulateTask, rtol: float, floor: float) -> None:
        super().__init__(task)
        self.rtol = rtol
        self.register_buffer("atol", torch.tensor(rtol * floor * task.typical_size))
        self._solvers: dict[bytes, Compiled] = {}

    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        task, stops = self.task, np.union1d(self.task.t_start, times)
        initial, parameters = task.starts(task.box.names, values)
        if len(stops) == 1:
            return initial[:, None]
        if (key := stops.tobytes()) not in self._solvers:
            atol = self.get_buffer("atol").numpy()
            self._solvers = {key: task.system.compiled(stops, self.rtol, atol, task.step_bound)}
        try:
            return np.array(
                [states[-len(times) :] for states in map(self._solvers[key], initial, parameters)]
            )
        except SolverError as error:
            raise DivergedError(str(error)) from None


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
