"""The known equations, with a constant for each unknown."""

import numpy as np
import torch
from torch import Tensor

from methods.contract import DivergedError, Surrogate
from methods.parts.learn.simulator import simulate
from problems.schema.values import Conditions
from problems.solvers.work import SolverError
from problems.tasks import LearnTask


class FittedMechanism(Surrogate):
    """It starts at the guesses, and copes with every `Need`."""

    values: Tensor
    std_errors: Tensor

    def __init__(self, task: LearnTask) -> None:
        super().__init__()
        self.task = task
        self.register_buffer("values", torch.tensor(task.guesses))
        self.register_buffer("std_errors", torch.tensor(task.guesses * np.nan))

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        self.task.require_settable(conditions)
        fitted = dict(zip(self.task.unknowns, self.values.tolist(), strict=True))
        try:
            return simulate(self.task, times, {**fitted, **(conditions or {})})
        except SolverError as error:
            raise DivergedError(str(error)) from None

    def learned_parameters(self, times: np.ndarray, states: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.full(len(times), pair[0]) for name, pair in self.estimates().items()}

    def estimates(self) -> dict[str, tuple[float, float]]:
        pairs = zip(self.values.tolist(), self.std_errors.tolist(), strict=True)
        return dict(zip(self.task.unknowns, pairs, strict=True))

    def parameter_count(self) -> int:
        return len(self.values)
