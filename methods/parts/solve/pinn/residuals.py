"""The residual dy/dt - f(y) at collocation points, with its derivative, in NumPy.

On batches this small an operation costs what it takes to call it, and autograd's calls cost
several times NumPy's. So each function here returns its own pullback: the map from a gradient by
its result to the gradients by its arguments. Autograd sees all of it as one operation.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from methods.parts.solve.pinn.compiled_system import times_jacobian
from methods.parts.solve.pinn.roots import Roots
from problems.kinetics.system import Model

Pullback = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
#: From the rows of some points and two arrays there to the residuals, and their pullback.
Residuals = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, Pullback]]


class FullResiduals:
    """Of y and its rate. f is continued to negative y so that it leads back to zero.

    Taken as it is, a second-order loss would drive a negative species further down, and with |y|
    in place of y a first-order loss would.
    """

    def __init__(self, model: Model, times: np.ndarray, units: np.ndarray) -> None:
        """`units` multiply the residuals, and have a row for each of the `times`."""
        self.system, self.times, self.units = model.system, times, units
        self.lowest = np.where(model.is_signed, -np.inf, 0)

    def __call__(
        self, rows: np.ndarray, y: np.ndarray, rate: np.ndarray
    ) -> tuple[np.ndarray, Pullback]:
        count, units, is_below = len(rows), self.units[rows], y < self.lowest
        t = self.times[np.concatenate([rows, rows])]
        clipped_and_mirrored = np.concatenate([np.where(is_below, 0, y), np.where(is_below, -y, y)])
        rates = self.system.rhs(t, clipped_and_mirrored)

        def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_rate = gradient * units
            by = times_jacobian(
                np.concatenate([by_rate, by_rate]), self.system, t, clipped_and_mirrored
            )
            return np.where(is_below, -by[count:], by[count:] - 2 * by[:count]), by_rate

        return (rate - 2 * rates[:count] + rates[count:]) * units, pullback


class ReducedResiduals:
    """Of the slow species and their rates. Below zero, f is its tangent at the mirrored state."""

    def __init__(self, roots: Roots, units: np.ndarray) -> None:
        self.roots, self.units = roots, units

    def __call__(
        self, rows: np.ndarray, slow: np.ndarray, rate: np.ndarray
    ) -> tuple[np.ndarray, Pullback]:
        reduction, t = self.roots.reduction, self.roots.times[rows]
        folded = reduction.model.folded(slow, reduction.slow)
        states = self.roots.complete(rows, folded)
        jacobian = finite(reduction.jacobian(t, states))
        residuals = rate - reduction.rhs(t, states) - applied(jacobian, slow - folded)
        # A point with no QSS root must not stop the others.
        units = self.units[rows] * np.isfinite(residuals)

        def pullback(gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_rate = gradient * units
            return -applied(jacobian.mT, by_rate), by_rate

        return finite(residuals) * units, pullback


class ThroughNumpy(torch.autograd.Function):
    """`Residuals` of two tensors, on any device."""

    @staticmethod
    def forward(ctx: Any, residuals: Residuals, rows: np.ndarray, *pair: Tensor) -> Tensor:
        with np.errstate(all="ignore"):
            found, ctx.pullback = residuals(rows, *(part.cpu().numpy() for part in pair))
        return torch.from_numpy(found).to(pair[0].device)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        with np.errstate(all="ignore"):
            pair = ctx.pullback(gradient.cpu().numpy())
        return None, None, *(torch.from_numpy(part).to(gradient.device) for part in pair)


def finite(values: np.ndarray) -> np.ndarray:
    """With zero for any other number."""
    return np.where(np.isfinite(values), values, 0)


def applied(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("bij,bj->bi", matrices, vectors)
