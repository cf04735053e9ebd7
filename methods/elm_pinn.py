from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from methods.contract import Between, Monitor, SearchSpace, Surrogate
from methods.parts.solve.windows.march import March, Window, WindowFit, Windows
from methods.parts.solve.windows.random_features import Features, WindowFitter
from methods.parts.tolerance import WithTolerance
from problems.tasks import SolveTask

#: The residual grows about as this power of a window's width.
ORDER = 6
MOST_GROWTH, MOST_SHRINKING = 8.0, 0.05


class RandomWindows(Windows):
    """All windows share the hidden layer."""

    def features(self, window: np.ndarray, since: np.ndarray, width: np.ndarray) -> np.ndarray:
        return Features(*self.hidden.numpy()).values(2 * since / width - 1)

    def parameter_count(self) -> int:
        return self.output_weights.numel()


class ElmPinn(WithTolerance):
    """Random features on adaptive time windows, fitted by Gauss-Newton on the full system.

    After X-TFC (De Florio et al. 2022) and RPNN (Fabiani et al.). It calls no ODE solver.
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

    units: Annotated[int, Field(ge=2, le=14)] = 10
    points: Annotated[int, Field(le=200)] = 14
    max_windows: PositiveInt = 20_000

    @model_validator(mode="after")
    def _more_points_than_weights(self) -> Self:
        if self.points < self.units + 2:
            raise ValueError(f"points must be at least units + 2, which is {self.units + 2}.")
        return self

    def build(self, task: SolveTask) -> Surrogate:
        return RandomWindows()

    def fit(self, task: SolveTask, monitor: Monitor) -> Surrogate:
        march = _March(task, self, monitor)
        march.run()
        hidden = np.stack([march.features.weights, march.features.biases])
        return RandomWindows(hidden=hidden, **march.arrays("output_weights"))


class _March(March[WindowFit]):
    """Each window is as wide as the residual between its collocation points allows."""

    def __init__(self, task: SolveTask, settings: ElmPinn, monitor: Monitor) -> None:
        self.rtol, self.monitor = settings.rtol, monitor
        self.features = Features.draw(settings.units, np.random.default_rng(monitor.seed))
        floor = settings.floor * task.typical_size
        system = task.system.softened(self.rtol, self.rtol * floor)
        self.fitter = WindowFitter(system, self.features, settings.points, floor)
        tries = monitor.steps(settings.max_windows, None)
        super().__init__(task, task.t_first - task.t_start, self.fitter.x, tries)

    def attempt(self, window: Window) -> tuple[WindowFit | None, float]:
        self.spend(window, "windows")
        fit = self.fitter.fit(window, self.rtol)
        if fit is None or not np.isfinite(fit.residual):
            return None, 0.25
        growth = 0.8 * (self.rtol / max(fit.residual, 1e-300)) ** (1 / ORDER)
        growth = min(max(growth, MOST_SHRINKING), MOST_GROWTH)
        return fit if fit.residual <= self.rtol else None, growth

    def change(self, window: Window, fit: WindowFit, since: np.ndarray) -> np.ndarray:
        return self.features.values(2 * since / window.width - 1) @ fit.output_weights

    def keep(self, end: float, first_state: np.ndarray, fit: WindowFit) -> None:
        self.monitor.log(fit.residual**2)
        super().keep(end, first_state, fit)
