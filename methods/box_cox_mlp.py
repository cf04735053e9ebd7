import math
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from methods.contract import Between, Method, Monitor, Profiles, SearchSpace
from methods.parts.flow.cell_stepper import generate_solvers
from methods.parts.guard import linear_columns
from methods.parts.networks import Hidden
from methods.parts.soap import DESCENTS
from methods.parts.step.box_cox import BoxCoxFormulas
from methods.parts.step.cell_examples import Teacher, drawn, given, labelled
from methods.parts.step.cell_network import CellNetwork
from problems.flows.cells import Cells
from problems.tasks import Labelled, StepTask
from problems.tasks.step import largest_amount

#: The tenth root magnifies traces, so its labels must resolve them.
LABEL_RTOL, LABEL_FLOOR = 1e-3, 1e-6
#: Labels are made in parts of a step each, which under a budget take this share of the time.
MOST_PARTS, LABELLING_TIME = 24, 0.3


class BoxCoxMlp(Method):
    """DeepFlame's recipe: a GELU network on Box-Cox states, with cold cells frozen and no guard.

    The transform has lambda 0.1, inputs and outputs are standardised, and the loss is the mean
    absolute error on perturbed copies of the training cells. A gas's mass fractions are then scaled
    to their former sum, and its temperature follows from its energy.
    """

    name = "box-cox-mlp"
    track = "step"
    cpu_only = True
    profiles: ClassVar[Profiles] = {
        "smoke": {"steps": 20, "labels": 500, "hidden": "16x2"},
        "paper": {
            "hidden": "400x4",
            "optimiser": "adam",
            "learning_rate": 1e-3,
            "frozen_below": 510.0,
            "labels": 1_000_000,
            "steps": 100_000,
        },
    }
    search_space: ClassVar[SearchSpace] = {
        "hidden": [None, "48x3", "96x3", "64x4", "192x3"],
        "learning_rate": Between(3e-3, 5e-2),
        "perturbation": Between(0.01, 0.2),
        "frozen_below": Between(300.0, 700.0),
        "labels": Between(40_000, 400_000),
    }

    #: The hidden layers: by default 64x3 up to 15 species, and 128x3 for methane's 53.
    hidden: Hidden | None = None
    #: What trains the network.
    optimiser: Literal["soap", "adam"] = "soap"
    steps: PositiveInt = 8000
    batch: PositiveInt = 512
    learning_rate: PositiveFloat = 1e-2
    #: How many perturbed cells the solver labels.
    labels: Annotated[int, Field(ge=100, le=10_000_000)] = 120_000
    #: The largest change of an amount's exponent, and of a temperature as a share of its range.
    perturbation: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    #: In K. A gas that is no warmer stays as it is.
    frozen_below: NonNegativeFloat = 320.0

    def prepare(self, task: StepTask) -> None:
        generate_solvers(task, LABEL_RTOL, floor=LABEL_FLOOR)

    def build(self, task: StepTask) -> CellNetwork:
        return self._network(task, given(task))

    def fit(self, task: StepTask, monitor: Monitor) -> CellNetwork:
        random = np.random.default_rng(monitor.seed)
        parts = min(MOST_PARTS, math.ceil(self.steps / 20))
        examples, steps = self._examples(task, parts, random, monitor), self.steps - parts
        model = self._network(task, examples)
        known = Teacher(model, random).lessons(examples)
        descent = DESCENTS[self.optimiser](model.network.parameters(), steps, self.learning_rate)

        def loss_at(step: int) -> Tensor:
            batch = known.rows(random.integers(len(known.inputs), size=self.batch))
            loss = ((model.network(batch.inputs) - batch.outputs) * batch.weights).abs().mean()
            monitor.log(loss.item())
            return loss

        descent.train(monitor.steps(steps, model), loss_at, monitor)
        return model

    def _network(self, task: StepTask, examples: Labelled) -> CellNetwork:
        formulas = replace(BoxCoxFormulas.of(task, examples), frozen_below=self.frozen_below)
        return CellNetwork(task, self.hidden, formulas.standardised(examples))

    def _examples(
        self, task: StepTask, count: int, random: np.random.Generator, monitor: Monitor
    ) -> Labelled:
        solve = task.solver(LABEL_RTOL, LABEL_RTOL * LABEL_FLOOR * task.typical_size)
        usual = task.train
        if task.conserved.gas and (is_warm := usual.cells.states[:, 0] > self.frozen_below).any():
            usual = Labelled(usual.cells[is_warm], usual.after[is_warm])
        cells = self._perturbed(task, drawn(task, usual, self.labels, random), random)
        turns = monitor.steps(count, None, LABELLING_TIME)
        parts = [labelled(solve, cells[turn::count]) for turn in turns]
        after = np.concatenate([part.after for part in parts])
        return Labelled(Cells.joined(part.cells for part in parts), after)

    def _perturbed(self, task: StepTask, cells: Cells, random: np.random.Generator) -> Cells:
        states, is_linear = cells.lifted(task).states, linear_columns(task)
        widths = self.perturbation * random.random((len(cells), 1))
        noise = widths * random.uniform(-1, 1, states.shape)
        whole = 1.0 if task.conserved.gas else largest_amount(task, task.peak)
        amounts = whole * (np.abs(states) / whole) ** (1 + noise)
        found = np.where(is_linear, states + noise * np.ptp(states, axis=0), amounts)
        if task.conserved.gas:
            found[:, 1:] /= found[:, 1:].sum(axis=1, keepdims=True)
        return replace(cells, states=found)
