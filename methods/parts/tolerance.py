"""The tolerances of every method that has them, with one default for all."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from methods.contract import Method
from problems.tasks import EmulateTask, SolveTask

Rtol = Annotated[float, Field(ge=1e-13, lt=1)]


class WithTolerance(Method):
    cpu_only = True

    #: The relative tolerance.
    rtol: Rtol = 1e-7
    #: The share of its typical size below which a species' tolerance is absolute.
    floor: PositiveFloat = 1e-6

    def rtol_for(self, task: Any) -> float:
        return self.rtol

    def atol(self, task: SolveTask | EmulateTask) -> np.ndarray:
        return self.rtol_for(task) * self.floor * task.typical_size
