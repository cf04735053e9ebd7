"""A batched, differentiable integrator for stiff systems, called like `torchdiffeq.odeint`.

The scheme is ROS34PW2 (Rang and Angermann 2005): four stages, order 3 with an embedded order 2,
L-stable and stiffly accurate. It is a W-method, so its order holds with an inexact Jacobian too.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count, pairwise
from operator import add
from typing import Any

import numpy as np
import torch
from scipy.linalg import lapack
from torch import Tensor

from methods.contract import DivergedError
from problems.solvers.pieces import Piece, cut, walk

Function = Callable[[Tensor, Tensor], Tensor]
#: From the time since a piece's start to the model's time.
Clock = Callable[[float], float]
#: From a clock, a time, a state and a step's length to the next state and its error in tolerances.
Attempt = Callable[[Clock, float, Any, float], tuple[Any, float]]

_GAMMA = 0.435866521508459
_ALPHA = np.array(
    [
        [0, 0, 0, 0],
        [0.87173304301691801, 0, 0, 0],
        [0.84457060015369423, -0.11299064236484185, 0, 0],
        [0, 0, 1, 0],
    ]
)
_GAMMAS = np.array(
    [
        [_GAMMA, 0, 0, 0],
        [-0.87173304301691801, _GAMMA, 0, 0],
        [-0.90338057013044082, 0.054180672388095326, _GAMMA, 0],
        [0.24212380706095346, -1.2232505839045147, 0.54526025533510214, _GAMMA],
    ]
)
_WEIGHTS = np.array([0.24212380706095346, -1.2232505839045147, 1.5452602553351020, _GAMMA])
_EMBEDDED = np.array([0.37810903145369372, -0.096042292212423178, 0.5, 0.2179332607542295])

# The same scheme in variables that need no product with the Jacobian (Hairer and Wanner, IV.7).
_INVERSE = np.linalg.inv(_GAMMAS)
_STATE_MIX = (_ALPHA @ _INVERSE).tolist()
_RATE_MIX = (-_INVERSE).tolist()
_SOLUTION_MIX = (_WEIGHTS @ _INVERSE).tolist()
_ERROR_MIX = ((_WEIGHTS - _EMBEDDED) @ _INVERSE).tolist()
_NODES = _ALPHA.sum(axis=1).tolist()
_DRIFTS = _GAMMAS.sum(axis=1).tolist()
_MIXES = [np.array(mix) for mix in (_STATE_MIX, _RATE_MIX, _SOLUTION_MIX, _ERROR_MIX)]
#: The share of a step over which the rates' change with time is measured.
_NUDGE = 1e-5


def odeint(
    func: Function,
    y0: Tensor,
    t: Tensor,
    *,
    rtol: float = 1e-7,
    atol: float | Tensor = 1e-9,
    options: Mapping[str, Any] | None = None,
) -> Tensor:
    """States at increasing times `t`, with shape (times, ..., n), from `y0` at t[0].

    Leading dimensions of `y0` are independent systems. `func.jacobian(t, y)` is used if there is
    one, otherwise autograd; `func.autonomous = True` saves an evaluation per step.

    Options: `step_size` for fixed steps; or `max_step`, `jump_t` (known discontinuities) and
    `max_num_steps` (over the whole call). Raises `DivergedError` when adaptive steps give out.
    `on_step(t, y)`, one more option, is called after each accepted step.
    """
    options = dict(options or {})
    times = t.tolist()
    if any(later <= earlier for earlier, later in pairwise(times)):
        raise ValueError("t must be strictly increasing")
    if "step_size" in options:
        return torch.stack(_fixed_steps(func, y0, times, **options))

    def attempt(clock: Clock, t: float, y: Tensor, h: float) -> tuple[Tensor, float]:
        stages = _stages(func, clock, t, y, h)
        new = _mix(y, _SOLUTION_MIX, stages)
        return new, _error(y, new, stages, rtol, atol)

    return _adaptive_steps(torch, attempt, y0, np.array(times), **options)


@np.errstate(all="ignore")
def solve_arrays(
    func: Any, y0: np.ndarray, times: np.ndarray, rtol: float, atol: np.ndarray, **options: Any
) -> np.ndarray:
    """The adaptive steps of `odeint` for one system in NumPy, whose `func` has a `jacobian`."""
    (to_state, to_rate, to_solution, to_error), identity = _MIXES, np.eye(len(y0))

    def attempt(clock: Clock, t: float, y: np.ndarray, h: float) -> tuple[np.ndarray, float]:
        at, stages = _inside(clock, t, h), np.zeros((len(_NODES), len(y)))
        *factors, _ = lapack.dgetrf(identity / (_GAMMA * h) - func.jacobian(at(0), y))
        rate = func(at(0), y)
        drift = 0.0 if func.autonomous else (func(at(_NUDGE), y) - rate) / _NUDGE
        for index, node in enumerate(_NODES):
            if index:
                rate = func(at(node), y + to_state[index] @ stages) + to_rate[index] @ stages / h
            stages[index] = lapack.dgetrs(*factors, rate + _DRIFTS[index] * drift)[0]
        new = y + to_solution @ stages
        ratios = to_error @ stages / (atol + rtol * np.maximum(np.abs(y), np.abs(new)))
        error = math.sqrt(ratios @ ratios / len(y))
        return new, math.inf if math.isnan(error) else error

    return _adaptive_steps(np, attempt, y0, times, **options)


def _fixed_steps(func: Function, y: Tensor, times: list[float], step_size: float) -> list[Tensor]:
    states = [y]
    for start, end in pairwise(times):
        steps = max(math.ceil((end - start) / step_size - 1e-9), 1)
        h = (end - start) / steps
        for index in range(steps):
            y = _mix(y, _SOLUTION_MIX, _stages(func, partial(add, start), index * h, y, h))
        states.append(y)
    return states


def _adaptive_steps(
    xp: Any,
    attempt: Attempt,
    y0: Any,
    times: np.ndarray,
    max_step: float = math.inf,
    jump_t: Tensor | np.ndarray | None = None,
    max_num_steps: int = 100_000,
    on_step: Callable[[float, Any], object] = lambda t, y: None,
) -> Any:
    tries = count(1)

    def solve(piece: Piece, y: Any) -> Any:
        states, now, wanted = [], 0.0, math.inf
        for stop in piece.times.tolist():
            while now < stop:
                h = min(wanted, piece.max_step, stop - now)
                if next(tries) > max_num_steps or now + h == now:
                    cause = "its step vanished" if now + h == now else f"{max_num_steps:,} steps"
                    at = piece.start + now
                    raise DivergedError(
                        f"the Rosenbrock integrator gave up at t = {at:.6g} ({cause})"
                    )
                new, error = attempt(piece.time, now, y, h)
                next_h = h * min(max(0.9 / max(error, 1e-10) ** (1 / 3), 0.1), 5.0)
                if error > 1:
                    wanted = next_h
                    continue
                if h >= stop - now:  # a step cut short by a stop says little about the next one
                    y, now, wanted = new, stop, max(wanted, next_h)
                else:
                    y, now, wanted = new, now + h, next_h
                on_step(piece.end if now == piece.length else min(piece.start + now, piece.end), y)
            states.append(y)
        return xp.stack(states)

    jumps = np.array([] if jump_t is None else jump_t.tolist())
    pieces = cut(float(times[0]), times, jumps, max_step)
    return xp.concatenate([y0[None], *walk(pieces, y0, solve)])


@torch.no_grad()
def _error(
    y: Tensor, new: Tensor, stages: list[Tensor], rtol: float, atol: float | Tensor
) -> float:
    """Of the worst system, in units of the tolerance."""
    allowed = atol + rtol * torch.maximum(y.abs(), new.abs())
    ratios = _mix(torch.zeros_like(y), _ERROR_MIX, stages) / allowed
    return ratios.square().mean(dim=-1).max().sqrt().nan_to_num(math.inf).item()


def _inside(clock: Clock, t: float, h: float) -> Clock:
    """From a share of the step to its time, a hair inside, so that a jump at either end is seen
    from the right side."""
    first, last = clock(t), clock(t + h)
    margin = min(4 * math.ulp(last), (last - first) / 4)
    return lambda share: min(max(clock(t + share * h), first + margin), last - margin)


def _stages(func: Function, clock: Clock, t: float, y: Tensor, h: float) -> list[Tensor]:
    inside = _inside(clock, t, h)

    def at(node: float) -> Tensor:
        return y.new_tensor(inside(node))

    jacobian = func.jacobian(at(0), y) if hasattr(func, "jacobian") else _jacobian(func, at(0), y)
    identity = torch.eye(y.shape[-1], dtype=y.dtype, device=y.device)
    # With n small, one inverse and four products cost less than four solves, most of all backward.
    inverse = torch.linalg.inv_ex(identity / (_GAMMA * h) - jacobian)[0]
    rate = func(at(0), y)
    drift = None if getattr(func, "autonomous", False) else (func(at(_NUDGE), y) - rate) / _NUDGE

    stages: list[Tensor] = []
    for index, node in enumerate(_NODES):
        if index:
            rate = func(at(node), _mix(y, _STATE_MIX[index], stages))
        forcing = _mix(rate, [share / h for share in _RATE_MIX[index]], stages)
        if drift is not None:
            forcing = forcing.add(drift, alpha=_DRIFTS[index])
        stages.append((inverse * forcing.unsqueeze(-2)).sum(dim=-1))
    return stages


def _mix(total: Tensor, shares: list[float], stages: list[Tensor]) -> Tensor:
    for share, stage in zip(shares, stages, strict=False):
        total = total.add(stage, alpha=share)
    return total


def _jacobian(func: Function, t: Tensor, y: Tensor) -> Tensor:
    # The systems are independent, so the sum over them keeps each one's derivatives apart.
    rows = torch.func.jacrev(lambda x: func(t, x).reshape(-1, x.shape[-1]).sum(dim=0))(y)
    return rows.movedim(0, -2)
