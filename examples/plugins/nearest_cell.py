"""A method for the step track: a cell takes the change of the nearest example.

That conserves what the examples do. If none is near, the solver takes the cell.
"""

import numpy as np
import torch
from scipy.spatial import KDTree

from methods.contract import Method
from methods.parts.flow.cell_stepper import CellStepper, Reacted


class Neighbours(CellStepper):
    def __init__(self, task, radius):
        super().__init__(task)
        self.radius, self.tree, self.solve = radius, None, None
        self.register_buffer("places", torch.tensor(self.place(task.train.cells)))
        self.register_buffer("changes", torch.tensor(task.train.after - task.train.cells.states))

    def place(self, cells):
        others = np.arcsinh(1e30 * np.column_stack([cells.dt, cells.values]))  # as logarithms
        return np.hstack([cells.states / self.typical_size.numpy(), others])

    def step(self, cells):
        self.tree = self.tree or KDTree(self.places.numpy())  # after any stored buffers are loaded
        self.solve = self.solve or self.solver(rtol=1e-3, first_step=0.1)
        distance, row = self.tree.query(self.place(cells))
        states, is_far = cells.states + self.changes.numpy()[row], distance > self.radius
        states[is_far] = self.solve(cells[is_far])
        return Reacted(states, fell_back=is_far)


class NearestCell(Method):
    name = "nearest-cell"
    track = "step"
    cpu_only = True

    radius: float = 0.01

    def build(self, task):
        return Neighbours(task, self.radius)
