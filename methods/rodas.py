"""The Rosenbrock solver that is generated for the mechanism, as a baseline on two tracks."""

import numpy as np

from methods.classical import Classical
from methods.cvode import Cvode
from methods.parts.tolerance import WithTolerance
from problems.kinetics.system import Model
from problems.solvers.batches import generate_solver, solve_one
from problems.solvers.rosenbrock.machine_code import TOO_LARGE, is_too_large
from problems.tasks import EmulateTask, SolveTask


class Generated(WithTolerance):
    def declines(self, task: SolveTask | EmulateTask) -> str | None:
        return TOO_LARGE if is_too_large(task.system) else None

    def prepare(self, task: SolveTask | EmulateTask) -> None:
        generate_solver(task, self.rtol_for(task), self.atol(task))


class Rodas(Generated, Classical):
    """RODAS, of order 4, as machine code for this mechanism."""

    name = "rodas"

    def solve(self, model: Model, times: np.ndarray, atol: np.ndarray) -> np.ndarray:
        return solve_one(model, times, self.rtol, atol)


class RodasBatch(Cvode, Generated):
    """The generated solver, with several trajectories to a vector: usually the yardstick."""

    name = "rodas-batch"
    scheme = "rodas"
