"""All of `step-net`'s step but its networks.

A cell is a row. `xp` is torch, with many, for the export, or CasADi, with one, for machine code.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from methods.parts.conservation import conserving
from methods.parts.guard import linear_columns
from methods.parts.networks import perceptron
from methods.parts.step.rate_check import RateCheck
from problems.formulas.libraries import library
from problems.tasks import Labelled, StepTask
from problems.tasks.step import largest_amount

#: The range of a stretched state reaches beyond the task's by this share, and by this much more.
SLACK, LEAST_SLACK = 0.1, 2e-3
#: The same for the settings, which are the varied parameters and dt.
SETTINGS_SLACK, LEAST_SETTINGS_SLACK = 0.01, 1e-6
#: An input that spreads less is not magnified further.
LEAST_SPREAD = 0.05
#: As a share of a species' size. Of the largest, it is how far below zero an amount may be.
TRACE = 1e-3
#: A cell rests if its rates would change no species by this share of itself and a trace.
AT_REST = 1e-8
#: A law holds if it is off by less than this share of its total and a trace.
ROUNDING = 4e-15
#: From a temperature that is off by at most this share, two steps of Newton's method do.
NEAR, NEWTON_STEPS = 0.03, 2
#: An error in the stretched state counts this much, so traces matter before they have grown.
TRACE_WEIGHT = 0.3
#: A slow species' errors add up over many steps, so they count as if it moved at least this far.
LEAST_MOVE = 0.02


class Scales(NamedTuple):
    """What the formulas take from the task's cells."""

    #: Of each species, and then of each setting.
    size: np.ndarray
    setting_size: np.ndarray
    is_logarithmic: np.ndarray
    #: Of a stretched state in the longest step. It is zero for a species that never changes.
    usual_move: np.ndarray
    #: Of the stretched states and settings, in two rows.
    limits: np.ndarray
    #: Of the network's inputs.
    centre: np.ndarray
    spread: np.ndarray


@dataclass(frozen=True)
class CellFormulas:
    """The network moves the fourth root of each amount, so an error near zero stays tiny.

    A verdict is one column, which is true where all is well.
    """

    task: StepTask
    scales: Scales
    #: Whether a network must judge its errors, and whether the true rates play a part.
    needs_guard: ClassVar[bool] = True
    uses_rates: ClassVar[bool] = True

    @classmethod
    def of(cls, task: StepTask, examples: Labelled) -> Self:
        values, cells, xp = task.train.cells.values, examples.cells, library("torch")
        ends = np.column_stack([[values.min(axis=0), values.max(axis=0)], task.dt])
        size = np.abs(ends).max(axis=0).clip(min=1e-300)
        sized = cls(task, Scales(task.typical_size, size, ends[0] > 0, *[np.empty(0)] * 4))

        y, dt = torch.tensor(cells.states), torch.tensor(cells.dt[:, None])
        before, after, moves = sized._stretched_steps(examples)
        # Between the mean and the largest, as most cells barely move.
        usual = moves.pow(4).mean(dim=0).numpy() ** 0.25
        settings = sized._stretched_settings(xp, torch.tensor(ends)).numpy()
        limits = [
            _widened(torch.cat([before, after]).numpy(), SLACK, LEAST_SLACK),
            _widened(settings, SETTINGS_SLACK, LEAST_SETTINGS_SLACK),
        ]
        inputs = xp.hstack(sized._unscaled(xp, y, torch.tensor(cells.values), dt)).numpy()
        scales = sized.scales._replace(
            usual_move=usual * (usual > 1e-12),
            limits=np.hstack(limits),
            centre=inputs.mean(axis=0),
            spread=inputs.std(axis=0).clip(min=LEAST_SPREAD),
        )
        return replace(sized, scales=scales)

    @cached_property
    def is_linear(self) -> np.ndarray:
        return linear_columns(self.task)

    @cached_property
    def most_undershoot(self) -> float:
        return TRACE * largest_amount(self.task, self.scales.size)

    def lifted(self, xp: Any, y: Any) -> Any:
        """As `Cells.lifted`. What is further below zero stays, and is out of range."""
        return xp.where(y >= -self.most_undershoot, self._positive(xp, y), y)

    def stretched(self, xp: Any, y: Any) -> Any:
        shares = y * xp.row(1 / self.scales.size)
        return xp.blend(self.is_linear, shares, self._root(xp, self._positive(xp, shares)))

    def reach(self, xp: Any, dt: Any) -> Any:
        """Slow species move in proportion to dt, and fast ones regardless of it."""
        return xp.sqrt(dt / self.task.dt[1])

    def encoded(self, xp: Any, y: Any, values: Any, dt: Any, rates: Any) -> tuple[Any, Any]:
        """The network's inputs, and whether each lies in its own range."""
        scales, (ranged, shares) = self.scales, self._unscaled(xp, y, values, dt)
        low, high = map(xp.row, scales.limits)
        lowest = xp.row(np.where(self.is_linear, -np.inf, -TRACE))
        is_inside = xp.all_in_row(xp.hstack([ranged >= low, ranged <= high, shares >= lowest]))
        inputs = xp.hstack([ranged, shares, *self.further_inputs(rates, dt)])
        return (inputs - xp.row(scales.centre)) * xp.row(1 / scales.spread), is_inside

    def further_inputs(self, rates: Any, dt: Any) -> list[Any]:
        return []

    def rests(self, xp: Any, y: Any, rates: Any, dt: Any) -> Any:
        """By the true rates, as at equilibrium or in cold gas."""
        longest = xp.where(dt > self.task.dt[1], dt, self.task.dt[1])
        changes = xp.abs(rates) * longest
        is_still = changes <= AT_REST * (xp.abs(y) + xp.row(TRACE * self.scales.size))
        lowest = xp.row(np.where(self.is_linear, -np.inf, 0))
        return xp.all_in_row(xp.hstack([is_still, y >= lowest, dt >= 0]))

    def proposed(self, xp: Any, y: Any, dt: Any, outputs: Any) -> Any:
        z = self.stretched(xp, y) + outputs * xp.row(self.scales.usual_move) * self.reach(xp, dt)
        new = xp.blend(self.is_linear, z, self._power(self._positive(xp, z)))
        new = new * xp.row(self.scales.size)
        return xp.blend(self.scales.usual_move > 0, new, y)

    def lesson(self, check: RateCheck, examples: Labelled) -> tuple[Tensor, Tensor]:
        """The right outputs, and what turns an error in them into one that compares."""
        xp, (_, after, moved) = library("torch"), self._stretched_steps(examples)
        moves = xp.row(self.scales.usual_move)
        outputs = moved / moves.where(moves > 0, 1)
        slopes = xp.blend(self.is_linear, torch.ones_like(after), 4 * after**3)
        counted = moves.clamp(min=LEAST_MOVE) * (moves > 0)
        return outputs, check.weights * xp.row(self.scales.size) * counted * (slopes + TRACE_WEIGHT)

    def network(self, hidden: str) -> nn.Module:
        network = perceptron(len(self.scales.centre), hidden, len(self.task.species), nn.Hardswish)
        with torch.no_grad():
            for weight in network[-1].parameters():
                weight.mul_(0.01)
        return network

    def settled(self, xp: Any, old: Any, new: Any) -> tuple[Any, Any]:
        """Near `new`, with no negative amount, and with what `old` has of all that is conserved."""
        conserved, moves, size = self.task.conserved, self.scales.usual_move, self.scales.size
        laws, new = conserved.laws, self._positive(xp, new)
        at_risk = list(map(xp.row, laws[(laws * moves).any(axis=1)]))
        variance = xp.row((moves + 1e-3 * moves.max()) ** 2 * size**2)
        for _ in range(2):  # a species that is cut off at zero leaves a rest for the others
            # Each gives way by the square of its likely error, which spares the traces.
            shares = xp.abs(new) * xp.row(1 / size)
            leeway = xp.blend(self.is_linear, shares + 1, shares * xp.sqrt(shares)) * variance
            # In a row, as ONNX Runtime drops a single term that is zero in single precision.
            leeway = leeway + xp.row(np.full(len(size), 1e-200))
            new = self._positive(xp, conserving(at_risk, old, new, leeway, 0.0, xp.row_sums))
        verdicts = [xp.abs(new) < np.inf]
        if len(laws):
            allowed = (xp.abs(old) + xp.row(TRACE * size)) @ xp.row(ROUNDING * np.abs(laws.T))
            verdicts.append(xp.abs((new - old) @ xp.row(laws.T)) <= allowed)
        if conserved.gas:
            temperature = self._temperature(xp, old, new)
            verdicts.append(xp.abs(temperature - new[:, :1]) <= NEAR * temperature)
            new = xp.hstack([temperature, new[:, 1:]])
        return new, xp.all_in_row(xp.hstack(verdicts))

    def _stretched_steps(self, examples: Labelled) -> tuple[Tensor, Tensor, Tensor]:
        """The states before and after, and their moves as if each step were the longest."""
        cells, xp = examples.cells, library("torch")
        y, new, dt = map(torch.tensor, (cells.states, examples.after, cells.dt[:, None]))
        before, after = self.stretched(xp, y), self.stretched(xp, new)
        return before, after, (after - before) / self.reach(xp, dt)

    def _root(self, xp: Any, share: Any) -> Any:
        return xp.sqrt(xp.sqrt(share))

    def _power(self, root: Any) -> Any:
        square = root * root
        return square * square

    def _temperature(self, xp: Any, old: Any, new: Any) -> Any:
        """Of a gas: at which `new` has the energy of `old`."""
        gas = self.task.conserved.gas
        assert gas is not None
        if xp.name == "casadi":  # a gas takes symbols in a column
            return gas.temperature(gas.energy(old.T), new.T, NEWTON_STEPS)
        return gas.temperature(gas.energy(old), new, NEWTON_STEPS)[:, None]

    def _unscaled(self, xp: Any, y: Any, values: Any, dt: Any) -> tuple[Any, Any]:
        """The inputs that have a range, and the plain shares, in which mixing is linear."""
        settings = self._stretched_settings(xp, xp.hstack([values, dt]) if self.task.varied else dt)
        return xp.hstack([self.stretched(xp, y), settings]), y * xp.row(1 / self.scales.size)

    def _stretched_settings(self, xp: Any, settings: Any) -> Any:
        shares = settings * xp.row(1 / self.scales.setting_size)
        return xp.blend(self.scales.is_logarithmic, xp.log(shares), shares)

    def _positive(self, xp: Any, y: Any) -> Any:
        """NaN stays."""
        return xp.blend(self.is_linear, y, xp.where(y < 0, 0.0, y))


def _widened(values: np.ndarray, share: float, least: float) -> np.ndarray:
    slack = share * np.ptp(values, axis=0) + least
    return np.array([values.min(axis=0) - slack, values.max(axis=0) + slack])
