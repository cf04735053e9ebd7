"""SOAP (Vyas et al. 2024): Adam along the principal axes of each weight matrix's gradients.

Fitting exact labels, a small network ends about ten times closer than with Adam in the same time.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from methods.parts.descent import Descent, Schedule

BETA1, BETA2, MEMORY = 0.95, 0.99, 0.98
MOMENTS = ("exp_avg", "exp_avg_sq")
#: In steps: how often the gradients' spreads are updated, and their axes.
SPREADS_EVERY, AXES_EVERY = 2, 40


class Axes:
    """Of one matrix: those of its gradients' columns, and of their rows."""

    def __init__(self, weight: Tensor) -> None:
        self.spreads = [weight.new_zeros(size, size) for size in weight.shape]
        self.left, self.right = (torch.eye(size).to(weight) for size in weight.shape)

    def observe(self, gradient: Tensor) -> None:
        self.spreads[0].addmm_(gradient, gradient.T, beta=MEMORY)
        self.spreads[1].addmm_(gradient.T, gradient, beta=MEMORY)

    def turn(self, *moments: Tensor) -> None:
        """Adam's moments turn with the axes."""
        left, right = map(_principal_axes, self.spreads)
        before, after = left.T @ self.left, self.right.T @ right
        if moments:
            first, second = moments
            first.copy_(before @ first @ after)
            second.copy_(before.square() @ second @ after.square())
        self.left, self.right = left, right


class Soap(torch.optim.Adam):
    """Adam moves a stand-in for each weight from zero, and that move is turned back."""

    def __init__(self, weights: list[Tensor], beta1: float, eps: float, decay: float) -> None:
        # One stand-in for all: a small network's step costs by its calls, not by their sizes.
        self.move = torch.zeros_like(parameters_to_vector(weights))
        self.move.grad = torch.zeros_like(self.move)
        super().__init__([self.move], betas=(beta1, BETA2), eps=eps, fused=True)
        self.weights, self.decay, self.taken = weights, decay, 0
        self.moves, self.gradients = self._parts(self.move), self._parts(self.move.grad)
        self.axes = [Axes(weight) if weight.ndim == 2 else None for weight in weights]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for index, (weight, axes) in enumerate(zip(self.weights, self.axes, strict=True)):
            if weight.grad is None:  # the loss does not depend on it
                weight.grad = torch.zeros_like(weight)
            if self.decay:  # Adam's own would act on the stand-in
                weight.grad.add_(weight, alpha=self.decay)
            if not axes:
                self.gradients[index].copy_(weight.grad)
                continue
            if self.taken % SPREADS_EVERY == 0:
                axes.observe(weight.grad)
            if self.taken % AXES_EVERY == 0:
                state = self.state[self.move]
                axes.turn(*(self._parts(state[name])[index] for name in MOMENTS if state))
            torch.mm(axes.left.T @ weight.grad, axes.right, out=self.gradients[index])
        super().step()
        self.taken += 1
        for weight, move, axes in zip(self.weights, self.moves, self.axes, strict=True):
            if axes:
                weight.addmm_(axes.left @ move, axes.right.T)
            else:
                weight.add_(move)
        self.move.zero_()

    def _parts(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([weight.numel() for weight in self.weights])
        return [part.view_as(weight) for part, weight in zip(parts, self.weights, strict=True)]


class SoapDescent(Descent):
    def __init__(
        self,
        weights: Iterable[Tensor],
        count: int,
        rate: float,
        schedule: Schedule = "cosine",
        *,
        beta1: float = BETA1,
        **options: Any,
    ) -> None:
        super().__init__(weights, count, rate, schedule, **options)
        given = self.adam.defaults
        self.adam = Soap(self.weights, beta1, given["eps"], given["weight_decay"])


#: By the value of a method's `optimiser`.
DESCENTS: dict[str, type[Descent]] = {"soap": SoapDescent, "adam": Descent}


def _principal_axes(spread: Tensor) -> Tensor:
    # In single precision, LAPACK may fail on the many equal eigenvalues of unused units.
    return torch.linalg.eigh(spread.double())[1].to(spread)
