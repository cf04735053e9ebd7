"""The Rosenbrock solver that is generated for the mechanism, as a baseline on two tracks."""

import numpy as np

from methods.classical import Classical
from methods.cvode import Cvode
from methods.parts.tolerance import WithTolerance
from problems.kinetics.system import Model
from problems.solvers.batches import RodasBatches
from problems.solvers.generated.machine_code import machine_code
from problems.tasks import EmulateTask, SolveTask


class Generated(WithTolerance):
    def declines(self, task: SolveTask | EmulateTask) -> str | None:
        """Its code is generated or loaded here, before the clock starts."""
        is_made = machine_code(task.system.softened(self.rtol, self.atol(task)))
        return None if is_made else "the mechanism is too large to generate a solver for it"


class Rodas(Generated, Classical):
    """RODAS, of order 4, as machine code for this mechanism."""

    name = "rodas"

    def solve(self, model: Model, times: np.ndarray, atol: np.ndarray) -> np.ndarray:
        solve = RodasBatches(model, times, self.rtol, atol)
        return solve(model.initial[None], model.system.parameter_values[None])[0]


class RodasBatch(Generated, Cvode):
    """The same with several trajectories to a vector: usually the yardstick."""

    name = "rodas-batch"
    batches = RodasBatches
