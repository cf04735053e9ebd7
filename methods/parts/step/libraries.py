"""What lets one formula serve torch, for the export, and CasADi, for machine code.

A cell is a row: torch has many, and CasADi one.
"""

from typing import Any

import casadi
import numpy as np
import torch
from torch import Tensor

from methods.parts.conservation import row_sums
from problems.kinetics.reactor import Reactor
from problems.kinetics.system import System


class Tensors:
    def __init__(self) -> None:
        self.sqrt, self.log, self.abs = torch.sqrt, torch.log, torch.abs
        self.where, self.total = torch.where, row_sums

    def row(self, values: np.ndarray) -> Tensor:
        """Or a table, of a table."""
        return torch.tensor(np.atleast_2d(values), dtype=torch.float64)

    def joined(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, dim=1)

    def every(self, conditions: Tensor) -> Tensor:
        return row_sums((~conditions).long()) == 0

    def blend(self, is_first: np.ndarray, first: Tensor, second: Tensor) -> Tensor:
        """Each column from one of the two."""
        return torch.where(torch.tensor(is_first), first, second)

    def rates(self, system: System, y: Tensor, varied: list[int], values: Tensor) -> Tensor:
        if not varied:
            return system.rhs(0.0, y)
        places = np.eye(len(system.parameter_values))[varied]
        others = self.row(system.parameter_values * (1 - places.sum(axis=0)))
        return system.rhs(0.0, y, others + values @ torch.tensor(places))

    def temperature(self, gas: Reactor, old: Tensor, new: Tensor, steps: int) -> Tensor:
        """At which `new` has the energy of `old`."""
        return gas.temperature(gas.energy(old), new, steps)[:, None]


class Symbols:
    def __init__(self) -> None:
        self.sqrt, self.log, self.abs = casadi.sqrt, casadi.log, casadi.fabs
        self.where, self.total, self.joined = casadi.if_else, casadi.sum2, casadi.horzcat

    def row(self, values: np.ndarray) -> Any:
        return casadi.DM(np.atleast_2d(values))

    def every(self, conditions: Any) -> Any:
        return casadi.sum2(conditions) == conditions.numel()

    def blend(self, is_first: np.ndarray, first: Any, second: Any) -> Any:
        return casadi.hcat([(first if own else second)[i] for i, own in enumerate(is_first)])

    def rates(self, system: System, y: Any, varied: list[int], values: Any) -> Any:
        parameters = casadi.SX(system.parameter_values)
        for column, index in enumerate(varied):
            parameters[index] = values[column]
        return system.symbolic_rhs(casadi.SX(0), y.T, parameters).T

    def temperature(self, gas: Reactor, old: Any, new: Any, steps: int) -> Any:
        return gas.temperature(gas.energy(old.T), new.T, steps)
