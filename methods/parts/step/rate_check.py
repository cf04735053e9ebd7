"""Checks a short step against the true rates, so that no bias adds up over many of them.

While a species' rate only rises or only falls, its change lies between dt times the rate before
and dt times the rate after, which needs no Jacobian. A very fast species misses that span even in
a good step, but its errors die at once. So it counts only as far as good steps show it to be fit.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from problems.compiler.kernel import Columns, Kernel
from problems.flows.cells import Cells
from problems.formulas.libraries import library
from problems.tasks import Labelled, StepTask
from problems.tasks.step import largest_amount

#: A step may miss by this share of its change, which counts as no less than a share of the
#: fastest cells' in the same time.
SLACK, SLOWEST, FASTEST_QUANTILE = 0.05, 1e-3, 0.999
#: That least change is so much smaller where traces are heeded.
TRACE_PACE = 1e-6
#: Steps are too long for the check if the true ones fail it in this share of the moving cells.
TOO_LONG = 0.2
#: But not if dt times the rates misses the bulk's change by less than this share of it.
ROUGHLY = 0.75
MOST_SURVEYED = 20_000
#: A good step errs by this share of its change. In that share of them, a species may use up half
#: of the slack.
GOOD, UNLUCKY = 3e-3, 0.01


def rates_at(xp: Any, task: StepTask, y: Any, values: Any) -> Any:
    """A cell is a row."""
    system = task.system
    varied = list(map(system.parameter_names.index, task.varied))
    places = np.eye(len(system.parameter_values))[varied]
    parameters = xp.row(system.parameter_values * (1 - places.sum(axis=0)))
    if varied:
        parameters = parameters + values @ xp.row(places)
    if xp.name == "casadi":
        return system.symbolic_rhs(xp.SX(0), y.T, xp.SX(parameters).T).T
    return system.rhs(0.0, y, parameters if varied else None)


def bulk_weights(task: StepTask) -> np.ndarray:
    """All amounts count alike, so that traces, whose rates may be huge, hardly do."""
    changes, is_temperature = task.error_weights > 0, np.array(task.species) == task.temperature
    largest = largest_amount(task, task.peak * changes)
    return changes / np.where(is_temperature, task.typical_size, largest)


class RateCheck(nn.Module):
    """Until `calibrate`, it judges no step."""

    #: What turns the species' changes into ones that compare.
    weights: Tensor
    #: How much of each species' miss counts.
    fitness: Tensor
    #: Of such a change, per unit of time.
    slowest: Tensor
    #: The longest step that it judges.
    longest: Tensor

    def __init__(self, task: StepTask, weights: np.ndarray) -> None:
        super().__init__()
        self.task = task
        self.register_buffer("weights", torch.tensor(weights))
        self.register_buffer("fitness", torch.ones_like(self.weights))
        self.register_buffer("slowest", torch.tensor(0.0, dtype=torch.float64))
        self.register_buffer("longest", torch.tensor(0.0, dtype=torch.float64))
        self._switch()
        self.register_load_state_dict_post_hook(RateCheck._switch)

    def completed(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Those of its stepper. A run that is stored without the check goes on without it."""
        return {**self.state_dict(prefix="rate_check."), **weights}

    def calibrate(self, examples: Labelled) -> None:
        """Halves the step until it is short. In a long one a whole ignition may come and go."""
        low, high = self.task.dt
        for longest in high / 2 ** np.arange(math.log2(high / low) + 1):
            cells, after = _survey(examples, longest)
            speeds = self._norms(after - cells.states) / cells.dt
            if not speeds.any():
                continue
            self.slowest.fill_(SLOWEST * np.quantile(speeds[speeds > 0], FASTEST_QUANTILE))
            self.longest.fill_(longest)
            self._switch()
            failing = 1 - self.passes(cells, after)[speeds > self.slowest.item()].mean()
            if failing < TOO_LONG or self._bulk_follows_its_rates(cells, after):
                self._find_fitness(cells, after)
                return
        self.longest.zero_()
        self._switch()

    def heed_traces(self, examples: Labelled) -> None:
        """From now on the slowest cell is judged too, as its radicals may grow to an ignition."""
        self.slowest.mul_(TRACE_PACE)
        self._find_fitness(*_survey(examples, self.longest.item()))

    def sizes(self, cells: Cells, after: np.ndarray) -> np.ndarray:
        """Of the changes that errors are measured by. Infinite for a step that is not judged."""
        sizes = self._norms(after - cells.states)
        return np.where(
            cells.dt > self.longest.item(), np.inf, sizes + self.slowest.item() * cells.dt
        )

    def rates(self, states: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self._rates(states, values)[0]

    def passes(self, cells: Cells, after: np.ndarray, strictness: float = 1.0) -> np.ndarray:
        """For each cell."""
        if not self.is_on:
            return np.ones(len(cells), bool)
        first, last = (self.rates(y, cells.values) for y in (cells.states, after))
        miss, change = self._squares(after - cells.states, first, last, cells.dt)
        return np.logical_or(
            *_is_near(miss[:, 0], change[:, 0], cells.dt, strictness, *self._limits)
        )

    def verdict(
        self, xp: Any, y: Any, new: Any, first: Any, last: Any, dt: Any, strictness: Any
    ) -> Any:
        """As `passes`, in torch or CasADi, and as a column."""
        miss, change = _squares(xp, *map(xp.row, self._factors), new - y, first, last, dt)
        is_near, is_long = _is_near(miss, change, dt, strictness, *self._limits)
        return xp.fmax(is_near, is_long) if xp.name == "casadi" else is_near | is_long

    def _bulk_follows_its_rates(self, cells: Cells, after: np.ndarray) -> bool:
        """At both ends of a step. It is then only fast traces that fail the check, as in air."""
        change, weights = after - cells.states, bulk_weights(self.task)
        guesses = (self.rates(y, cells.values) * cells.dt[:, None] for y in (cells.states, after))
        parts = change, *(guess - change for guess in guesses)
        moved, *missed = (np.linalg.norm(part * weights, axis=1).sum() for part in parts)
        return bool(max(missed) < ROUGHLY * moved)

    def _norms(self, changes: np.ndarray) -> np.ndarray:
        return np.linalg.norm(changes * self.weights.numpy(), axis=1)

    def _find_fitness(self, cells: Cells, after: np.ndarray) -> None:
        sizes, weights = self.sizes(cells, after)[:, None], self.weights.numpy()
        spread = GOOD * sizes / (np.where(weights > 0, weights, np.inf) * len(weights) ** 0.5)
        # A step starts from the error of the one before.
        start, end = np.random.default_rng(0).normal([cells.states, after], spread)
        first, last = (self.rates(y, cells.values) for y in (start, end))
        misses = _misses(np, end - start, first, last, cells.dt[:, None]) * weights
        unlucky = np.nanquantile(misses / sizes, 1 - UNLUCKY, axis=0)
        self.fitness.copy_(torch.tensor(1 / np.fmax(unlucky / (SLACK / 2), 1)))
        self._switch()

    def _switch(self, *_: object) -> None:
        """These are no tensors, so that an export takes them as constants."""
        self.is_on = self.longest.item() > 0
        self._factors = self.weights.numpy(), self.fitness.numpy()
        self._limits = self.slowest.item(), self.longest.item()
        self.__dict__.pop("_squares", None)

    @cached_property
    def _rates(self) -> Kernel:
        xp, state = library("casadi"), Columns(len(self.task.species))
        return Kernel(
            lambda y, values: rates_at(xp, self.task, y.T, values.T),
            [state, Columns(len(self.task.varied))],
            [state],
        )

    @cached_property
    def _squares(self) -> Kernel:
        xp, state, one = library("casadi"), Columns(len(self.task.species)), Columns(1)
        weights = list(map(xp.row, self._factors))
        return Kernel(
            lambda *columns: _squares(xp, *weights, *(column.T for column in columns)),
            [state, state, state, one],
            [one, one],
        )


def _survey(examples: Labelled, longest: float) -> tuple[Cells, np.ndarray]:
    """Of the steps that are up to so long, and over half of that."""
    rows = np.flatnonzero((longest / 2 < examples.cells.dt) & (examples.cells.dt <= longest))
    rows = np.random.default_rng(0).permutation(rows)[:MOST_SURVEYED]
    return examples.cells[rows], examples.after[rows]


def _misses(xp: Any, change: Any, first: Any, last: Any, dt: Any) -> Any:
    """How far each change lies outside its span. NaN stays."""
    beyond = xp.abs(change - dt * (first + last) / 2) - xp.abs(dt * (first - last) / 2)
    return xp.where(beyond < 0, 0.0, beyond)


def _squares(xp: Any, weights: Any, fitness: Any, change: Any, *span: Any) -> tuple[Any, Any]:
    """Of the norms of the miss and of the change."""
    miss, change = _misses(xp, change, *span) * weights * fitness, change * weights
    return xp.row_sums(miss * miss), xp.row_sums(change * change)


def _is_near(miss: Any, change: Any, dt: Any, strictness: Any, slowest: Any, longest: Any) -> Any:
    """And whether the step is too long to judge."""
    return strictness * miss**0.5 <= SLACK * (change**0.5 + slowest * dt), dt > longest
