"""An emulator in torch, from conditions and times to states, which can therefore be exported."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from methods.parts.emulator import Emulator, Export
from problems.tasks import EmulateTask, Examples


class BoxEmulator(Emulator):
    edges: Tensor
    limits: Tensor
    is_log: Tensor
    #: `start_weights` times these are the initial values.
    start_modes: Tensor

    def __init__(self, task: EmulateTask) -> None:
        super().__init__(task)
        moving = task.start_rules.formulas.keys() | set(task.box.names)
        #: The species whose initial values differ between conditions.
        self.moving = [name for name in task.species if name in moving]
        for name in ("edges", "limits", "is_log"):
            self.register_buffer(name, torch.tensor(getattr(task.box, name)), persistent=False)
        is_moving = np.isin(task.species, self.moving)
        rows = [np.where(is_moving, 0, task.initial), np.eye(len(is_moving))[is_moving]]
        self.register_buffer("start_modes", torch.tensor(np.vstack(rows)), persistent=False)

    @abstractmethod
    def states(self, values: Tensor, times: Tensor) -> Tensor:
        """`predict_many` for tensors, in single precision."""

    def scaled(self, values: Tensor) -> Tensor:
        """To [-1, 1]."""
        low, high = self.edges
        return (torch.where(self.is_log, values.log(), values) - low) * (2 / (high - low)) - 1

    def inputs(self, examples: Examples) -> Tensor:
        return self.scaled(torch.tensor(examples.values, device=self.edges.device))

    def start_weights(self, values: Tensor) -> Tensor:
        """A column of ones, and then the moving initial values."""
        starts = self.task.moving_starts(self.task.box.names, values) if self.moving else {}
        columns = [torch.ones_like(values[:, 0]), *(starts[name] for name in self.moving)]
        return torch.stack(columns, dim=1).float()

    def initial(self, values: Tensor) -> Tensor:
        return self.start_weights(values) @ self.start_modes.float()

    @torch.inference_mode()
    def predict_in_chunks(self, times: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        # NumPy asks for huge pages, which halves the time that a large result takes to fill.
        states = np.empty((len(values), len(times), len(self.task.species)), np.float32)
        rows, t = (torch.tensor(array, device=self.edges.device) for array in (values, times))
        for chunk, result in zip(
            rows.split(size), torch.from_numpy(states).split(size), strict=True
        ):
            result.copy_(self.states(chunk, t))
        return states

    def forward(self, conditions: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        outside = ~((self.limits[0] <= conditions) & (conditions <= self.limits[1]))
        untrained = (times < self.task.t_start) | (times > self.task.t_end)
        in_range = outside.long().sum(dim=1) + untrained.long().sum() == 0
        return self.states(conditions, times).double(), in_range

    def exported(self) -> Export:
        values, times = torch.tensor(self.task.train.values[:3]), torch.tensor(self.task.times[:5])
        inputs = {"conditions": (values, "batch"), "times": (times, "times")}
        return Export(self, inputs, ["states", "in_range"], {})
