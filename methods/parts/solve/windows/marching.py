"""A method that marches with an optimiser. A subclass picks its basis."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor

from methods.contract import (
    Between,
    DivergedError,
    Monitor,
    OutOfBudgetError,
    SearchSpace,
    Surrogate,
)
from methods.parts.solve.qss_setting import (
    chosen_species,
    is_automatic,
    note_choice,
    why_no_reduction,
)
from methods.parts.solve.windows.bases import Basis
from methods.parts.solve.windows.march import Windows, position
from methods.parts.solve.windows.optimised_march import OptimisedMarch, WholeSpan
from methods.parts.solve.windows.settings import MarchingSettings
from problems.qssa.reduction import Reduction
from problems.schema.values import Conditions
from problems.tasks import SolveTask

#: Of one window. Levenberg-Marquardt costs the cube of their number.
MOST_WEIGHTS = 4000
#: In the derivatives of a window's residual. With the weights, it holds a step to about 1 GB.
MOST_ENTRIES = 8_000_000


class LogarithmicWindows(Windows):
    """Each window has its own hidden weights, and its own scale for the logarithm of time."""

    stored = (*Windows.stored, "ages")
    ages: Tensor

    def __init__(self, basis: Basis, reduction: Reduction | None, **arrays: np.ndarray) -> None:
        super().__init__(basis, **arrays)
        self.reduction = reduction

    def features(self, window: np.ndarray, since: np.ndarray, width: np.ndarray) -> np.ndarray:
        values = np.empty((len(since), self.basis.count))
        for index in np.unique(window):
            rows = window == index
            x = position(since[rows], width[rows], self.ages.numpy()[index])
            values[rows] = self.basis.at(self.hidden.numpy()[index], x).values
        return values

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        states = super().predict(times, conditions)
        return self.reduction.trajectory(times, states) if self.reduction else states


class Marching(MarchingSettings):
    track = "solve"
    honours_events = True
    search_space: ClassVar[SearchSpace] = {
        "points": Between(20, 40, log=False),
        "rtol": Between(1e-9, 1e-5),
        "damping": Between(0.1, 1000.0),
    }

    @abstractmethod
    def basis(self) -> Basis: ...

    def uses_hints(self, task: SolveTask) -> bool:
        return task.has_hints and (self.hints or self.wants_auto_qss(task.qss))

    def wants_auto_qss(self, listed: Sequence[str]) -> bool:
        return is_automatic(self.qss, listed)

    def qss_species(self, task: SolveTask) -> tuple[str, ...]:
        return chosen_species(self.qss, task)

    def declines(self, task: SolveTask) -> str | None:
        is_reduced = self.qss.lower() != "none"
        if task.events and (is_reduced or not self.windows):
            return "it follows events only with windows, and without QSS species"
        basis, species = self.basis(), len(task.species)
        weights = basis.size_with(species)
        entries = self.points * species * (basis.trained + species)
        if weights > MOST_WEIGHTS or entries > MOST_ENTRIES:
            return f"{weights:,} weights at {self.points} points are too many for one window"
        return why_no_reduction(self.qss, task) if is_reduced else None

    def build(self, task: SolveTask) -> Surrogate:
        return LogarithmicWindows(self.basis(), self._reduction(task))

    def fit(self, task: SolveTask, monitor: Monitor) -> Surrogate:
        note_choice(self.qss, task, monitor)
        basis, reduction = self.basis(), self._reduction(task)
        kind = OptimisedMarch if self.windows else WholeSpan
        march = kind(task, basis, reduction, self, monitor)
        try:
            march.run()
        except (DivergedError, OutOfBudgetError) as error:
            if not (self.hold and march.fits):
                raise
            monitor.note("held", f"its last state, as {error}")
        return LogarithmicWindows(basis, reduction, **march.arrays())

    def _reduction(self, task: SolveTask) -> Reduction | None:
        return Reduction(task, species) if (species := self.qss_species(task)) else None
