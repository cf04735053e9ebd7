"""Which compiled solver to use, and how: the same for trajectories and for cells."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from problems.solvers.schemes import SCHEMES

CVODE = "cvode"
#: For the second try at a cell. At a loose tolerance, CVODE would stride over its ignition.
CAREFUL_RTOL = 1e-6


@dataclass(frozen=True)
class SolverSettings:
    #: Without error control, these serve the rows that are handed to a scheme that has it.
    rtol: float
    atol: np.ndarray
    #: CVODE, or one of the generated solver's `SCHEMES`.
    scheme: str = "rodas"
    #: Without error control: so many for a cell, or for each piece of a trajectory.
    steps: int = 1
    #: As a share of the piece. Left out, it is a cell's whole step, or a thousandth of a piece.
    first_step: float | None = None
    #: Whether trajectories are stored in single precision.
    is_single: bool = False

    @property
    def has_error_control(self) -> bool:
        return self.scheme == CVODE or SCHEMES[self.scheme].has_error_control

    def tightened(self, share: float) -> Self:
        return replace(self, rtol=share * self.rtol, atol=share * self.atol)
