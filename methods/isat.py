import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, starmap
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from methods.contract import Between, Method, Monitor, Profiles, SearchSpace
from methods.parts.flow.own_flows import extent_for
from methods.parts.step.validation import Validation
from problems.flows.flow import BlowUpError
from problems.tasks import StepTask

if TYPE_CHECKING:
    from methods.parts.step.tabulated import Tabulated

MOST_TOLERANCES = 6
#: Cells that the table is given at a time, while it is filled.
BATCH = 400
#: Where conditions vary, so many further flows meet new ones. Each has that share of the steps.
FURTHER_FLOWS, FURTHER_SHARE = 3, 0.2
#: A finished table has room for so many more leaves, before it must be moved.
ROOM = 64


class Isat(Method):
    """In situ adaptive tabulation (Pope 1997): a table of linear maps, each with its own region.

    A miss goes to the solver, and then grows the regions that were accurate after all, or adds a
    leaf. The known answers of training cells also shrink regions that grew too far (Lu and Pope
    2009). In use it goes on learning, but spends on new leaves no more solves than its misses take.
    Negative amounts are cut off, elements are restored, and the temperature follows from the
    energy.
    """

    name = "isat"
    track = "step"
    cpu_only = True
    profiles: ClassVar[Profiles] = {
        "smoke": {"error": 0.03, "own_cells": 800, "validation_cells": 1}
    }
    search_space: ClassVar[SearchSpace] = {
        "own_cells": [0, 50_000, 400_000, 1_000_000],
        "floor": Between(1e-3, 1e-1),
        "tried": Between(4, 64),
    }

    #: The tolerance is tightened until the error on a validation flow is below this.
    error: Annotated[float, Field(ge=1e-5, lt=1)] = 2e-3
    #: The cells of flows that the table runs itself, after it has taken in the training cells.
    own_cells: NonNegativeInt = 400_000
    #: The cells of a validation flow.
    validation_cells: PositiveInt = 40_000
    #: A species' error is measured by its peak, or else by this share of the largest amount.
    floor: PositiveFloat = 1e-2
    #: The leaves that a search tries, the nearest first.
    tried: Annotated[int, Field(ge=1, le=1000)] = 16
    #: The most memory that the table takes.
    megabytes: PositiveFloat = 128.0

    def prepare(self, task: StepTask) -> None:
        """Numba compiles a loop when it is first called. This table is thrown away."""
        self.build(task).fill(task.train.cells[:1])

    def build(self, task: StepTask) -> "Tabulated":
        from methods.parts.step.tabulated import Tabulated  # here, as Numba is slow to import

        return Tabulated(task, self.floor, 1e6 * self.megabytes, self.tried)

    def fit(self, task: StepTask, monitor: Monitor) -> "Tabulated":
        random = np.random.default_rng(monitor.seed)
        validation = Validation(task, random, self.validation_cells, monitor)
        stepper, tolerance = self.build(task), 2 * self.error
        stepper.rate_check.calibrate(task.train)
        for _ in range(MOST_TOLERANCES):
            stepper.table.clear(tolerance)
            monitor.note("tolerance", f"{tolerance:.1e}")
            for lessons, count in self._courses(stepper, random):
                is_done = _follow(lessons, count, monitor)
                stepper.table.leave_room(ROOM)
                if not is_done:
                    return stepper
                with stepper.on_trial():
                    error = validation.error(lambda cells: stepper.step(cells).states)
                if not error <= self.error:
                    break
            if error <= self.error:
                return stepper
            tolerance *= float(np.clip(0.8 * self.error / error, 0.1, 0.5))
        monitor.stopped(f"its tightest tolerance left a validation error of {error:.1e}")
        return stepper

    def _courses(
        self, stepper: "Tabulated", random: np.random.Generator
    ) -> Iterator[tuple[Iterator[object], int]]:
        """First the training cells, and then its own flows: each as its steps and their count."""
        train, reactor = stepper.task.train, stepper.task.reactor
        parts = [slice(start, start + BATCH) for start in range(0, len(train.cells), BATCH)]
        batches = ((train.cells[part], train.after[part]) for part in parts)
        yield starmap(stepper.study, batches), len(parts)
        if reactor and self.own_cells:
            extent = extent_for(reactor, self.own_cells, "train")
            yield reactor.run(stepper.fill, random, *extent, to_the_edges=True), extent.steps
            brief = extent._replace(steps=math.ceil(FURTHER_SHARE * extent.steps))
            flows = (reactor.run(stepper.fill, random, *brief) for _ in range(FURTHER_FLOWS))
            if reactor.box:
                yield chain.from_iterable(flows), FURTHER_FLOWS * brief.steps


def _follow(lessons: Iterator[object], count: int, monitor: Monitor) -> bool:
    """Whether the budget lasted. A flow that blows up is left to the validation to show."""
    taken = 0
    with suppress(BlowUpError):
        for _ in monitor.steps(count, None):
            next(lessons)
            taken += 1
        return taken == count
    return True
