"""`skeletal`'s surrogate: the generated solver of a mechanism with fewer species."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from methods.parts.flow.cell_stepper import CellStepper, Reacted
from problems.exports.c_library import CStep
from problems.exports.c_solver import CSolver
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.kinetics.system import Model
from problems.solvers.settings import SolverSettings
from problems.tasks import StepTask, standalone


class Effort(NamedTuple):
    """Of a solver. Those with no error control take `steps`, and the others have none."""

    steps: float
    rtol: float
    #: The share of its typical size below which a species' tolerance is absolute.
    floor: float

    def solver(self, model: Model, varied: tuple[str, ...], sizes: np.ndarray) -> CellSolver:
        settings = standalone.cell_settings(self.rtol, self.floor * sizes)
        if self.steps:
            settings = SolverSettings(settings.rtol, settings.atol, "euler", int(self.steps))
        return CellSolver(model, varied, settings)

    def __str__(self) -> str:
        return f"euler in {self.steps:g} step(s)" if self.steps else f"rtol {self.rtol:g}"


class Skeleton(CellStepper):
    """A species that it has dropped stands still, and its share of a gas is left out."""

    is_kept: Tensor
    effort: Tensor

    def __init__(self, task: StepTask, is_kept: np.ndarray, effort: Effort) -> None:
        super().__init__(task)
        self.register_buffer("is_kept", torch.tensor(is_kept))
        self.register_buffer("effort", torch.tensor(effort, dtype=torch.float64))

    def kept_species(self) -> list[str]:
        return np.array(self.task.species)[self.is_kept.numpy()].tolist()

    def load(self, weights: Mapping[str, Tensor]) -> None:
        super().load(weights)
        for made in ("reduced", "_columns", "solve"):
            self.__dict__.pop(made, None)

    @cached_property
    def reduced(self) -> Model:
        return self.task if self.is_kept.all() else self.task.skeleton(self.kept_species())

    @cached_property
    def solve(self) -> CellSolver:
        sizes = self.typical_size.numpy()[self._columns]
        return Effort(*self.effort.tolist()).solver(self.reduced, self.task.varied, sizes)

    def step(self, cells: Cells) -> Reacted:
        cells = cells.lifted(self.task)
        states = cells.states.copy()
        states[:, self._columns] = self.solve(replace(cells, states=states[:, self._columns]))
        return Reacted(states, np.zeros(len(cells), bool))

    def in_c(self) -> CStep:
        """As the mechanism's own export, with only its species."""
        floors = standalone.FLOOR * self.typical_size.numpy()[self._columns]
        return CStep(CSolver.standing_alone(floors), model=self.reduced)

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.task.species, self.reduced.species))
