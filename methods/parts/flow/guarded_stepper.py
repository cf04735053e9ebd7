"""A chemistry step whose guard a user can tighten, and ask for its reasons."""

from abc import abstractmethod
from enum import IntEnum

import numpy as np

from methods.parts.flow.cell_stepper import CellStepper, Reacted
from problems.flows.cells import Cells


class Reason(IntEnum):
    """Why a cell goes to the solver. Where several hold, the first is given."""

    TRUSTED = 0
    OTHER_PARAMETER = 1
    OUT_OF_RANGE = 2
    NOT_CONSERVED = 3
    LARGE_ERROR = 4
    AGAINST_RATES = 5
    NOT_IN_TABLE = 6


class GuardedStepper(CellStepper):
    @property
    def is_guarded(self) -> bool:
        return True

    @abstractmethod
    def judged(self, cells: Cells, strictness: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """The next states, and a `Reason` for each. `strictness` divides the errors that pass."""

    def step(self, cells: Cells) -> Reacted:
        states, reasons = self.judged(cells)
        return Reacted(states, reasons != Reason.TRUSTED)
