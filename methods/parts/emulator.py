"""What a surrogate on the emulate track is."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from methods.contract import Surrogate
from problems.errors import InputError
from problems.major import error_weights
from problems.schema.values import Conditions
from problems.tasks import EmulateTask


@dataclass(frozen=True)
class Export:
    """A module for `export`, from float64 tensors to a result and a flag `in_range` per row."""

    module: torch.nn.Module
    #: For each input: an example, and a name for its first dimension.
    inputs: dict[str, tuple[Tensor, str]]
    outputs: list[str]
    #: What a caller needs to know besides the species and the range of conditions.
    metadata: dict[str, object]
    #: For the inputs that a caller may leave out: one row, which then stands for all.
    defaults: dict[str, np.ndarray] = field(default_factory=dict)


class Emulator(Surrogate):
    def __init__(self, task: EmulateTask) -> None:
        super().__init__()
        self.task = task

    @abstractmethod
    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The states at any increasing times, with shape (rows of `values`, times, species).

        The columns of `values` are `task.box.names`. This call is what is timed.
        """

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        values = self.task.row_of(conditions or {})
        return np.asarray(self.predict_many(times, values[None])[0], float)

    def exported(self) -> Export:
        """Optional, for `export`: an `Export`.

        That is a module from float64 tensors to a result and a flag per row; for each input, an
        example and a name for its first axis; the outputs' names; and metadata.
        """
        raise InputError("only a network can be exported; name a run of one.")


class ResolvingEmulator(Emulator):
    """One that learns from the examples at all of their times, and so stores those."""

    times: Tensor

    def __init__(self, task: EmulateTask) -> None:
        super().__init__(task)
        self.register_buffer("times", torch.tensor(task.resolved_times))

    def load(self, weights: Mapping[str, Tensor]) -> None:
        """Weights without times are for the scored ones."""
        super().load({"times": torch.tensor(self.task.times), **weights})


class Stepper(Emulator):
    """One that a flow solver could call, and so is also timed per step."""

    @abstractmethod
    def step_many(self, states: np.ndarray, parameters: np.ndarray, dt: np.ndarray) -> np.ndarray:
        """The next states, a row each. `parameters` has all of the system's."""


def loss_weights(task: EmulateTask) -> np.ndarray:
    """For each species, what turns an error into a share of its peak, less for minor ones."""
    low, high = task.extremes
    return error_weights(task, task.initial_values(task.train), low, high, task.listed_major)
