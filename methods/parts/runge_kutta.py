"""torchdiffeq's adaptive explicit solver, with a cap on its work."""

from collections.abc import Callable

import numpy as np
import torch
import torchdiffeq
from torch import Tensor

from methods.contract import DivergedError, OutOfBudgetError
from problems.solvers.pieces import Piece, cut, walk
from problems.solvers.work import WorkCapError, capped


def dopri5(
    func: Callable[[Tensor, Tensor], Tensor],
    y0: Tensor,
    t: Tensor,
    cap: int,
    *,
    rtol: float,
    atol: Tensor,
    max_step: float,
    jump_t: np.ndarray,
) -> Tensor:
    """`cap` counts evaluations in the whole call; `max_num_steps` restarts at every output.

    torchdiffeq's own `jump_t` drops all later jumps once a step happens to land on one.
    """
    counted, times = capped(func, cap), t.cpu().numpy()

    def solve(piece: Piece, state: Tensor) -> Tensor:
        options: dict[str, float | Tensor] = {"max_step": piece.max_step}
        if len(jump_t):  # or it would step past the end, and interpolate
            options["step_t"] = t.new_tensor([piece.length])

        def rhs(since: Tensor, y: Tensor) -> Tensor:
            now = since + piece.start
            return counted(now.clamp(*piece.interior) if len(jump_t) else now, y)

        since = t.new_tensor([0, *piece.times])
        keys = {"rtol": rtol, "atol": atol, "options": options}
        return torchdiffeq.odeint(rhs, state, since, method="dopri5", **keys)[1:]

    try:
        return torch.cat([y0[None], *walk(cut(times[0], times, jump_t, max_step), y0, solve)])
    except WorkCapError as error:
        raise OutOfBudgetError(str(error)) from None
    except AssertionError as error:  # how torchdiffeq reports that it gave up
        raise DivergedError(f"dopri5 gave up: {str(error).partition(':')[0]}") from None
