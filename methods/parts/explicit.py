"""torchdiffeq's adaptive explicit solver, with a cap on its work."""

import itertools
from collections.abc import Callable
from typing import Any

import torchdiffeq
from torch import Tensor

from methods.contract import DivergedError, OutOfBudgetError


def dopri5(
    func: Callable[[Tensor, Tensor], Tensor], y0: Tensor, t: Tensor, cap: int, **keys: Any
) -> Tensor:
    """`cap` counts evaluations in the whole call; `max_num_steps` restarts at every output."""
    evaluations = itertools.count(1)

    def counted(time: Tensor, y: Tensor) -> Tensor:
        if next(evaluations) > cap:
            raise OutOfBudgetError(f"reached its work cap of {cap:,} evaluations at t = {time:.3g}")
        return func(time, y)

    try:
        return torchdiffeq.odeint(counted, y0, t, method="dopri5", **keys)
    except AssertionError as error:  # how torchdiffeq reports that it gave up
        raise DivergedError(f"dopri5 gave up: {str(error).partition(':')[0]}") from None
