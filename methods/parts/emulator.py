"""What a surrogate on the emulate track is."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from methods.contract import Surrogate
from problems.errors import InputError
from problems.schema.values import Conditions
from problems.tasks import EmulateTask

#: A species counts fully in a loss if its change is at least this share of the largest change.
MAJOR_SHARE, MINOR_WEIGHT = 0.01, 0.1


@dataclass(frozen=True)
class Export:
    """A module for `export`, from float64 tensors to a result and a flag `in_range` per row."""

    module: torch.nn.Module
    #: For each input: an example, and a name for its first dimension.
    inputs: dict[str, tuple[Tensor, str]]
    outputs: list[str]
    #: What a caller needs to know besides the species and the range of conditions.
    metadata: dict[str, object]


class Emulator(Surrogate):
    def __init__(self, task: EmulateTask) -> None:
        super().__init__()
        self.task = task

    @abstractmethod
    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """With shape (rows of `values`, times, species). Its columns are `task.box.names`."""

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        values = self.task.row_of(conditions or {})
        return np.asarray(self.predict_many(times, values[None])[0], float)

    def exported(self) -> Export:
        raise InputError("only deeponet and flow-map can be exported; name a run of theirs.")


class Stepper(Emulator):
    """One that a flow solver could call, and so is also timed per step."""

    @abstractmethod
    def step_many(self, states: np.ndarray, parameters: np.ndarray, dt: np.ndarray) -> np.ndarray:
        """The next states, a row each. `parameters` has all of the system's."""


def loss_weights(task: EmulateTask) -> np.ndarray:
    """For each species, what turns an error into a share of its peak, less for minor ones."""
    states, peak = task.train.states, task.peak
    change = np.maximum(states.max(axis=1) - states[:, 0], states[:, 0] - states.min(axis=1)).max(
        axis=0
    )
    is_amount = np.array([name != task.temperature for name in task.species])
    is_major = ~is_amount | (change >= MAJOR_SHARE * change[is_amount].max(initial=0))
    return np.where(is_major, 1, MINOR_WEIGHT) * (change > 0) / np.where(peak > 0, peak, 1)
