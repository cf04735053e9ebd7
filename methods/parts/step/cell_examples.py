"""The labelled cells that a network learns from, and where it gets more."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from methods.parts.flow.own_flows import extent_for
from methods.parts.guard import jittered, mixed, strange
from methods.parts.step.cell_network import CellNetwork
from problems.flows.cells import Cells, React
from problems.flows.flow import BlowUpError
from problems.tasks import Labelled, StepTask

LABEL_RTOL, LABEL_FIRST_STEP = 1e-3, 0.1
#: Of a species' spread.
JITTER = 0.02
#: A copy's parameters move by up to this share of the way to those of other cells.
TOWARD_OTHERS = 0.5
#: Of the task's cells, no more numbers are kept.
MOST_NUMBERS = 20_000_000
#: Changes and errors below this are drawn alike.
SMALL = 1e-4
#: A flow's cells are kept at about so many of its steps.
KEPT_STEPS = 300


class Lessons(NamedTuple):
    """A row per cell, in the network's terms."""

    inputs: Tensor
    outputs: Tensor
    #: What turns an error in the outputs into one that compares between species and steps.
    weights: Tensor

    def errors(self, outputs: Tensor) -> Tensor:
        return ((outputs - self.outputs) * self.weights).norm(dim=1)

    def rows(self, positions: np.ndarray) -> "Lessons":
        return Lessons(*(part.index_select(0, torch.from_numpy(positions)) for part in self))

    def joined(self, *others: "Lessons") -> "Lessons":
        return Lessons(*map(torch.cat, zip(self, *others, strict=True)))


def chances(sizes: np.ndarray) -> np.ndarray:
    """The few cells that ignite make most of the error, so they are drawn more often."""
    roots = np.sqrt(np.nan_to_num(sizes, nan=0, posinf=0).clip(max=1) + SMALL)
    return roots / roots.sum()


def change_chances(task: StepTask, examples: Labelled) -> np.ndarray:
    changes = (examples.after - examples.cells.states) * task.error_weights
    return chances(np.linalg.norm(changes, axis=1))


def picked(task: StepTask, examples: Labelled, count: int, random: np.random.Generator) -> Labelled:
    """Different ones, and all if there are no more."""
    if len(examples.after) <= count:
        return examples
    rows = random.choice(len(examples.after), count, False, change_chances(task, examples))
    return Labelled(examples.cells[rows], examples.after[rows])


def drawn(task: StepTask, examples: Labelled, count: int, random: np.random.Generator) -> Cells:
    """Each with any dt in the range, which the user's cells may not cover."""
    odds, (low, high) = change_chances(task, examples), task.dt
    cells = examples.cells[random.choice(len(odds), count, p=odds)]
    return replace(cells, dt=low * (high / low) ** random.random(count))


def labelled(solve: React, cells: Cells) -> Labelled:
    """Without those that the solver fails on."""
    after = solve(cells)
    rows = np.isfinite(after).all(axis=1)
    return Labelled(cells[rows], after[rows])


def given(task: StepTask) -> Labelled:
    return picked(task, task.train, MOST_NUMBERS // len(task.species), np.random.default_rng(0))


class Teacher:
    def __init__(self, model: CellNetwork, random: np.random.Generator) -> None:
        self.model, self.task, self.random = model, model.task, random
        self.solve = model.solver(LABEL_RTOL, first_step=LABEL_FIRST_STEP)

    def lessons(self, examples: Labelled) -> Lessons:
        outputs, weights = self.model.formulas.lesson(self.model.rate_check, examples)
        return Lessons(self.inputs(examples.cells), outputs.float(), weights.float())

    def solved(self, cells: Cells) -> Lessons:
        return self.lessons(labelled(self.solve, cells))

    def usual_and_near(self, count: int) -> Labelled:
        """About so many of each."""
        usual = picked(self.task, self.task.train, count, self.random)
        cells = self.near(usual, len(usual.after))
        return labelled(self.solve, Cells.joined([usual.cells, cells]))

    def near(self, examples: Labelled, count: int) -> Cells:
        """Where the network's own errors, or another flow's mixing, may lead."""
        cells = drawn(self.task, examples, count, self.random)
        states = cells.states
        states[::4] = mixed(states[::4], self.random)
        # Or the network would read the emissions off the state, and so feed its own errors.
        gaps = self.random.permuted(cells.values, axis=0) - cells.values
        values = cells.values + TOWARD_OTHERS * self.random.random(gaps.shape) ** 2 * gaps
        return Cells(jittered(self.task, states, JITTER, self.random), cells.dt, values)

    def far(self, examples: Labelled, count: int) -> Lessons:
        """Only those that the ranges would let through to the guard."""
        cells = drawn(self.task, examples, 2 * count, self.random)
        cells = replace(cells, states=strange(self.task, cells.states, self.random))
        is_inside = self._encoded(cells)[1]
        return self.solved(cells[np.flatnonzero(is_inside)[:count]])

    def own_flow(self, count: int) -> Labelled | None:
        """About so many cells, and what the network made of them. None if it breaks at once."""
        if not (reactor := self.task.reactor):
            return None
        extent = extent_for(reactor, count)
        flow = reactor.run(lambda cells: self.model.step(cells).states, self.random, *extent)
        kept: list[tuple[Cells, np.ndarray]] = []
        with suppress(BlowUpError):  # the way there is the most useful part
            kept.extend(islice(flow, 0, None, max(extent.steps // KEPT_STEPS, 1)))
        if not kept:
            return None
        cells, after = zip(*kept, strict=True)
        return Labelled(Cells.joined(cells), np.concatenate(after))

    def outputs(self, inputs: Tensor) -> Tensor:
        return torch.from_numpy(self.model.program.loops["network"](inputs.numpy())[0]).float()

    def inputs(self, cells: Cells) -> Tensor:
        return torch.from_numpy(self._encoded(cells)[0]).float()

    def clues(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs, self.outputs(inputs)], dim=1)

    def _encoded(self, cells: Cells) -> list[np.ndarray]:
        model, rates = self.model, np.zeros_like(cells.states)
        if model.formulas.uses_rates:
            rates = model.rate_check.rates(cells.states, cells.values)
        return model.program.loops["encode"](cells.states, cells.values, cells.dt, rates)
