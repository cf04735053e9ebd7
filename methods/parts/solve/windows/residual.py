"""The residual on one window. x runs from -1 to 1 over the logarithm of time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from methods.parts.solve.windows.bases import Features
from methods.parts.solve.windows.march import Window
from methods.parts.solve.windows.window_steps import (
    SHIFT,
    preconditioned_parts,
    preconditioner,
    shifted,
)
from problems.qssa.reduction import Reduction


class Kinetics(Protocol):
    def rhs(self, t: Any, y: Any) -> Any: ...

    def jacobian(self, t: Any, y: Any) -> Any: ...


class ReducedKinetics:
    """Of the slow species, at increasing times. The last roots are the guess for the next."""

    def __init__(self, reduction: Reduction) -> None:
        self.reduction = reduction
        self.times, self.roots = np.zeros(1), reduction.model.initial[None, reduction.fast]

    def rhs(self, t: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.reduction.rhs(t, self._completed(t, y))

    def jacobian(self, t: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.reduction.jacobian(t, self._completed(t, y))

    def _completed(self, t: np.ndarray, y: np.ndarray) -> np.ndarray:
        reduction = self.reduction
        guess = np.column_stack([np.interp(t, self.times, root) for root in self.roots.T])
        states = reduction.complete(t, reduction.model.folded(y, reduction.slow), guess)
        if np.isfinite(states).all():
            self.times, self.roots = t, states[:, reduction.fast]
        states[:, reduction.slow] = y
        return states


@dataclass(frozen=True)
class Collocation:
    """The equations at points of a window."""

    kinetics: Kinetics
    window: Window
    age: float
    x: np.ndarray
    #: The least scale of each species. If `is_relative`, its size in the window adds to that.
    floor: np.ndarray
    is_relative: bool
    is_preconditioned: bool

    @cached_property
    def since(self) -> np.ndarray:
        return self.age * np.expm1((self.x + 1) / 2 * np.log1p(self.window.width / self.age))

    @cached_property
    def times(self) -> np.ndarray:
        return self.window.times(self.since)

    @cached_property
    def pace(self) -> np.ndarray:
        """dt/dx, as a column."""
        return (self.age + self.since[:, None]) * np.log1p(self.window.width / self.age) / 2


class Candidate:
    """Weights, and how far they are from meeting the equations."""

    def __init__(self, points: Collocation, hidden: Features, output_weights: np.ndarray) -> None:
        self.points, self.hidden, self.output_weights = points, hidden, output_weights
        self.y = points.window.state + hidden.values @ output_weights
        self.slopes = hidden.slopes @ output_weights
        self.raw = self.slopes - points.pace * points.kinetics.rhs(points.times, self.y)


class Linearisation:
    """The scales and the preconditioner at a candidate. A step holds them fixed.

    A small change of the scaled y moves the residual by `matrices @ a + b`; see `parts`.
    """

    def __init__(self, at: Candidate, scale: np.ndarray | None = None) -> None:
        points = at.points
        self.is_preconditioned, widths = points.is_preconditioned, 2 * points.pace
        jacobians = points.kinetics.jacobian(points.times, at.y)
        if scale is None:
            scale = points.floor
            if points.is_relative:
                # A species that has yet to leave zero is as large as its residual would make it.
                decay = SHIFT * widths * np.abs(jacobians.diagonal(axis1=1, axis2=2))
                scale = scale + np.maximum(np.abs(at.y), np.abs(at.raw) / (1 + decay)).max(axis=0)
        self.scale = scale
        self.matrices = shifted(jacobians, widths[:, :, None], scale)
        if self.is_preconditioned:
            self.matrices = preconditioner(self.matrices)
        self.measure(at)

    def measure(self, candidate: Candidate) -> None:
        self.residual = self.residual_of(candidate)
        self.worst = float(np.nan_to_num(np.abs(self.residual).max(), nan=np.inf, posinf=np.inf))
        self.loss = float(np.mean(self.residual**2))

    def residual_of(self, candidate: Candidate) -> np.ndarray:
        scaled = candidate.raw / self.scale
        if self.is_preconditioned:
            scaled = (self.matrices @ scaled[:, :, None])[:, :, 0]
        return scaled

    def parts(self, values: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`a` and `b`, from the change of y and of its slope."""
        if self.is_preconditioned:
            return preconditioned_parts(values, slopes)
        return values / (-2 * SHIFT), slopes
