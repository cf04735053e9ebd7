"""The same descent for a small network, whose step would mostly go to torch's optimiser."""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from methods.parts.descent import Descent


class FlatDescent(Descent):
    """Adam on one vector, in a few operations however many tensors the weights are."""

    moves = 0

    @cached_property
    def _vectors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The gradient's running mean and mean square, and the next move."""
        zeros = torch.zeros_like(parameters_to_vector(self.weights))
        return zeros, zeros.clone(), zeros.clone()

    @cached_property
    def _weights_and_moves(self) -> list[tuple[Tensor, Tensor]]:
        parts = self._vectors[-1].split([weight.numel() for weight in self.weights])
        return [(w.detach(), part.view_as(w)) for w, part in zip(self.weights, parts, strict=True)]

    def forget(self) -> None:
        super().forget()
        self.moves = 0
        for vector in self._vectors:
            vector.zero_()

    def _move(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in gradients])
        size = torch.linalg.vector_norm(gradient).item()
        if not self._is_usable(size):
            return
        if size > self.clip:
            gradient.mul_(self.clip / size)
        settings = self.adam.defaults
        if decay := settings["weight_decay"]:
            gradient.add_(parameters_to_vector(w for w, _ in self._weights_and_moves), alpha=decay)

        (mean, square, move), (beta1, beta2) = self._vectors, settings["betas"]
        self.moves += 1
        mean.lerp_(gradient, 1 - beta1)
        square.lerp_(gradient.square_(), 1 - beta2)
        bias1, bias2 = 1 - beta1**self.moves, math.sqrt(1 - beta2**self.moves)
        torch.div(mean, square.sqrt().add_(settings["eps"] * bias2), out=move)
        for weight, its_move in self._weights_and_moves:
            weight.sub_(its_move, alpha=rate * self.pace * bias2 / bias1)
