"""A network with one fixed random tanh layer, fitted to the residual on one window of time."""

from dataclasses import dataclass

import numpy as np

from methods.parts.solve.windows.march import Window, WindowFit, chebyshev_points
from methods.parts.solve.windows.window_steps import Galerkin, GaussNewtonStep, shifted
from problems.kinetics.system import System

#: Hidden weights are drawn from this range, for a window mapped to [-1, 1].
WEIGHT_RANGE = (0.15, 0.75)
#: Least squares costs the cube of the number of weights, so more are found by Galerkin's method.
MOST_WEIGHTS_AT_ONCE = 330


@dataclass(frozen=True)
class Features:
    """x itself and tanh(weight * x + bias), all shifted to be zero at x = -1."""

    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def draw(cls, units: int, generator: np.random.Generator) -> "Features":
        def spread(low: float, high: float) -> np.ndarray:
            # One draw from each of equal stretches: two like units would waste one.
            shares = (generator.permutation(units) + generator.uniform(size=units)) / units
            return low + (high - low) * shares

        return cls(spread(*WEIGHT_RANGE), spread(-1, 1))

    def values(self, x: np.ndarray) -> np.ndarray:
        units = np.tanh(x[:, None] * self.weights + self.biases)
        return np.column_stack([x + 1, units - np.tanh(self.biases - self.weights)])

    def slopes(self, x: np.ndarray) -> np.ndarray:
        units = self.weights / np.cosh(x[:, None] * self.weights + self.biases) ** 2
        return np.column_stack([np.ones_like(x), units])


class WindowFitter:
    def __init__(self, system: System, features: Features, points: int, floor: np.ndarray) -> None:
        self.system = system
        self.floor = floor
        self.x = chebyshev_points(points)
        self.between = ((self.x[1:] + self.x[:-1]) / 2)[[0, points // 3, 2 * points // 3, -1]]

        # Features with orthonormal slopes: tanh units are too alike to solve for directly.
        self.to_units = np.linalg.inv(np.linalg.qr(features.slopes(self.x), mode="r"))
        self.values, self.slopes, self.check_values, self.check_slopes = (
            function(x) @ self.to_units
            for x in (self.x, self.between)
            for function in (features.values, features.slopes)
        )
        self.from_values = np.linalg.pinv(self.values)

        is_small = len(floor) * self.values.shape[1] <= MOST_WEIGHTS_AT_ONCE
        self.steps = (GaussNewtonStep if is_small else Galerkin)(self.values, self.slopes)

    def fit(self, window: Window, tolerance: float) -> WindowFit | None:
        """y = state + Features.values(x) @ output_weights; None if the corrections diverge."""
        width, state = window.width, window.state
        t, between = (window.times((x + 1) * (width / 2)) for x in (self.x, self.between))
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
            if size * min(shrink, 1) < 0.1 * tolerance:  # what the next step would be
                end_rate = self.slopes[-1] @ weights / (width / 2)
                residual_between = self._check(between, width, state, weights, y)
                return WindowFit(self.to_units @ weights, y[-1], end_rate, residual_between)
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
