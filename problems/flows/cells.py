"""What a flow solver hands to its chemistry step."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from problems.kinetics.system import Model


@dataclass(frozen=True)
class Cells:
    """Each array has a row per cell, in float64."""

    #: With a column per species.
    states: np.ndarray
    #: How long each reacts.
    dt: np.ndarray
    #: With a column for each parameter that differs between cells. It may have none.
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: Any) -> "Cells":
        """By a slice, a mask, or an array of positions."""
        return Cells(self.states[rows], self.dt[rows], self.values[rows])

    def copy(self) -> "Cells":
        return Cells(self.states.copy(), self.dt.copy(), self.values.copy())

    def parameters(self, model: Model, varied: Sequence[str]) -> np.ndarray:
        """All of the system's, with a row per cell. `varied` names the columns of `values`."""
        parameters = np.tile(model.system.parameter_values, (len(self), 1))
        parameters[:, list(map(model.system.parameter_names.index, varied))] = self.values
        return parameters

    def lifted(self, model: Model, most: float = np.inf) -> "Cells":
        """With zero in place of a flow solver's undershoots, which a chain reaction would grow."""
        if self.states.min(initial=0) >= 0:
            return self
        is_undershoot = (self.states < 0) & (self.states >= -most) & ~model.is_signed
        return Cells(np.where(is_undershoot, 0.0, self.states), self.dt, self.values)

    @classmethod
    def joined(cls, parts: Iterable["Cells"]) -> "Cells":
        columns = zip(*((part.states, part.dt, part.values) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


#: From cells to their states `dt` later.
React = Callable[[Cells], np.ndarray]
