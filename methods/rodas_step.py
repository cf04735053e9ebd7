from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from methods.contract import Method
from methods.parts.flow.cell_stepper import FLOOR, CellStepper, Reacted, generate_solvers
from problems.exports.c_library import CStep
from problems.exports.c_solver import CSolver
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.solvers.rosenbrock.machine_code import TOO_LARGE, is_too_large
from problems.tasks import StepTask


class SolvesEachCell(CellStepper):
    def __init__(self, task: StepTask, settings: "RodasStep") -> None:
        super().__init__(task)
        self.settings = settings
        self._solve: CellSolver | None = None

    def step(self, cells: Cells) -> Reacted:
        settings = self.settings
        self._solve = self._solve or self.solver(settings.rtol, settings.floor, settings.first_step)
        return Reacted(self._solve(cells), np.zeros(len(cells), bool))

    def in_c(self) -> CStep:
        floors = self.settings.floor * self.typical_size.numpy()
        return CStep(CSolver(floors, self.settings.first_step))


class RodasStep(Method):
    """The generated Rosenbrock solver, started anew in every cell: usually the yardstick."""

    name = "rodas-step"
    track = "step"
    is_baseline = True
    cpu_only = True
    uses_examples = False

    #: The relative tolerance.
    rtol: Annotated[float, Field(ge=1e-13, lt=1)] = 1e-3
    #: The share of its typical size below which a species' tolerance is absolute.
    floor: PositiveFloat = FLOOR
    #: The first step, as a share of dt. A whole step often passes its test with a small bias, which
    #: a flow adds up.
    first_step: Annotated[float, Field(gt=0, le=1)] = 0.1

    def declines(self, task: StepTask) -> str | None:
        return TOO_LARGE if is_too_large(task.system) else None

    def prepare(self, task: StepTask) -> None:
        generate_solvers(task, self.rtol, floor=self.floor)

    def build(self, task: StepTask) -> CellStepper:
        return SolvesEachCell(task, self)
