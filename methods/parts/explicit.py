"""torchdiffeq's adaptive explicit solver."""

from collections.abc import Callable
from typing import Any

import torchdiffeq
from torch import Tensor

from methods.contract import DivergedError


def dopri5(func: Callable[[Tensor, Tensor], Tensor], y0: Tensor, t: Tensor, **keys: Any) -> Tensor:
    try:
        return torchdiffeq.odeint(func, y0, t, method="dopri5", **keys)
    except AssertionError as error:  # how torchdiffeq reports that it gave up
        raise DivergedError(f"dopri5 gave up: {str(error).partition(':')[0]}") from None
