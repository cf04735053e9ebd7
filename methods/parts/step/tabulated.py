"""A chemistry step that looks cells up in ISAT's table, and learns from those that it misses."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import casadi
import numpy as np
import torch
from torch import Tensor

from methods.parts.conservation import conserving
from methods.parts.flow.guarded_stepper import GuardedStepper, Reason
from methods.parts.step.rate_check import RateCheck, bulk_weights
from methods.parts.step.table import IsatTable
from problems.compiler.kernel import Columns, Kernel
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.tasks import StepTask
from problems.tasks.step import largest_amount

#: For a miss; and for a leaf, whose error every cell near it would share.
MISS_RTOL, LEAF_RTOL, FIRST_STEP = 1e-2, 1e-3, 0.1
#: With more inputs than this, slopes are most of the cost, and are solved loosely. The table's own
#: error, from the curvature that it leaves out, is still the larger.
MANY_INPUTS, LOOSE_SLOPE_RTOL = 20, 3e-2
#: Of a scaled input, for a slope. It is so small that the solver takes the same steps.
NUDGE = 1e-7
#: The table's own temperature is so near that these reach rounding.
NEWTON_STEPS = 3
#: A short step that changes a cell by less has a tolerance that is less in proportion.
LARGE_CHANGE = 0.02
TINY = 1e-290


class Tabulated(GuardedStepper):
    #: What the inputs are divided by: the state, the varied parameters, and dt if it varies.
    scales: Tensor
    #: The solves that it may still spend on leaves.
    credit: Tensor

    def __init__(self, task: StepTask, floor: float, most_bytes: float, most_tried: int) -> None:
        super().__init__(task)
        self.has_dt = task.dt[0] < task.dt[1]
        species = np.maximum(task.peak, floor * largest_amount(task, task.peak))
        values = np.abs(task.train.cells.values).max(axis=0)
        scales = [*species, *np.where(values > 0, values, 1), *[task.dt[1]] * self.has_dt]
        self.register_buffer("scales", torch.tensor(scales, dtype=torch.float64))
        self.register_buffer("credit", torch.tensor(0.0, dtype=torch.float64))
        self._slope_rtol = LOOSE_SLOPE_RTOL if len(scales) > MANY_INPUTS else LEAF_RTOL
        self.table = IsatTable(len(scales), len(species), most_bytes, most_tried)
        # Its tolerance holds the traces already.
        self.rate_check = RateCheck(task, bulk_weights(task))

    def load(self, weights: Mapping[str, Tensor]) -> None:
        super().load(self.rate_check.completed(weights))

    def judged(self, cells: Cells, strictness: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        # A leaf costs a solve per input. In use, leaves may cost as much as the misses do.
        cost, before = len(self.scales) + 1, len(self.table)
        states, reasons = self._react(cells, int(self.credit / cost), strictness)
        self.credit += int(np.count_nonzero(reasons)) - cost * (len(self.table) - before)
        return states, reasons

    def fill(self, cells: Cells) -> np.ndarray:
        """A step that spares no leaves."""
        return self._react(cells, most_added=len(cells))[0]

    def study(self, cells: Cells, after: np.ndarray) -> None:
        """Where the next states are known, every answer of the table is checked too."""
        points, true = self._points(cells), self._changes(cells, after)
        changes, leaves = self.table.retrieve(points)
        shares = self._shares(cells, after)
        rows = (leaves < 0) | self.table.correct(points, leaves, changes - true, shares)
        self._learn(cells[rows], after[rows], len(cells), is_accurate=True)

    def parameter_count(self) -> int:
        return len(self.table) * self.table.numbers_per_leaf

    def _react(
        self, cells: Cells, most_added: int, strictness: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        cells = cells.lifted(self.task)
        changes, leaves = self.table.retrieve(points := self._points(cells), strictness)
        (states,) = self._next_states(cells.states, changes)
        follows = self.rate_check.passes(cells, states, strictness)
        reasons = np.where(follows, Reason.TRUSTED, Reason.AGAINST_RATES)
        reasons[leaves < 0] = Reason.NOT_IN_TABLE
        if (rows := np.flatnonzero(reasons)).size:
            solved = self._solvers[MISS_RTOL](missed := cells[rows])
            true = self._changes(missed, solved)
            self.table.correct(
                points[rows], leaves[rows], changes[rows] - true, self._shares(missed, solved)
            )
            states[rows] = self._next_states(missed.states, true)[0]
            states[rows[~np.isfinite(solved).all(axis=1)]] = np.nan  # which cutting off would hide
            self._learn(missed, solved, most_added)
        return states, reasons

    def _learn(
        self, cells: Cells, after: np.ndarray, most_added: int, is_accurate: bool = False
    ) -> None:
        def linearise(row: int) -> tuple[np.ndarray, np.ndarray] | None:
            cell = cells[row : row + 1]
            change, slopes = self._linearised(cell)
            if self._slope_rtol > LEAF_RTOL:
                solved = after[[row]] if is_accurate else self._solvers[LEAF_RTOL](cell)
                change = self._changes(cell, solved)[0]
            return (change, slopes) if np.isfinite([*change, slopes.sum()]).all() else None

        points, changes = self._points(cells), self._changes(cells, after)
        self.table.learn(points, changes, linearise, most_added, self._shares(cells, after))

    def _shares(self, cells: Cells, after: np.ndarray) -> np.ndarray:
        """Of the tolerance. Short steps are many, so each may err only by a part of its change."""
        return np.fmin(self.rate_check.sizes(cells, after) / LARGE_CHANGE, 1)

    def _points(self, cells: Cells) -> np.ndarray:
        return (self._inputs(cells) * (1 / self.scales.numpy())).astype(np.float32, order="C")

    def _changes(self, cells: Cells, after: np.ndarray) -> np.ndarray:
        sizes = self.scales.numpy()[: after.shape[1]]
        return ((after - cells.states) / sizes).astype(np.float32, order="C")

    def _inputs(self, cells: Cells) -> np.ndarray:
        if len(self.scales) == cells.states.shape[1]:
            return cells.states
        return np.column_stack([cells.states, cells.values, *[cells.dt] * self.has_dt])

    def _linearised(self, cell: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The scaled change of a cell, and its slopes by differences of the whole step."""
        scales, species = self.scales.numpy(), len(self.task.species)
        nudges = NUDGE * np.eye(len(scales) + 1, len(scales), -1) * scales
        inputs = self._inputs(cell) + nudges
        states, values = inputs[:, :species], inputs[:, species:][:, : len(self.task.varied)]
        dt = inputs[:, -1] if self.has_dt else np.full(len(inputs), cell.dt[0])
        after = self._solvers[self._slope_rtol](Cells(states, dt, values))
        changes = (after - states) / scales[:species]
        return changes[0], (changes[1:] - changes[0]).T / NUDGE

    @cached_property
    def _solvers(self) -> dict[float, CellSolver]:
        rtols = MISS_RTOL, LEAF_RTOL, self._slope_rtol
        return {rtol: self.solver(rtol, first_step=FIRST_STEP) for rtol in rtols}

    @cached_property
    def _next_states(self) -> Kernel:
        width = len(self.task.species)
        return Kernel(self._next_state, [Columns(width), Columns(width, "f")], [Columns(width)])

    def _next_state(self, old: Any, change: Any) -> Any:
        """A straight line may pass below zero. That is cut off, and the totals are restored."""
        task, sizes = self.task, self.scales.numpy()[: old.numel()]
        lowest = np.where(task.is_signed, -np.inf, 0.0)
        new = casadi.fmax(old + change * sizes, lowest)
        leeway = casadi.if_else(task.is_signed, sizes, new)
        laws = map(casadi.DM, task.conserved.laws)
        new = casadi.fmax(conserving(laws, old, new, leeway, TINY, casadi.sum1), lowest)
        if gas := task.conserved.gas:
            new[0] = gas.temperature(gas.energy(old), new, NEWTON_STEPS)
        return new
