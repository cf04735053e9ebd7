"""`step-net`'s form for short steps, in which the network bends the true rates.

A short step is nearly linear in the rates: it is (I - dt J)^-1 dt f, or the like. So the network
learns that matrix, as a function of the state, and not the change. Its error is then a share of
each change, however slow the cell is, and a stiff species that is off is drawn back.
"""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.networks import layer_widths, perceptron
from methods.parts.step.cell_formulas import CellFormulas
from methods.parts.step.compiled_layers import through_layers
from methods.parts.step.rate_check import RateCheck
from problems.compiler.program import Program
from problems.formulas.libraries import library
from problems.tasks import Labelled

#: A species' usual change counts as at least this share of its cell's.
LEAST_SHARE = 1e-2
#: An error is divided by this power of its cell's change. Below 1, as fast cells decide a flow.
RELATIVE = 0.85


class ShortStepFormulas(CellFormulas):
    """The inputs end with the pushes, which are dt times the rates. The outputs are changes.

    Both are in units of each species' usual push.
    """

    needs_guard = False  # the check against the rates judges every step

    @classmethod
    def in_place_of(cls, formulas: CellFormulas, check: RateCheck, examples: Labelled) -> Self:
        """Some of the `examples` must be disturbed, or they may hide how stiff a species is."""
        cells, scales, weights = examples.cells, formulas.scales, check.weights.numpy()
        pushes = check.rates(cells.states, cells.values) * cells.dt[:, None]
        # Every cell counts alike, as if it were the fastest.
        sizes = check.sizes(cells, examples.after)[:, None]
        move, push = (
            sizes.max() * np.abs(part * weights / sizes).mean(axis=0).clip(min=LEAST_SHARE)
            for part in (examples.after - cells.states, pushes)
        )
        units = np.where(weights > 0, weights, 1 / scales.size)
        scales = scales._replace(
            usual_move=move / (units * scales.size) * (scales.usual_move > 0),
            centre=np.append(scales.centre, 0 * push),
            spread=np.append(scales.spread, push / units),
        )
        return cls(formulas.task, scales)

    @property
    def usual_push(self) -> np.ndarray:
        return self.scales.spread[-len(self.task.species) :]

    def further_inputs(self, rates: Any, dt: Any) -> list[Any]:
        return [rates * dt]

    def proposed(self, xp: Any, y: Any, dt: Any, outputs: Any) -> Any:
        return y + outputs * xp.row(self.usual_push * (self.scales.usual_move > 0))

    def lesson(self, check: RateCheck, examples: Labelled) -> tuple[Tensor, Tensor]:
        outputs = (examples.after - examples.cells.states) / self.usual_push
        sizes = check.sizes(examples.cells, examples.after)[:, None] ** RELATIVE
        return torch.tensor(outputs), torch.tensor(check.weights.numpy() * self.usual_push / sizes)

    def network(self, hidden: str) -> "RateResponse":
        moves = self.scales.usual_move * self.scales.size
        return RateResponse(
            len(self.scales.centre), hidden, (moves / self.usual_push).clip(1e-6, 1)
        )


class RateResponse(nn.Module):
    """Changes = damping * (pushes + out_of_modes(strengths * into_modes(pushes))).

    A perceptron gives each species' damping and each mode's strength, from the state alone.
    """

    def __init__(self, inputs: int, hidden: str, usual_damping: np.ndarray) -> None:
        super().__init__()
        self.species, modes = len(usual_damping), layer_widths(hidden)[-1]
        self.gates = perceptron(inputs - self.species, hidden, self.species + modes, nn.Hardswish)
        self.into_modes = nn.Sequential(nn.Linear(self.species, modes))
        self.out_of_modes = nn.Sequential(nn.Linear(modes, self.species))
        with torch.no_grad():
            for layer in self.gates[-1], self.out_of_modes[0]:
                layer.get_parameter("weight").mul_(0.01)
            start = np.append(np.log(usual_damping), np.ones(modes))
            self.gates[-1].get_parameter("bias").copy_(torch.tensor(start))
            for layers in self.into_modes, self.out_of_modes:  # no push, no change
                layers[0].get_parameter("bias").zero_().requires_grad_(False)

    def forward(self, inputs: Tensor) -> Tensor:
        count = self.species
        gates, pushes = self.gates(inputs[:, :-count]), inputs[:, -count:]
        damping, strengths = gates[:, :count].sigmoid(), gates[:, count:]
        return damping * (pushes + self.out_of_modes(strengths * self.into_modes(pushes)))

    def in_program(self, program: Program, inputs: range) -> range:
        """As `forward`."""
        count, xp = self.species, library("casadi")
        gates, pushes = through_layers(program, self.gates, inputs[:-count]), inputs[-count:]
        modes = through_layers(program, self.into_modes, pushes)
        (modes,) = program.results(lambda a, b: a * b, gates[count:], modes)
        coupled = through_layers(program, self.out_of_modes, modes)
        return program.results(
            lambda x, a, b: (a + b) / (1 + xp.exp(-x)), gates[:count], pushes, coupled
        )[0]
