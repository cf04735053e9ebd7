"""Gradient descent as every trainer here does it."""

import math
from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor

Schedule = Literal["cosine", "constant", "tenth-at-half"]

#: Training stops after this many steps in a row whose gradient is not finite.
PATIENCE = 50


def rate_factor(schedule: Schedule, progress: float) -> float:
    """The learning rate's share of its first value, with `progress` from 0 to 1."""
    if schedule == "cosine":
        return (1 + math.cos(math.pi * progress)) / 2
    return 0.1 if schedule == "tenth-at-half" and progress >= 0.5 else 1.0


class Descent:
    """Adam that clips the gradient's norm, and skips a step that would put NaN in the weights."""

    def __init__(
        self,
        weights: Iterable[Tensor],
        *,
        clip: float = 1.0,
        eps: float = 1e-15,  # Adam's usual 1e-8 would swamp the gradients of a small loss
        beta1: float = 0.9,
        weight_decay: float = 0.0,
    ) -> None:
        self.weights = [weight for weight in weights if weight.requires_grad]
        self.clip = clip
        self.adam = torch.optim.Adam(
            self.weights, betas=(beta1, 0.999), eps=eps, weight_decay=weight_decay, fused=True
        )
        self.skipped_in_a_row = 0

    @property
    def is_stuck(self) -> bool:
        return self.skipped_in_a_row >= PATIENCE

    def forget(self) -> None:
        """Drop the momentum, which led to a breakdown."""
        self.adam.state.clear()
        self.skipped_in_a_row = 0

    def step(self, loss: Tensor, learning_rate: float) -> None:
        self.adam.zero_grad()
        loss.backward(inputs=self.weights)
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        size = norm.item()
        if not math.isfinite(size):
            self.skipped_in_a_row += 1
            return
        self.skipped_in_a_row = 0
        if size > self.clip:
            torch.nn.utils.clip_grads_with_norm_(self.weights, self.clip, norm, foreach=True)
        self.adam.param_groups[0]["lr"] = learning_rate
        self.adam.step()
