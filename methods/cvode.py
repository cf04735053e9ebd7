from typing import ClassVar

import numpy as np
import torch

from methods.contract import DivergedError
from methods.parts.emulator import Emulator
from methods.parts.tolerance import Rtol, WithTolerance
from problems.solvers.batches import TrajectorySolver
from problems.solvers.settings import CVODE, SolverSettings
from problems.solvers.work import SolverError
from problems.tasks import EmulateTask


class SolvesEach(Emulator):
    def __init__(self, task: EmulateTask, scheme: str, rtol: float, atol: np.ndarray) -> None:
        super().__init__(task)
        self.scheme, self.rtol = scheme, rtol
        self.register_buffer("atol", torch.tensor(atol))
        self._solve: TrajectorySolver | None = None

    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self._solve is None or not np.array_equal(times, self._solve.times):
            settings = SolverSettings(self.rtol, self.get_buffer("atol").numpy(), self.scheme)
            self._solve = TrajectorySolver(self.task, times.copy(), settings)
        try:
            return self._solve(*self.task.starts(self.task.box.names, values))
        except SolverError as error:
            raise DivergedError(str(error)) from None


class Cvode(WithTolerance):
    """Compiled CVODE, through CasADi or Cantera: the solver that papers compare with."""

    name = "cvode"
    track = "emulate"
    is_baseline = True
    honours_events = True
    uses_examples = False
    scheme: ClassVar[str] = CVODE

    #: The relative tolerance. By default that of the examples.
    rtol: Rtol | None = None  # type: ignore[assignment]

    def rtol_for(self, task: EmulateTask) -> float:
        return self.rtol or task.rtol

    def build(self, task: EmulateTask) -> Emulator:
        return SolvesEach(task, self.scheme, self.rtol_for(task), self.atol(task))
