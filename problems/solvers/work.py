"""How much work a solver may do, and how it gives up."""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

MAX_STEPS = 200_000

State = TypeVar("State")


class SolverError(ArithmeticError):
    """A solver gave up. The message says where and why."""


class WorkCapError(SolverError):
    """Its budget ran out. That is counted, not timed, so every repeat ends at the same point."""


def capped(rhs: Callable[[Any, State], State], cap: int) -> Callable[[Any, State], State]:
    """`rhs`, for `cap` evaluations in all."""
    evaluations = itertools.count(1)

    def counted(t: Any, y: State) -> State:
        if next(evaluations) > cap:
            raise WorkCapError(f"reached its work cap of {cap:,} evaluations at t = {t:.3g}")
        return rhs(t, y)

    return counted
