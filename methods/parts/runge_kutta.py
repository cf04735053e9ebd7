"""torchdiffeq's adaptive explicit solver, with a cap on its work."""

from collections.abc import Callable
from typing import Any

import torchdiffeq
from torch import Tensor

from methods.contract import DivergedError, OutOfBudgetError
from problems.solvers.work import WorkCapError, capped


def dopri5(
    func: Callable[[Tensor, Tensor], Tensor], y0: Tensor, t: Tensor, cap: int, **keys: Any
) -> Tensor:
    """`cap` counts evaluations in the whole call; `max_num_steps` restarts at every output."""
    try:
        return torchdiffeq.odeint(capped(func, cap), y0, t, method="dopri5", **keys)
    except WorkCapError as error:
        raise OutOfBudgetError(str(error)) from None
    except AssertionError as error:  # how torchdiffeq reports that it gave up
        raise DivergedError(f"dopri5 gave up: {str(error).partition(':')[0]}") from None
