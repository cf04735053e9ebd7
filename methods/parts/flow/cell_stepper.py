"""What a surrogate on the step track is."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from methods.contract import Surrogate
from problems.errors import InputError
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.schema.values import Conditions
from problems.solvers.batches import generate_solver
from problems.tasks import StepTask

#: The share of its typical size below which a species' tolerance is absolute.
FLOOR = 1e-2
#: For `predict`: its steps, and the tolerance for what is left of a time after whole ones.
MOST_STEPS, REMAINDER_RTOL = 1_000_000, 1e-6
#: A time this close to a whole number of steps is one.
ROUNDING = 1e-9


def generate_solvers(task: StepTask, *rtols: float, floor: float = FLOOR) -> None:
    """The code of `CellStepper.solver`, for `Method.prepare`."""
    for rtol in rtols:
        generate_solver(task, rtol, rtol * floor * task.typical_size)


class Reacted(NamedTuple):
    #: A row per cell, `dt` later.
    states: np.ndarray
    #: For each cell, whether it was handed to the solver.
    fell_back: np.ndarray


class CellStepper(Surrogate):
    """It may go on learning while it is used, as a table does, if it keeps that in its buffers.

    The harness loads the buffers of the finished fit again after each of its tests.
    """

    typical_size: Tensor

    def __init__(self, task: StepTask) -> None:
        super().__init__()
        self.task = task
        self.register_buffer("typical_size", torch.tensor(task.typical_size))

    @abstractmethod
    def step(self, cells: Cells) -> Reacted:
        """All that a caller would pay for happens in here."""

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """What it learns inside the block is undone, so that no test profits from another."""
        before = {name: tensor.clone() for name, tensor in self.state_dict().items()}
        try:
            yield
        finally:
            if not all(map(torch.equal, before.values(), self.state_dict().values())):
                self.load(before)

    def solver(self, rtol: float, floor: float = FLOOR, first_step: float = 1.0) -> CellSolver:
        """A new one, with the same tolerances in a stored run as in the fit."""
        return self.task.solver(rtol, rtol * floor * self.typical_size.cpu().numpy(), first_step)

    def require_honoured(self, conditions: Conditions) -> None:
        task = self.task
        changed = task.under(conditions).system.parameter_values != task.system.parameter_values
        for name in np.array(task.system.parameter_names)[changed]:
            if name in task.rate_parameters and name not in task.varied:
                raise InputError(f"{name} did not vary in the training, so it cannot be changed.")

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        """One unmixed cell from the initial values on. The solver adds any part of a step."""
        model, dt = self.task.under(conditions), self.task.dt[1]
        steps = (times - model.t_start) / dt
        whole = np.floor(steps + ROUNDING)
        if whole[-1] > MOST_STEPS:
            raise InputError(f"t = {times[-1]:g} takes over {MOST_STEPS:,} steps; end earlier.")
        state, found = model.initial[None], np.empty((len(times), len(model.initial)))
        middles = model.t_start + dt * (np.arange(whole[-1]) + 0.5)
        course = iter(self.task.values_at(middles, conditions)[:, None])
        for row, count in enumerate(np.diff(whole, prepend=0).astype(int)):
            for values in islice(course, count):
                state = self.step(Cells(np.array(state, float), np.array([dt]), values)).states
            found[row] = state[0]
        if (rows := np.flatnonzero(steps - whole > ROUNDING)).size:
            left = (steps - whole)[rows] * dt
            rest = Cells(found[rows], left, self.task.values_at(times[rows] - left / 2, conditions))
            found[rows] = self.solver(REMAINDER_RTOL)(rest)
        return found
