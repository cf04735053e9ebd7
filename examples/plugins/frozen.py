"""A method for the step track: it leaves slow cells as they are, and solves the others."""

import numpy as np

from methods.contract import Method
from methods.parts.flow.cell_stepper import CellStepper, Reacted


class SkipsSlowCells(CellStepper):
    def __init__(self, task, threshold):
        super().__init__(task)
        self.threshold, self.solve = threshold, None

    def step(self, cells):
        self.solve = self.solve or self.solver(rtol=1e-3, first_step=0.1)
        rates = self.task.system.rhs(0.0, cells.states, self.task.parameters_of(cells))
        changes = np.abs(rates) * cells.dt[:, None] / self.typical_size.numpy()
        is_fast = changes.max(axis=1) > self.threshold
        states = cells.states.copy()
        states[is_fast] = self.solve(cells[is_fast])
        return Reacted(states, fell_back=is_fast)


class Frozen(Method):
    name = "frozen"
    track = "step"
    cpu_only = True
    uses_examples = False

    threshold: float = 1e-3

    def build(self, task):
        return SkipsSlowCells(task, self.threshold)
