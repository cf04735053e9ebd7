"""Ordinary solvers, which are what a user would otherwise pick.

Like any user of a solver they solve when asked for times, so their cost is `predict_seconds`.
"""

from collections.abc import Callable
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from methods.contract import DivergedError, Method, Surrogate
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
        return self.solve(self.task.under(conditions), times)


class Classical(Method):
    track = "solve"
    cpu_only = True
    solver: ClassVar[str]

    rtol: Annotated[float, Field(ge=1e-13, lt=1)] = 1e-6
    #: The share of its typical size below which a species' tolerance is absolute.
    floor: Annotated[float, Field(gt=0)] = 1e-4

    def atol(self, task: SolveTask) -> np.ndarray:
        return self.rtol * self.floor * task.typical_size

    def build(self, task: SolveTask) -> Surrogate:
        def solve(model: Model, times: np.ndarray) -> np.ndarray:
            try:
                return integrate(model, times, self.solver, self.rtol, self.atol(task))
            except SolverError as error:
                raise DivergedError(str(error)) from None

        return SolvesOnDemand(task, solve)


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
        if not has_assimulo():
            return f"Assimulo is not installed; run: {INSTALL_ASSIMULO}"
        load_assimulo()  # before the clock starts
        return None


class AssimuloCvode(ThroughAssimulo):
    """SUNDIALS' CVODE (BDF) through Assimulo."""

    name = "assimulo-cvode"
    solver = "CVode"


class AssimuloRadau5(ThroughAssimulo):
    """Hairer and Wanner's RADAU5 through Assimulo."""

    name = "assimulo-radau5"
    solver = "Radau5ODE"
