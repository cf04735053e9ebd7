from typing import Annotated, ClassVar, Self

from pydantic import Field, PositiveInt, model_validator

from methods.contract import Between, Monitor, SearchSpace, Surrogate
from methods.parts.solve.windows.bases import RandomLayer
from methods.parts.solve.windows.gauss_newton_march import GaussNewtonMarch
from methods.parts.solve.windows.march import Windows
from methods.parts.tolerance import WithTolerance
from problems.tasks import SolveTask


class ElmPinn(WithTolerance):
    """Random features on adaptive time windows, fitted by Gauss-Newton on the full system.

    After X-TFC (De Florio et al. 2022) and RPNN (Fabiani et al.). It calls no ODE solver.

    Least squares costs the cube of a window's weights. Above 330 of them, or 30 species by default,
    it makes the residual orthogonal to the features instead (Galerkin's method).
    """

    name = "elm-pinn"
    track = "solve"
    honours_events = True
    search_space: ClassVar[SearchSpace] = {
        "units": Between(6, 12, log=False),
        "points": Between(14, 28, log=False),
        "rtol": Between(1e-10, 1e-5),
        "floor": Between(1e-9, 1e-3),
    }

    #: The tanh units of the one random layer that serves every window.
    units: Annotated[int, Field(ge=2, le=14)] = 10
    #: The Chebyshev points of a window.
    points: Annotated[int, Field(le=200)] = 14
    #: The most windows that it tries.
    max_windows: PositiveInt = 20_000

    @model_validator(mode="after")
    def _more_points_than_weights(self) -> Self:
        if self.points < self.units + 2:
            raise ValueError(f"points must be at least units + 2, which is {self.units + 2}.")
        return self

    def build(self, task: SolveTask) -> Surrogate:
        return Windows(RandomLayer(self.units))

    def fit(self, task: SolveTask, monitor: Monitor) -> Surrogate:
        basis = RandomLayer(self.units)
        march = GaussNewtonMarch(task, basis, self.points, self, monitor, self.max_windows)
        march.run()
        return Windows(basis, **march.arrays() | {"hidden": march.hidden})
