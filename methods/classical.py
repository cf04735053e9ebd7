"""Ordinary solvers, which are what a user would otherwise pick.

Like any user of a solver they solve when asked for times, so their cost is `predict_seconds`.
"""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from methods.contract import DivergedError, Profiles, Surrogate
from methods.parts.tolerance import WithTolerance
from problems.kinetics.system import Model
from problems.schema.values import Conditions
from problems.solvers.integrate import INSTALL_ASSIMULO, has_assimulo, integrate, load_assimulo
from problems.solvers.work import SolverError
from problems.tasks import SolveTask


class SolvesOnDemand(Surrogate):
    def __init__(self, task: SolveTask, solve: Callable[[Model, np.ndarray], np.ndarray]) -> None:
        super().__init__()
        self.task = task
        self.solve = solve

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        try:
            return self.solve(self.task.under(conditions), times)
        except SolverError as error:
            raise DivergedError(str(error)) from None


class Classical(WithTolerance):
    track = "solve"
    profiles: ClassVar[Profiles] = {"smoke": {"rtol": 1e-5}}
    is_baseline = True
    honours_events = True
    solver: ClassVar[str]

    def solve(self, model: Model, times: np.ndarray, atol: np.ndarray) -> np.ndarray:
        return integrate(model, times, self.solver, self.rtol, atol)

    def build(self, task: SolveTask) -> Surrogate:
        return SolvesOnDemand(task, partial(self.solve, atol=self.atol(task)))


class ScipyBdf(Classical):
    """SciPy's backward differentiation formulas, of order 1 to 5."""

    name = "scipy-bdf"
    solver = "BDF"


class ScipyRadau(Classical):
    """SciPy's Radau IIA method, of order 5."""

    name = "scipy-radau"
    solver = "Radau"


class ScipyLsoda(Classical):
    """ODEPACK's LSODA through SciPy; it switches between Adams and BDF formulas."""

    name = "scipy-lsoda"
    solver = "LSODA"


class ThroughAssimulo(Classical):
    def declines(self, task: SolveTask) -> str | None:
        return None if has_assimulo() else f"Assimulo is not installed; run: {INSTALL_ASSIMULO}"

    def prepare(self, task: SolveTask) -> None:
        load_assimulo()


class AssimuloCvode(ThroughAssimulo):
    """SUNDIALS' CVODE (BDF) through Assimulo."""

    name = "assimulo-cvode"
    solver = "CVode"


class AssimuloRadau5(ThroughAssimulo):
    """Hairer and Wanner's RADAU5 through Assimulo."""

    name = "assimulo-radau5"
    solver = "Radau5ODE"
