"""How much work a solver may do, and how it gives up."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

MAX_STEPS = 200_000
STEPS_FACTOR, STEPS_POWER = 300, -0.3

State = TypeVar("State")

#: Relative, and absolute for each species.
Tolerances = tuple[float, np.ndarray | float]

#: From initial values and parameters to the states at fixed times. It may raise `SolverError`.
Compiled = Callable[[np.ndarray, np.ndarray], np.ndarray]


class SolverError(ArithmeticError):
    """A solver gave up. The message says where and why."""


class TrajectoryError(SolverError):
    """No solution for one row of a batch."""

    def __init__(self, row: int, cause: object) -> None:
        super().__init__(str(cause))
        self.row = row


class WorkCapError(SolverError):
    """Its budget ran out. That is counted, not timed, so every repeat ends at the same point."""


class Budget:
    """Evaluations of the rates, shared by any number of solves."""

    def __init__(self, cap: int) -> None:
        self.cap = self.left = cap

    def counting(self, rhs: Callable[[Any, State], State]) -> Callable[[Any, State], State]:
        def counted(t: Any, y: State) -> State:
            if self.left <= 0:
                raise WorkCapError(
                    f"reached its work cap of {self.cap:,} evaluations at t = {t:.3g}"
                )
            self.left -= 1
            return rhs(t, y)

        return counted


def capped(rhs: Callable[[Any, State], State], cap: int) -> Callable[[Any, State], State]:
    """`rhs`, for `cap` evaluations in all."""
    return Budget(cap).counting(rhs)


def steps_allowed(rtol: float) -> float:
    """Generous, and yet a stall at a loose tolerance shows early."""
    return STEPS_FACTOR * rtol**STEPS_POWER


def step_cap(times: np.ndarray, rtol: float, max_step: float) -> int:
    """For CVODE, between two outputs."""
    return int(min(steps_allowed(rtol) + 2 * np.diff(times).max() / max_step, MAX_STEPS))
