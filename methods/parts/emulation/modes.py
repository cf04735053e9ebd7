"""Trajectories as the initial values plus fixed modes, whose weights follow the conditions.

Every mode conserves what the system does, and so does any sum of them.
"""

import itertools
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.emulator import Emulator, loss_weights
from problems.tasks import EmulateTask, Examples

#: Conditions are taken this many at a time, which keeps a layer's values in the processor's cache.
CHUNK = 1000
#: Modes are dropped while that makes the validation error worse by no more than this share.
AFFORDABLE_LOSS = 0.03


class PrincipalModes:
    """Of the training trajectories' changes, in which each species is weighted as in a loss."""

    def __init__(self, task: EmulateTask, count: int) -> None:
        self.weights = torch.tensor(loss_weights(task))
        changes = self._changes(task.train)
        self.mean = changes.mean(dim=0)
        count = min(count, *changes.shape)
        self.directions = torch.svd_lowrank(changes.sub_(self.mean), count + 10, niter=3)[2][
            :, :count
        ]
        self.train = changes @ self.directions
        changes = self._changes(task.validation) - self.mean
        self.validation = changes @ self.directions
        self.validation_total = changes.square().sum()
        self.laws = torch.tensor(task.system.conservation_laws)

    def validation_errors(self, predicted: Tensor) -> Tensor:
        """The sum of squares with the first 1, 2, ... modes."""
        gains = self.validation.square() - (predicted - self.validation).square()
        return (self.validation_total - gains.sum(dim=0).cumsum(dim=0)).clamp(min=0)

    def needed(self, predicted: Tensor) -> int:
        errors = self.validation_errors(predicted).nan_to_num(torch.inf).sqrt()
        return int((errors <= (1 + AFFORDABLE_LOSS) * errors.min()).int().argmax()) + 1

    def physical(self, count: int) -> Tensor:
        """The mean, then the first modes, with shape (1 + count, times, species)."""
        scaled = torch.cat([self.mean[None], self.directions.T[:count]])
        scaled = scaled.unflatten(1, (-1, len(self.weights)))
        scale = torch.where(self.weights > 0, 1 / self.weights, 0)
        # The data conserve only as well as their solver did; the projection makes it exact.
        laws = nn.functional.normalize(self.laws * scale, dim=1, eps=1e-300)
        return (scaled - scaled @ torch.linalg.pinv(laws) @ laws) * scale

    def _changes(self, examples: Examples) -> Tensor:
        states = torch.from_numpy(examples.states)
        return (states - states[:, :1]).mul_(self.weights).flatten(1)


class ModalEmulator(Emulator):
    """The whole prediction is one product: [weights, 1, moving initial values] @ modes."""

    modes: Tensor
    edges: Tensor
    limits: Tensor
    is_log: Tensor
    knots: Tensor

    def __init__(self, task: EmulateTask, dtype: torch.dtype) -> None:
        super().__init__(task)
        box = task.box
        moving = task.start_rules.formulas.keys() | set(box.names)
        self.moving = [name for name in task.species if name in moving]
        self.tau = task.times[1] - task.t_start if task.is_logarithmic else None
        slack = 1e-9 * np.abs([box.low, box.high])
        fixed = {"edges": box.edges, "is_log": box.is_log}
        for name, array in (
            fixed | {"limits": np.array([box.low - slack[0], box.high + slack[1]])}
        ).items():
            self.register_buffer(name, torch.tensor(array), persistent=False)
        self.register_buffer("knots", self._stretched(torch.tensor(task.times)), persistent=False)
        self.register_buffer("modes", torch.empty(0, dtype=dtype))

    @abstractmethod
    def mode_weights(self, x: Tensor) -> Tensor:
        """From conditions in [-1, 1]."""

    def set_modes(self, changes: Tensor) -> None:
        """`changes` is from `PrincipalModes.physical`."""
        is_moving = np.isin(self.task.species, self.moving)
        starts = torch.tensor(np.eye(len(is_moving))[is_moving])[:, None].expand(
            -1, changes.shape[1], -1
        )
        mean = changes[:1] + torch.tensor(np.where(is_moving, 0, self.task.initial))
        self.modes = torch.cat([changes[1:], mean, starts]).to(self.modes)

    def scaled(self, values: Tensor) -> Tensor:
        low, high = self.edges
        return (torch.where(self.is_log, values.log(), values) - low) * (2 / (high - low)) - 1

    def features(self, values: Tensor) -> Tensor:
        weights = self.mode_weights(self.scaled(values).to(self.modes.dtype))
        starts = self.task.moving_starts(self.task.box.names, values) if self.moving else {}
        columns = [torch.ones_like(values[:, 0]), *(starts[name] for name in self.moving)]
        # The large terms come last, which lessens the rounding in single precision.
        return torch.cat([weights, torch.stack(columns, dim=1).to(weights.dtype)], dim=1)

    @torch.inference_mode()
    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        device = self.modes.device
        if np.array_equal(times, self.task.times[-len(times) :]):
            modes = self.modes[:, -len(times) :].flatten(1)
        else:
            modes = self.modes_at(torch.tensor(times, device=device)).flatten(1)
        # NumPy asks for huge pages, which halves the time that a large result takes to fill.
        states = np.empty((len(values), modes.shape[1]), np.dtype(f"f{modes.element_size()}"))
        rows, results = torch.as_tensor(values, device=device), torch.from_numpy(states)
        for part, result in zip(rows.split(CHUNK), results.split(CHUNK), strict=True):
            if device.type == "cpu":
                torch.mm(self.features(part), modes, out=result)
            else:
                result.copy_(self.features(part) @ modes)
        return states.reshape(len(values), len(times), -1)

    def modes_at(self, times: Tensor) -> Tensor:
        """By cubics through four knots. Before a logarithmic grid begins, by a straight line."""
        x, first = self._stretched(times)[:, None], int(self.tau is not None)
        left = ((x >= self.knots).long().sum(dim=1, keepdim=True) - 2).clamp(
            first, len(self.knots) - 4
        )
        index = left + torch.arange(4, device=x.device)
        knots = self.knots[index].unbind(dim=1)
        shares = [x[:, 0] * 0 + 1] * 4
        for i, j in itertools.permutations(range(4), 2):
            shares[i] = shares[i] * (x[:, 0] - knots[j]) / (knots[i] - knots[j])
        modes = self.modes.double()
        cubic = (modes[:, index] * torch.stack(shares, dim=1)[:, :, None]).sum(dim=2)
        if self.tau is not None:
            early = ((times - self.task.t_start) / self.tau)[:, None]
            cubic = torch.where(
                early < 1, modes[:, :1] + early * (modes[:, 1:2] - modes[:, :1]), cubic
            )
        return cubic.to(self.modes.dtype)

    def forward(self, conditions: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        states = (self.features(conditions) @ self.modes_at(times).flatten(1)).double()
        outside = ~((self.limits[0] <= conditions) & (conditions <= self.limits[1]))
        untrained = (times < self.task.t_start) | (times > self.task.t_end)
        in_range = outside.long().sum(dim=1) + untrained.long().sum() == 0
        return states.reshape(conditions.shape[0], times.shape[0], len(self.task.species)), in_range

    def _stretched(self, times: Tensor) -> Tensor:
        since = times - self.task.t_start
        return since if self.tau is None else (1 + since / self.tau).log()
