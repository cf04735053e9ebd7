from typing import ClassVar

import numpy as np
import torch

from methods.contract import DivergedError
from methods.parts.emulator import Emulator
from methods.parts.tolerance import Rtol, WithTolerance
from problems.solvers.batches import Batches, CvodeBatches
from problems.solvers.work import SolverError
from problems.tasks import EmulateTask


class SolvesEach(Emulator):
    def __init__(
        self, task: EmulateTask, kind: type[Batches], rtol: float, atol: np.ndarray
    ) -> None:
        super().__init__(task)
        self.kind, self.rtol = kind, rtol
        self.register_buffer("atol", torch.tensor(atol))
        self._solve: Batches | None = None

    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self._solve is None or not np.array_equal(times, self._solve.times):
            atol = self.get_buffer("atol").numpy()
            self._solve = self.kind(self.task, times.copy(), self.rtol, atol)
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
    batches: ClassVar[type[Batches]] = CvodeBatches

    #: Left out, it is the examples', which is 100 times that of what it is scored against.
    rtol: Rtol | None = None  # type: ignore[assignment]

    def rtol_for(self, task: EmulateTask) -> float:
        return self.rtol or task.rtol

    def build(self, task: EmulateTask) -> Emulator:
        return SolvesEach(task, self.batches, self.rtol_for(task), self.atol(task))
