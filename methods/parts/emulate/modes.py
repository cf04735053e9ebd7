"""Trajectories as the initial values plus fixed modes, whose weights follow the conditions.

Every mode conserves what the system does, and so does any sum of them.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from methods.contract import Method
from methods.parts.emulate.blocks import Blocks
from methods.parts.emulate.box_emulator import BoxEmulator
from methods.parts.emulator import ResolvingEmulator, loss_weights
from problems.cubics import cubic_terms
from problems.tasks import EmulateTask, Examples

#: Conditions are taken this many at a time, which keeps a layer's values in the processor's cache.
CHUNK = 1000
#: Modes are dropped while that makes the validation error worse by no more than this share.
AFFORDABLE_LOSS = 0.03


class PrincipalModes:
    """Of the training trajectories' changes, in which each species is weighted as in a loss."""

    def __init__(
        self,
        task: EmulateTask,
        count: int,
        changes_of: Callable[[Examples], np.ndarray],
        is_scored: np.ndarray,
    ) -> None:
        """`changes_of` makes an array by trajectory, time and species; `is_scored` is by time."""
        self.task, self.changes_of = task, changes_of
        self.weights = torch.tensor(loss_weights(task))
        changes = self._changes(task.train)
        self.mean = changes.mean(dim=0)
        count = min(count, *changes.shape)
        found = torch.svd_lowrank(changes.sub_(self.mean), count + 10, niter=3)
        self.directions = found[2][:, :count]
        self.train = changes @ self.directions

        changes = self._changes(task.validation) - self.mean
        columns = torch.tensor(is_scored.repeat(len(self.weights)))
        parts = [(changes[:, side], self.directions[side]) for side in (columns, ~columns)]
        self._products = [(y.square().sum(), y @ modes, modes.T @ modes) for y, modes in parts]

    @classmethod
    def in_plain_time(cls, task: EmulateTask, count: int) -> Self:
        def changes_of(examples: Examples) -> np.ndarray:
            states = task.resolved_states(examples)
            return np.subtract(states, task.initial_values(examples)[:, None], out=states)

        return cls(task, count, changes_of, np.isin(task.resolved_times, task.times))

    def validation_errors(self, predicted: Tensor) -> Tensor:
        """Sums of squares with the first 1, 2, ... modes: at the scored times, and at all."""
        rows = []
        for total, along, overlaps in self._products:
            squares = (predicted.T @ predicted * overlaps).cumsum(dim=0).cumsum(dim=1).diagonal()
            rows.append(total - 2 * (predicted * along).sum(dim=0).cumsum(dim=0) + squares)
        return torch.stack(rows).cumsum(dim=0).clamp(min=0).nan_to_num(torch.inf)

    def needed(self, predicted: Tensor) -> int:
        errors = self.validation_errors(predicted).sqrt()
        is_enough = errors <= (1 + AFFORDABLE_LOSS) * errors.amin(dim=1, keepdim=True)
        return int(is_enough.int().argmax(dim=1).max()) + 1

    def physical(self, count: int) -> Tensor:
        """The mean, then the first modes, with shape (1 + count, times, species)."""
        scaled = torch.cat([self.mean[None], self.directions.T[:count]])
        return conserving(self.task, self.weights, scaled.unflatten(1, (-1, len(self.weights))))

    def _changes(self, examples: Examples) -> Tensor:
        return torch.from_numpy(self.changes_of(examples)).mul_(self.weights).flatten(1)


def conserving(task: EmulateTask, weights: Tensor, weighted: Tensor) -> Tensor:
    """The nearest changes of the species that keep the conservation laws, in their own units."""
    scale = torch.where(weights > 0, 1 / weights, 0)
    laws = torch.tensor(task.system.conservation_laws) * scale
    laws = nn.functional.normalize(laws, dim=1, eps=1e-300)
    return (weighted - weighted @ torch.linalg.pinv(laws) @ laws) * scale


class ModalMethod(Method):
    """One whose surrogate is a `ModalEmulator`."""

    track = "emulate"
    honours_events = True

    def declines(self, task: EmulateTask) -> str | None:
        if task.misses_jumps:
            return "it follows only events that come at the same, few times in every trajectory"
        return None


class ModalEmulator(ResolvingEmulator, BoxEmulator):
    """The whole prediction is one product: [weights, 1, moving initial values] @ modes."""

    modes: Tensor

    def __init__(self, task: EmulateTask) -> None:
        super().__init__(task)
        self.register_buffer("modes", torch.empty(0, dtype=torch.float32))
        self.scored, self.blocks = task.times[int(task.is_logarithmic) :], Blocks()

    def load(self, weights: Mapping[str, Tensor]) -> None:
        """Weights without blocks predict by their modes alone."""
        super().load({**Blocks().state_dict(prefix="blocks."), **weights})

    @abstractmethod
    def mode_weights(self, x: Tensor) -> Tensor:
        """From conditions in [-1, 1]."""

    def set_modes(self, changes: Tensor) -> None:
        """`changes` is from `PrincipalModes.physical`."""
        starts = self.start_modes.cpu()[:, None].expand(-1, changes.shape[1], -1)
        self.modes = torch.cat([changes[1:], changes[:1] + starts[:1], starts[1:]]).to(self.modes)

    @torch.no_grad()
    def shorten(self, principal: PrincipalModes) -> None:
        """Once it is trained: find the least work that the scored times need."""
        train, validation = (
            self.features(torch.tensor(examples.values, device=self.modes.device)).double().cpu()
            for examples in (self.task.train, self.task.validation)
        )
        if not train.isfinite().all():
            return
        scored = torch.tensor(np.searchsorted(self.task.resolved_times, self.scored))
        modes, weights = self.modes[:, scored].double().cpu(), principal.weights
        true = torch.from_numpy(self.task.validation.states[:, -len(scored) :])
        errors = (torch.tensordot(validation, modes, 1) - true) * weights
        allowance = AFFORDABLE_LOSS * errors.square().sum().item() / len(true)
        exact = 1 + len(self.moving)
        self.modes[:, scored] = self.blocks.fit(train, modes, exact, weights, allowance).to(
            self.modes
        )

    def features(self, values: Tensor) -> Tensor:
        weights = self.mode_weights(self.scaled(values)).float()
        # The large terms come last, which lessens the rounding in single precision.
        return torch.cat([weights, self.start_weights(values)], dim=1)

    @torch.inference_mode()
    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        device, width = self.modes.device, len(times) * len(self.task.species)
        # NumPy asks for huge pages, which halves the time that a large result takes to fill.
        states = np.empty((len(values), width), np.float32)
        rows, results = torch.as_tensor(values, device=device), torch.from_numpy(states)
        chunks = zip(map(self.features, rows.split(CHUNK)), results.split(CHUNK), strict=True)
        if device.type == "cpu" and len(self.blocks.shapes) and np.array_equal(times, self.scored):
            for features, result in chunks:
                self.blocks.multiply(features.numpy(), result.numpy())
        else:
            modes = self.modes_at(torch.tensor(times, device=device)).flatten(1)
            for features, result in chunks:
                result.copy_(features @ modes)
        return states.reshape(len(values), len(times), -1)

    def modes_at(self, times: Tensor) -> Tensor:
        terms = cubic_terms(torch, self.times, times, self.task.tau)
        first, *others = (self.modes[:, index].double() * share[:, None] for index, share in terms)
        return sum(others, first).float()

    def states(self, values: Tensor, times: Tensor) -> Tensor:
        states = self.features(values) @ self.modes_at(times).flatten(1)
        return states.reshape(values.shape[0], times.shape[0], len(self.task.species))
