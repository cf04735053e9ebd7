"""What methods compute with: a right-hand side, and an initial value problem around it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from problems.errors import require_known

if TYPE_CHECKING:
    import torch

Array = TypeVar("Array", np.ndarray, "torch.Tensor")

#: Other initial values or parameters for the same system, by name.
Conditions = Mapping[str, float]

#: Where rates depend on time, a solver takes at least this many steps over the span.
FEWEST_FORCED_STEPS = 500


class System(ABC):
    """dy/dt = rhs(t, y, parameters), in float64, for NumPy arrays and torch tensors alike.

    `y` has shape (..., species). `t` broadcasts to (...), and `parameters` to (..., parameters);
    left out, they are `parameter_values`. With tensors, results are differentiable.
    """

    species: tuple[str, ...]
    parameter_names: tuple[str, ...]
    parameter_values: np.ndarray
    depends_on_time: bool

    @abstractmethod
    def rhs(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array: ...

    @abstractmethod
    def jacobian(self, t: "float | Array", y: Array, parameters: "Array | None" = None) -> Array:
        """Entry (..., i, j) is the derivative of rhs i by species j."""

    @property
    @abstractmethod
    def conservation_laws(self) -> np.ndarray:
        """Independent rows L with L @ rhs = 0."""

    def precise_rhs(self, t: float, y: np.ndarray) -> np.ndarray:
        """`rhs` of one state, with as little rounding as the system can manage."""
        return self.rhs(t, y)

    def switch_times(self, start: float, end: float) -> np.ndarray:
        """Times inside (start, end) at which the right-hand side jumps or has a kink."""
        return np.empty(0)

    def with_parameters(self, values: Conditions) -> Self:
        changed = copy.copy(self)
        pairs = zip(self.parameter_names, self.parameter_values, strict=True)
        changed.parameter_values = np.array([values.get(name, old) for name, old in pairs], float)
        return changed


@dataclass(frozen=True, kw_only=True)
class Model:
    """A system with initial values and a time span."""

    system: System
    initial: np.ndarray
    t_start: float
    t_end: float
    max_step: float | None = None
    #: Species that are held constant, and the one that is a temperature.
    fixed: tuple[str, ...] = ()
    temperature: str | None = None

    @property
    def species(self) -> tuple[str, ...]:
        return self.system.species

    @property
    def span(self) -> float:
        return self.t_end - self.t_start

    @property
    def step_bound(self) -> float:
        """The longest step for a solver, which could otherwise stride over a forcing term."""
        if self.max_step is not None:
            return self.max_step
        return self.span / FEWEST_FORCED_STEPS if self.system.depends_on_time else np.inf

    def under(self, conditions: Conditions | None) -> Self:
        if not conditions:
            return self
        names = self.species + self.system.parameter_names
        require_known("species or parameter", conditions, names)
        pairs = zip(self.species, self.initial, strict=True)
        initial = np.array([conditions.get(name, old) for name, old in pairs], float)
        return replace(self, system=self.system.with_parameters(conditions), initial=initial)
