"""All of `box-cox-mlp`'s step but its network.

The Box-Cox transform is (y^0.1 - 1) / 0.1. Once standardised, that is the tenth root.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.networks import perceptron
from methods.parts.step.cell_formulas import CellFormulas
from methods.parts.step.rate_check import RateCheck
from problems.formulas.libraries import library
from problems.tasks import Labelled


@dataclass(frozen=True)
class BoxCoxFormulas(CellFormulas):
    """It trusts every state. Only a dt that it was not trained for is out of range."""

    #: In K. A gas that is no warmer stays as it is.
    frozen_below: float = 0.0
    needs_guard = uses_rates = False

    def standardised(self, examples: Labelled) -> Self:
        """So that the inputs and the outputs of these have a spread of 1."""
        xp, cells = library("torch"), examples.cells
        y, values, dt = map(torch.tensor, (cells.states, cells.values, cells.dt[:, None]))
        inputs = self._unscaled(xp, y, values, dt)[0].numpy()
        *_, moved = self._stretched_steps(examples)
        moves, spread = moved.square().mean(dim=0).sqrt().numpy(), inputs.std(0)
        scales = self.scales._replace(
            usual_move=moves * (moves > 1e-12),
            centre=inputs.mean(axis=0),
            spread=np.where(spread > 1e-9, spread, 1.0),
        )
        return replace(self, scales=scales)

    def encoded(self, xp: Any, y: Any, values: Any, dt: Any, rates: Any) -> tuple[Any, Any]:
        inputs, (low, high) = self._unscaled(xp, y, values, dt)[0], self.scales.limits[:, -1]
        is_inside = xp.all_in_row(xp.hstack([inputs[:, -1:] >= low, inputs[:, -1:] <= high]))
        return (inputs - xp.row(self.scales.centre)) * xp.row(1 / self.scales.spread), is_inside

    def rests(self, xp: Any, y: Any, rates: Any, dt: Any) -> Any:
        return y[:, :1] <= (self.frozen_below if self.task.conserved.gas else -np.inf)

    def lesson(self, check: RateCheck, examples: Labelled) -> tuple[Tensor, Tensor]:
        usual = torch.tensor(self.scales.usual_move)
        *_, moved = self._stretched_steps(examples)
        outputs = moved / usual.where(usual > 0, 1)
        return outputs, (usual > 0).expand_as(outputs)

    def network(self, hidden: str) -> nn.Module:
        return perceptron(len(self.scales.centre), hidden, len(self.task.species), nn.GELU)

    def settled(self, xp: Any, old: Any, new: Any) -> tuple[Any, Any]:
        """A gas keeps its mass and its energy, but not its elements."""
        lowest = np.where(self.task.is_signed, -np.inf, 0.0)
        if self.task.conserved.gas:
            moving = xp.row(~self.is_linear & (self.scales.usual_move > 0))
            factor = xp.row_sums(old * moving) / xp.row_sums(new * moving)
            new = new * (1 + (factor - 1) * moving)
            new = xp.hstack([self._temperature(xp, old, new), new[:, 1:]])
        return new, xp.all_in_row(xp.hstack([xp.abs(new) < np.inf, new >= xp.row(lowest)]))

    def _root(self, xp: Any, share: Any) -> Any:
        return xp.exp(0.1 * xp.log(share))

    def _power(self, root: Any) -> Any:
        fifth = root * super()._power(root)
        return fifth * fifth
