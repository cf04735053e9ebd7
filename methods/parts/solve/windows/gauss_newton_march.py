"""Fits the output weights of a fixed basis on each window, by Gauss-Newton."""

import numpy as np

from methods.contract import Monitor
from methods.parts.solve.windows.bases import Basis
from methods.parts.solve.windows.march import March, Window, WindowFit
from methods.parts.solve.windows.window_steps import Galerkin, GaussNewtonStep, shifted
from methods.parts.tolerance import WithTolerance
from problems.tasks import SolveTask

#: The residual grows about as this power of a window's width.
ORDER = 6
MOST_GROWTH, MOST_SHRINKING = 8.0, 0.05
#: Least squares costs the cube of the number of weights, so more are found by Galerkin's method.
MOST_WEIGHTS_AT_ONCE = 330


class GaussNewtonMarch(March):
    """Each window is as wide as the residual between its collocation points allows."""

    def __init__(
        self,
        task: SolveTask,
        basis: Basis,
        points: int,
        tolerance: WithTolerance,
        monitor: Monitor,
        most_windows: int,
    ) -> None:
        super().__init__(task, basis, points, task.t_first, monitor, most_windows)
        self.rtol, self.floor = tolerance.rtol, tolerance.floor * task.typical_size
        self.system = task.system.softened(self.rtol, self.rtol * self.floor)
        self.checked = self.between[[0, points // 3, 2 * points // 3, -1]]

        # Features with orthonormal slopes: tanh units are too alike to solve for directly.
        here, there = basis.at(self.hidden, self.x), basis.at(self.hidden, self.checked)
        self.to_units = np.linalg.inv(np.linalg.qr(here.slopes, mode="r"))
        self.values, self.slopes, self.check_values, self.check_slopes = (
            part @ self.to_units for part in (here.values, here.slopes, there.values, there.slopes)
        )
        self.from_values = np.linalg.pinv(self.values)

        is_small = basis.size_with(len(self.floor)) <= MOST_WEIGHTS_AT_ONCE
        self.steps = (GaussNewtonStep if is_small else Galerkin)(self.values, self.slopes)

    def attempt(self, window: Window) -> tuple[WindowFit | None, float]:
        self.spend(window, "windows")
        fit = self._fit(window)
        if fit is None or not np.isfinite(fit.residual):
            return None, 0.25
        growth = 0.8 * (self.rtol / max(fit.residual, 1e-300)) ** (1 / ORDER)
        growth = min(max(growth, MOST_SHRINKING), MOST_GROWTH)
        return fit if fit.residual <= self.rtol else None, growth

    def keep(self, end: float, first_state: np.ndarray, fit: WindowFit) -> None:
        self.monitor.log(fit.residual**2)
        super().keep(end, first_state, fit)

    def _fit(self, window: Window) -> WindowFit | None:
        """None if the corrections diverge."""
        width, state = window.width, window.state
        t, between = (window.times((x + 1) * (width / 2)) for x in (self.x, self.checked))
        weights = self.from_values @ window.guess((self.x + 1) * (width / 2), self.floor)
        y = state + self.values @ weights
        previous, is_stale = np.inf, True
        for iteration in range(self.steps.most_iterations):
            if is_stale:
                scale = np.abs(y).max(axis=0) + self.floor
                at = self.steps.points
                jacobians = self.system.jacobian(t[at], y[at])
                correction = self.steps.linearised(shifted(jacobians, width, scale))
            step = correction((self.slopes @ weights - (width / 2) * self.system.rhs(t, y)) / scale)
            weights = weights - step * scale
            y = state + self.values @ weights

            size = np.abs(self.values @ step).max()
            if not size < (previous if iteration > 2 else np.inf):
                return None
            shrink = size / previous if iteration else 1.0
            if size * min(shrink, 1) < 0.1 * self.rtol:  # what the next step would be
                end_rate = self.slopes[-1] @ weights / (width / 2)
                residual = self._check(between, width, state, weights, y)
                return WindowFit(self.to_units @ weights, y[-1], end_rate, residual, self.hidden)
            previous, is_stale = size, iteration > 0 and shrink > self.steps.contraction
        return None

    def _check(
        self,
        t: np.ndarray,
        width: float,
        state: np.ndarray,
        weights: np.ndarray,
        fitted: np.ndarray,
    ) -> float:
        y, scale = state + self.check_values @ weights, np.abs(fitted).max(axis=0) + self.floor
        raw = (self.check_slopes @ weights - (width / 2) * self.system.rhs(t, y)) / scale
        matrices = np.eye(len(scale)) - shifted(self.system.jacobian(t, y), width, scale)
        return float(np.abs(np.linalg.solve(matrices, raw[:, :, None])).max())
