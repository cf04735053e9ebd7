from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor

from methods.contract import (
    Between,
    DivergedError,
    Monitor,
    OutOfBudgetError,
    Profiles,
    SearchSpace,
    Surrogate,
)
from methods.parts.networks import layer_widths
from methods.parts.solve.qss_setting import (
    chosen_species,
    is_automatic,
    note_choice,
    why_no_reduction,
)
from methods.parts.solve.windows.deep_march import DeepMarch, WholeSpan
from methods.parts.solve.windows.layers import Layers, Pass
from methods.parts.solve.windows.march import Windows
from methods.parts.solve.windows.residual import position
from methods.parts.solve.windows.settings import MarchingSettings
from problems.qssa.reduction import Reduction
from problems.schema.values import Conditions
from problems.tasks import SolveTask

#: Of a window's network. Levenberg-Marquardt costs the cube of their number.
MOST_WEIGHTS = 4000
#: In the derivatives of a window's residual. With the weights, it holds a step to about 1 GB.
MOST_ENTRIES = 8_000_000


class DeepWindows(Windows):
    """Each window has hidden layers of its own."""

    stored = (*Windows.stored, "ages")
    ages: Tensor

    def __init__(self, hidden_size: str, reduction: Reduction | None, **arrays: np.ndarray) -> None:
        super().__init__(**arrays)
        self.layers, self.reduction = Layers(layer_widths(hidden_size)), reduction

    def features(self, window: np.ndarray, since: np.ndarray, width: np.ndarray) -> np.ndarray:
        x = position(since, width, self.ages.numpy()[window])
        values = np.empty((len(x), self.output_weights.shape[1]))
        for index in np.unique(window):
            rows = window == index
            values[rows] = Pass(self.layers, self.hidden.numpy()[index], x[rows]).values
        return values

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        states = super().predict(times, conditions)
        return self.reduction.trajectory(times, states) if self.reduction else states

    def parameter_count(self) -> int:
        return self.hidden.numel() + self.output_weights.numel()


class MarchingPinn(MarchingSettings):
    """A deep network on adaptive time windows, with every weight trained by Levenberg-Marquardt.

    It takes no hints and calls no ODE solver.
    """

    name = "marching-pinn"
    track = "solve"
    honours_events = True
    profiles: ClassVar[Profiles] = {"smoke": {"hidden": "6x2", "points": 10, "rtol": 1e-2}}
    search_space: ClassVar[SearchSpace] = {
        "hidden": ["8x2", "12x2", "16x2", "10x3"],
        "points": Between(20, 40, log=False),
        "rtol": Between(1e-9, 1e-5),
        "steepness": Between(0.5, 2.0),
        "damping": Between(0.1, 1000.0),
    }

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
        layers, species = Layers(layer_widths(self.hidden)), len(task.species)
        weights, entries = (
            layers.size_with(species),
            self.points * species * (layers.size + species),
        )
        if weights > MOST_WEIGHTS or entries > MOST_ENTRIES:
            return f"{weights:,} weights at {self.points} points are too many for one window"
        return why_no_reduction(self.qss, task) if is_reduced else None

    def build(self, task: SolveTask) -> Surrogate:
        return DeepWindows(self.hidden, self._reduction(task))

    def fit(self, task: SolveTask, monitor: Monitor) -> Surrogate:
        note_choice(self.qss, task, monitor)
        reduction = self._reduction(task)
        march = (DeepMarch if self.windows else WholeSpan)(task, reduction, self, monitor)
        try:
            march.run()
        except (DivergedError, OutOfBudgetError) as error:
            if not (self.hold and march.fits):
                raise
            monitor.note("held", f"its last state, as {error}")
        arrays = march.arrays("hidden", "output_weights", "ages")
        return DeepWindows(self.hidden, reduction, **arrays)

    def _reduction(self, task: SolveTask) -> Reduction | None:
        return Reduction(task, species) if (species := self.qss_species(task)) else None
