"""A network from a state and a time step to the next state."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.conservation import conserving
from methods.parts.networks import perceptron
from problems.tasks import EmulateTask

#: A species is followed in relative terms down to this share of its peak, at most.
DEEPEST = 1e-8
OVERSHOOT = 0.01


class Advanced(NamedTuple):
    state: Tensor
    #: The stretched state as the network gave it, before the conservation laws.
    raw: Tensor
    #: The network's inputs, which lie in [-1, 1] where it was trained.
    inputs: Tensor


class StepNetwork(nn.Module):
    """Works on z = asinh(y / floor), in which traces that will grow keep their digits.

    Each species moves by a fast and a slow term, each an amplitude times dt / (dt + time scale)
    from the network. So a move vanishes with dt, and levels off once the species has relaxed.
    """

    floor: Tensor
    centre: Tensor
    half_width: Tensor
    moves: Tensor
    laws: Tensor
    limits: Tensor

    def __init__(
        self, task: EmulateTask, hidden: str, varied: list[int], dt_range: tuple[float, float]
    ) -> None:
        super().__init__()
        states, count = task.train.states, len(task.species)
        first = np.median(np.abs(states[:, 1:]).min(axis=1), axis=0)
        floor = np.where(task.peak > 0, np.maximum(first / 3, DEEPEST * task.peak), 1)
        floor = np.where(task.is_signed, np.maximum(task.peak, floor), floor)
        self.register_buffer("floor", torch.tensor(floor))

        values = np.vstack([task.train.values, task.box.low, task.box.high])
        initial, parameters = task.starts(task.box.names, values)
        seen, parameters = np.vstack([initial, *task.extremes]), parameters[:, varied]
        self.is_positive = bool(
            (task.starts(task.box.names, task.box.low[None])[1][:, varied] > 0).all()
        )
        self.shortest, self.longest = dt_range
        extremes = [
            np.array([seen.min(axis=0), seen.max(axis=0)]),
            np.array([parameters.min(axis=0), parameters.max(axis=0)]),
            np.array(dt_range),
        ]
        y, p, dt = map(torch.tensor, extremes)
        low, high = self._unscaled_inputs(self.stretched(y), p, dt)
        self.register_buffer("centre", (low + high) / 2)
        self.register_buffer("half_width", (high - low) / 2 + 1e-9 * (1 + high.abs()))
        self.register_buffer("limits", torch.cat([y, p, dt[:, None]], dim=1))
        is_moving = np.ptp(task.extremes, axis=0).max(axis=0) > 0
        self.register_buffer("moves", torch.tensor(is_moving * 1.0))
        laws = task.system.conservation_laws
        self.register_buffer("laws", torch.tensor(laws[(laws * is_moving).any(axis=1)]))
        self.network = perceptron(len(low), hidden, 4 * count, nn.SiLU)
        with torch.no_grad():
            for weight in self.network[-1].parameters():
                weight.mul_(0.01)

    def stretched(self, y: Tensor) -> Tensor:
        # Written out, as ONNX Runtime has no asinh or sinh in double precision.
        x = y / self.floor
        return (x.abs() + (x * x + 1).sqrt()).log() * torch.where(x < 0, -1, 1)

    def advance(self, y: Tensor, parameters: Tensor, dt: Tensor) -> Advanced:
        z = self.stretched(y)
        inputs = (self._unscaled_inputs(z, parameters, dt) - self.centre) / self.half_width
        outputs = self.network(inputs.float()).unflatten(1, (2, 2, -1))
        lengths = torch.stack([dt / self.shortest, dt / self.longest], dim=1).log().float()
        # Time scales stay near the trained steps: far from them a term would get no gradient.
        decades = math.log(self.longest / self.shortest) + 1
        speeds = decades * torch.tanh(outputs[:, 1] * (4 / decades))
        moves = outputs[:, 0] * torch.sigmoid(speeds + lengths[:, :, None])
        move = moves.sum(dim=1).double() * (2 * self.half_width[: y.shape[1]] * self.moves)
        # No step leads far out of the trained range. The gradient passes, to lead it back.
        centre, reach = self.centre[: y.shape[1]], (1 + OVERSHOOT) * self.half_width[: y.shape[1]]
        held = (z + move).clamp(z.minimum(centre - reach), z.maximum(centre + reach))
        grown = (held.detach() + (move - move.detach())).exp()
        new = y + self.moves * (self.floor * (grown - 1 / grown) / 2 - y)
        leeway = self.moves * (new.abs() + self.floor).detach()
        new = conserving(self.laws, y, new, leeway, 1e-30 * self.floor.min())
        return Advanced(new, z + move, inputs)

    def _unscaled_inputs(self, z: Tensor, parameters: Tensor, dt: Tensor) -> Tensor:
        settings = parameters.log() if self.is_positive else parameters
        return torch.cat([z, settings, dt.clamp(min=self.shortest).log()[:, None]], dim=1)
