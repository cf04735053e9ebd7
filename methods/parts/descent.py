"""The one loop of gradient descent, which every trainer here runs."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import torch
from torch import Tensor

from methods.contract import DivergedError, Monitor

Schedule = Literal["cosine", "constant", "tenth-at-half"]
#: From the monitor's step to what is minimised. It logs the loss that the run should show.
Loss = Callable[[int], Tensor]

#: The learning rate usually rises over this share of the steps, so the first ones break nothing.
WARM_UP = 0.02
#: Training stops after this many steps in a row whose gradient is not finite.
PATIENCE = 50


class Descent:
    """Adam that clips the gradient's norm, and skips a step that would put NaN in the weights."""

    def __init__(
        self,
        weights: Iterable[Tensor],
        count: int,
        rate: float,
        schedule: Schedule = "cosine",
        *,
        warm_up_steps: float | None = None,
        clip: float = 1.0,
        eps: float = 1e-15,  # Adam's usual 1e-8 would swamp the gradients of a small loss
        beta1: float = 0.9,
        weight_decay: float = 0.0,
    ) -> None:
        self.weights = [weight for weight in weights if weight.requires_grad]
        self.count, self.rate, self.schedule, self.clip = count, rate, schedule, clip
        self.warm_up_steps = WARM_UP * count if warm_up_steps is None else warm_up_steps
        self.adam = torch.optim.Adam(
            self.weights, betas=(beta1, 0.999), eps=eps, weight_decay=weight_decay, fused=True
        )
        #: A factor on the rate, which a trainer may lower while its model is in trouble.
        self.pace = 1.0
        self.taken = self.skipped_in_a_row = 0
        #: The steps of its count that a budget of time left no room for.
        self.forgone = 0.0

    @property
    def progress(self) -> float:
        """The share done of its count, which may be one stage of the monitor's loop."""
        return (self.taken + self.forgone) / max(self.count, 1)

    def train(self, steps: Iterator[int], loss_at: Loss, monitor: Monitor) -> None:
        """A breakdown ends it with a reason, and what it has by then is scored."""
        try:
            self.resume(steps, loss_at, monitor)
        except DivergedError as error:
            monitor.stopped(f"stopped at step {self.taken - 1}, as {error}")

    def resume(self, steps: Iterator[int], loss_at: Loss, monitor: Monitor | None = None) -> None:
        """Takes the steps that are left of its count, or those that the monitor has time for.

        A breakdown raises `DivergedError`.
        """
        at_start = None
        while self.taken + self.forgone < self.count and (step := next(steps, None)) is not None:
            behind = monitor.steps_behind if monitor else 0.0
            at_start = behind - self.forgone if at_start is None else at_start
            self.forgone = min(behind - at_start, self.count - 1 - self.taken)
            rate = self.rate * self._rate_factor()
            self.taken += 1
            self._move(loss_at(step), rate)
            if self.skipped_in_a_row >= PATIENCE:
                raise DivergedError("the gradient is not finite")

    def forget(self) -> None:
        """Drop the momentum, which led to a breakdown."""
        self.adam.state.clear()
        self.skipped_in_a_row = 0

    def _rate_factor(self) -> float:
        progress = self.progress
        warmth = (self.taken + self.forgone + 1) / max(self.warm_up_steps, 1)
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * progress)) / 2 * min(warmth, 1)
        is_cut = self.schedule == "tenth-at-half" and progress >= 0.5
        return (0.1 if is_cut else 1.0) * min(warmth, 1)

    def _move(self, loss: Tensor, rate: float) -> None:
        self.adam.zero_grad()
        loss.backward(inputs=self.weights)
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        size = norm.item()
        self.skipped_in_a_row = 0 if math.isfinite(size) else self.skipped_in_a_row + 1
        if self.skipped_in_a_row:
            return
        if size > self.clip:
            torch.nn.utils.clip_grads_with_norm_(self.weights, self.clip, norm, foreach=True)
        self.adam.param_groups[0]["lr"] = rate * self.pace
        self.adam.step()
