"""Calls a stepper as a flow solver would, and judges its single steps."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harness.tracks.step.state_plane import StatePlane
from harness.tracks.track import Arrays
from problems.answer import Answer
from problems.flows.cells import Cells
from problems.tasks import Labelled, StepTask

if TYPE_CHECKING:
    from methods.contract import Surrogate
    from methods.parts.flow.cell_stepper import CellStepper

#: A figure shows which cells fell back in so many steps at the end of a flow.
RECENT_STEPS = 100


class Caller:
    """A `React` that checks the stepper's results, and counts its fallbacks."""

    def __init__(self, stepper: "CellStepper") -> None:
        self.stepper = stepper
        self.cells = self.fallbacks = 0
        self.recent: deque[np.ndarray] = deque(maxlen=RECENT_STEPS)

    def __call__(self, cells: Cells) -> np.ndarray:
        return self.step(cells)[0]

    def step(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        result = self.stepper.step(cells.copy())
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"step gave a {type(result).__name__}, not Reacted(states, fell_back)")
        states, fell_back = np.array(result[0], np.float64), np.asarray(result[1], bool)
        shapes, wanted = (states.shape, fell_back.shape), (cells.states.shape, cells.dt.shape)
        if shapes != wanted:
            raise ValueError(f"step gave the shapes {shapes}, not {wanted}")
        self.cells += len(cells)
        self.fallbacks += int(fell_back.sum())
        self.recent.append(fell_back)
        return states, fell_back

    @property
    def fallback_share(self) -> float:
        return self.fallbacks / self.cells


@contextmanager
def as_fitted(surrogate: "Surrogate") -> Iterator[Caller]:
    from methods.parts.flow.cell_stepper import CellStepper

    if not isinstance(surrogate, CellStepper):
        raise TypeError("on the step track, a surrogate must subclass CellStepper")
    with surrogate.on_trial():
        yield Caller(surrogate)


@dataclass(frozen=True, kw_only=True)
class CellAnswer(Answer):
    """The test cells' next states. Its conditions are those of the cell that changes most."""

    cells: Cells

    @classmethod
    def of(cls, task: StepTask, test: Labelled) -> "CellAnswer":
        cells, after = test.cells, test.after
        row = np.argmax(np.abs(after - cells.states) @ task.error_weights)
        values = [*cells.states[row].tolist(), *cells.values[row].tolist()]
        conditions = dict(zip(task.species + task.varied, values, strict=True))
        return cls(task, cells.dt, after, task.listed_major, conditions=[conditions], cells=cells)

    @property
    def starts(self) -> np.ndarray:
        return self.cells.states

    @cached_property
    def peak(self) -> np.ndarray:
        """Of a fuel, the step may leave nothing."""
        return np.abs([self.starts, self.states]).max(axis=(0, 1))

    def nrmse_change(self, predicted: np.ndarray, rows: slice = slice(None)) -> float:
        """It is 1 for a stepper that does nothing, however short the step."""
        reacting = self.major & (self.change > 0)
        error = np.hypot.reduce((predicted - self.states[rows])[:, reacting], axis=0, initial=0)
        change = np.linalg.norm((self.states - self.starts)[:, reacting], axis=0)
        worst = (error / change).max() * (len(self.states) / len(predicted)) ** 0.5
        return float(np.nan_to_num(worst, nan=np.inf, posinf=np.inf))

    def error_map(self, predicted: np.ndarray) -> Arrays:
        errors = (np.abs(predicted - self.states)[:, self.major] / self.peak[self.major]).max(1)
        return StatePlane.of(self.model, self.major, self.starts).error_map(errors, "one step")
