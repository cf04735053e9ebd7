import math
from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from methods.contract import Between, Method, Monitor, Profiles, SearchSpace
from methods.parts.descent import Descent
from methods.parts.flow.cell_stepper import generate_solvers
from methods.parts.networks import Hidden
from methods.parts.soap import SoapDescent
from methods.parts.step.cell_examples import LABEL_RTOL, Lessons, Teacher, chances, given, picked
from methods.parts.step.cell_formulas import CellFormulas
from methods.parts.step.cell_network import FALLBACK_RTOL, CellNetwork
from problems.tasks import StepTask

#: Before each round, cells get their chances by their errors. Before some, it runs its own flow.
ROUNDS, WITH_OWN_FLOW = 10, (2, 4, 6, 8)
#: Shares of `labels`: near the task's cells; from each own flow; and for the guard, from a last
#: flow and from strange states.
NEAR, OWN, GUARD_OWN, GUARD_FAR = 0.35, 0.1, 0.1, 0.15
FEWEST_LABELS = 100
#: Cells from which the form for short steps takes its scales.
SURVEYED = 2000
#: A flow has so many cells for each that is labelled.
CHOICE = 8
#: The guard's share of the steps.
GUARD_STEPS = 0.2
#: Under a budget, shares of the time that is left: for the first labels, which come in parts
#: of a step each, and then for the network. All later labels are cut as the first were.
LABELLING_TIME, MOST_PARTS, NETWORK_TIME = 0.12, 14, 0.65
#: The guard passes every error that it puts below the first, and none above the second
#: times the root of the number of species, with which a norm of errors grows.
HARMLESS, HARMFUL = 3e-5, 6e-3


class StepNet(Method):
    """A network that keeps elements and enthalpy, with a guard that hands cells to the solver.

    It learns from the task's cells, from mixed and jittered copies, and from flows that it drives
    itself, which the solver labels on its clock. In a long step it moves the fourth root of each
    amount, and a second network learns the 90th percentile of its error. If `--max-seconds` leaves
    no time for that one, every cell that does not rest goes to the solver.
    """

    name = "step-net"
    track = "step"
    cpu_only = True
    profiles: ClassVar[Profiles] = {"smoke": {"steps": 20, "labels": 500, "hidden": "16x2"}}
    search_space: ClassVar[SearchSpace] = {
        "hidden": [None, "48x3", "96x3", "64x4", "192x2"],
        "batch": [128, 256, 512, 1024],
        "learning_rate": Between(3e-3, 5e-2),
        "labels": Between(10_000, 160_000),
    }

    #: The hidden layers: by default 64x3 up to 15 species, and 128x3 for methane's 53.
    hidden: Hidden | None = None
    #: The steps of the optimiser. Where `dt` is long, a fifth of them are the guard's.
    steps: PositiveInt = 5000
    batch: PositiveInt = 512
    learning_rate: PositiveFloat = 1.5e-2
    #: How many further cells the solver labels.
    labels: Annotated[int, Field(ge=FEWEST_LABELS, le=10_000_000)] = 80_000
    #: The share of a flow's cells that the guard of long steps stops: by default 0.2 over the
    #: number of species, and at most 0.01. More is more accurate, and slower.
    fallback: Annotated[float, Field(ge=0, le=1)] | None = None

    def prepare(self, task: StepTask) -> None:
        """Its own kernels hold scales that it takes from the data, so `fit` compiles those."""
        generate_solvers(task, LABEL_RTOL, FALLBACK_RTOL)

    def build(self, task: StepTask) -> CellNetwork:
        return CellNetwork(task, self.hidden, CellFormulas.of(task, given(task)))

    def fit(self, task: StepTask, monitor: Monitor) -> CellNetwork:
        model = self.build(task)
        teacher = Teacher(model, np.random.default_rng(monitor.seed))
        model.rate_check.calibrate(task.train)
        if model.rate_check.longest >= task.dt[1]:
            model.take_short_steps(teacher.usual_and_near(SURVEYED))
        for_guard = int(GUARD_STEPS * self.steps) if model.guard else 0
        parts = min(MOST_PARTS, math.ceil(self.steps / 20))
        steps = self.steps - for_guard - parts
        known, labels = self._first_lessons(teacher, parts, monitor)
        descent = SoapDescent(model.network.parameters(), steps, self.learning_rate)
        batches = self._batches(teacher, known, round(OWN * labels), descent)

        def loss_at(step: int) -> Tensor:
            batch = next(batches)
            loss = batch.errors(model.network(batch.inputs)).mean()
            monitor.log(loss.item())
            return loss

        descent.train(
            monitor.steps(steps, model, NETWORK_TIME if model.guard else 1), loss_at, monitor
        )
        self._fit_guard(teacher, labels, for_guard, monitor)
        return model

    def _first_lessons(
        self, teacher: Teacher, parts: int, monitor: Monitor
    ) -> tuple[Lessons, float]:
        """And how many labels in all the budget allows."""
        task, examples = teacher.task, given(teacher.task)
        near = NEAR + (0 if task.reactor else OWN * len(WITH_OWN_FLOW))
        cells, known = teacher.near(examples, round(near * self.labels)), teacher.lessons(examples)
        turns = monitor.steps(parts, None, LABELLING_TIME * near / NEAR)
        solved = [teacher.solved(cells[turn::parts]) for turn in turns]
        return known.joined(*solved), max(self.labels * len(solved) / parts, FEWEST_LABELS)

    def _batches(
        self, teacher: Teacher, known: Lessons, per_flow: int, descent: Descent
    ) -> Iterator[Lessons]:
        task, random = teacher.task, teacher.random
        for turn in range(ROUNDS):
            if turn in WITH_OWN_FLOW and (flow := teacher.own_flow(CHOICE * per_flow)):
                known = known.joined(teacher.solved(picked(task, flow, per_flow, random).cells))
            errors = known.errors(teacher.outputs(known.inputs)).double().numpy()
            count = -(-descent.count // ROUNDS)
            if (
                turn + 1 == ROUNDS
            ):  # a budget may have cut the others short, and then last after all
                count = max(count, descent.count - descent.taken + 1)
            for rows in random.choice(len(errors), (count, self.batch), p=chances(errors)):
                yield known.rows(rows)
                if turn + 1 < ROUNDS and descent.progress * ROUNDS > turn + 1:
                    break

    def _fit_guard(self, teacher: Teacher, labels: float, steps: int, monitor: Monitor) -> None:
        """On cells that the network has not learned from."""
        if not (guard := teacher.model.guard):
            return
        task, random = teacher.task, teacher.random
        from_flow = round(GUARD_OWN * labels)
        usual = teacher.own_flow(CHOICE * from_flow) or task.validation
        from_its_flow = teacher.solved(picked(task, usual, from_flow, random).cells)
        unseen = from_its_flow.joined(teacher.far(usual, round(GUARD_FAR * labels)))
        errors = unseen.errors(teacher.outputs(unseen.inputs))
        loss_at = guard.start(teacher.clues(unseen.inputs), errors, random)
        guard.descent(steps).train(monitor.steps(steps, None), loss_at, monitor)
        count, clues = len(task.species), teacher.clues(teacher.inputs(usual.cells))
        # A solver's cost grows faster with the species than the network's.
        share = min(0.2 / count, 0.01) if self.fallback is None else self.fallback
        guard.set_limit(clues, share, HARMLESS, HARMFUL * math.sqrt(count))
