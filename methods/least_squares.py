import math
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from methods.contract import DivergedError, Method, Monitor, Profiles, Surrogate
from methods.parts.learning.constants_fit import ConstantsFit, simulate, tolerances
from problems.schema.values import Conditions
from problems.solvers.batches import generate_solver
from problems.solvers.work import SolverError
from problems.tasks import LearnTask


class FittedMechanism(Surrogate):
    values: Tensor
    std_errors: Tensor

    def __init__(self, task: LearnTask) -> None:
        super().__init__()
        self.task = task
        guesses = np.array([unknown.guess for unknown in task.unknowns.values()])
        self.register_buffer("values", torch.tensor(guesses))
        self.register_buffer("std_errors", torch.tensor(guesses * np.nan))

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        self.task.require_settable(conditions)
        fitted = dict(zip(self.task.unknowns, self.values.tolist(), strict=True))
        try:
            return simulate(self.task, times, {**(conditions or {}), **fitted})
        except SolverError as error:
            raise DivergedError(str(error)) from None

    def learned_parameters(self, times: np.ndarray, states: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.full(len(times), pair[0]) for name, pair in self.estimates().items()}

    def estimates(self) -> dict[str, tuple[float, float]]:
        pairs = zip(self.values.tolist(), self.std_errors.tolist(), strict=True)
        return dict(zip(self.task.unknowns, pairs, strict=True))

    def parameter_count(self) -> int:
        return len(self.values)


class LeastSquares(Method):
    """Each unknown is a constant, fitted in log space through an ordinary solver."""

    name = "least-squares"
    track = "learn"
    cpu_only = True
    profiles: ClassVar[Profiles] = {"smoke": {"max_solves": 10}}

    max_solves: PositiveInt = 3000

    def declines(self, task: LearnTask) -> str | None:
        if not task.unknowns:
            return "there is no unknown parameter to fit"
        generate_solver(task, *tolerances(task))  # before the clock starts
        return None

    def build(self, task: LearnTask) -> FittedMechanism:
        return FittedMechanism(task)

    def fit(self, task: LearnTask, monitor: Monitor) -> FittedMechanism:
        fitted = self.build(task)

        def keep(x: np.ndarray, squares: float) -> None:
            fitted.values = torch.tensor(search.guesses * np.exp(x))
            if math.isfinite(squares):
                monitor.log(squares)

        search = ConstantsFit(task, monitor.steps(self.max_solves, fitted), keep)
        search.search()
        if search.has_converged:
            fitted.std_errors = fitted.values * torch.tensor(search.standard_errors())
        else:
            monitor.stopped("its budget of solves ended the search")
        return fitted
