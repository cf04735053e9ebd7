from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from methods.contract import Between, Method, Monitor, Profiles, SearchSpace
from methods.parts.flow.cell_stepper import generate_solvers
from methods.parts.step.cell_examples import picked
from methods.parts.step.drgep import importances
from methods.parts.step.skeleton import Effort, Skeleton
from methods.parts.step.validation import TRUE_RTOL, Validation
from problems.errors import located, require_known
from problems.major import MAJOR_SHARE
from problems.solvers.rosenbrock.machine_code import TOO_LARGE, is_too_large
from problems.tasks import StepTask
from problems.tasks.step import largest_amount

#: From the cheapest on. It takes the first that makes at most that share of its error.
EFFORTS = (
    Effort(1, 1e-2, 1.0),
    *(Effort(0, rtol, 1.0) for rtol in (1e-1, 3e-2, 1e-2, 3e-3, 1e-3)),
    *(Effort(0, rtol, 1e-2) for rtol in (1e-3, 1e-4)),
)
SOLVER_SHARE = 0.4
#: Under a budget, that choice may take this share of the time.
SOLVER_TIME = 0.4
#: Shares of its error that may be reached in each pass, so that harmless species go first.
PASSES = (0.5, 1.0)
#: A pass ends when so many species in a row have had to stay.
PATIENCE = 8


class Skeletal(Method):
    """A reduced mechanism on the generated solver. DRGEP orders the species; validation decides.

    It takes the cheapest solver setting that makes at most 40% of `error` with the whole mechanism,
    and then drops species in two passes, of which the first allows half of `error`. Major and fixed
    species stay, and so does any that reaches a hundredth of the largest amount.
    """

    name = "skeletal"
    track = "step"
    cpu_only = True
    # A small skeleton's solver is quick to generate.
    profiles: ClassVar[Profiles] = {
        "smoke": {"error": 0.2, "trials": 4, "surveyed": 20, "validation_cells": 1}
    }
    search_space: ClassVar[SearchSpace] = {
        "surveyed": Between(100, 3000),
        "validation_cells": Between(10_000, 160_000),
    }

    #: The `nrmse_flow` that it may have in validation.
    error: Annotated[float, Field(ge=1e-5, lt=1)] = 1e-2
    #: Species that stay, and are held to `error` as the major ones are, as in `NO;N2O`.
    keep: str = ""
    #: The most reduced mechanisms that it tries.
    trials: PositiveInt = 150
    #: The training cells from which the graph is made.
    surveyed: PositiveInt = 500
    #: The cells of a validation flow.
    validation_cells: PositiveInt = 40_000

    def check(self, task: StepTask) -> None:
        with located("keep"):
            require_known("species", self._named, task.species)

    def declines(self, task: StepTask) -> str | None:
        return TOO_LARGE if is_too_large(task.system) else None

    def prepare(self, task: StepTask) -> None:
        generate_solvers(task, TRUE_RTOL, floor=1.0)
        switchable = replace(task, system=task.system.with_multipliers()[0])
        generate_solvers(switchable, EFFORTS[0].rtol, floor=EFFORTS[0].floor)

    def build(self, task: StepTask) -> Skeleton:
        return Skeleton(task, np.ones(len(task.species), bool), EFFORTS[-1])

    def fit(self, task: StepTask, monitor: Monitor) -> Skeleton:
        random = np.random.default_rng(monitor.seed)
        major = np.array(task.species)[task.major_in(task.train)].tolist()
        task = replace(task, listed_major=(*major, *self._named))
        validation = Validation(task, random, self.validation_cells, monitor)
        system, reactions = task.system.with_multipliers()

        def error_of(effort: Effort, dropped: Sequence[str]) -> float:
            """Reactions are switched off, so that one generated solver serves every trial."""
            off = {name: 0.0 for name, needed in reactions.items() if needed & {*dropped}}
            model = replace(task, system=system.with_parameters(off))
            error = validation.error(effort.solver(model, task.varied, task.typical_size))
            if dropped:
                monitor.log(error)
            return error

        tried = (EFFORTS[turn] for turn in monitor.steps(len(EFFORTS) - 1, None, SOLVER_TIME))
        efforts = (e for e in tried if error_of(e, []) <= SOLVER_SHARE * self.error)
        effort = next(efforts, EFFORTS[-1])
        order = self._candidates(replace(task, system=system), reactions, random)
        dropped, trials = list[str](), monitor.steps(self.trials, None)
        for share in PASSES:
            dropped = _with_more(
                dropped, order, partial(error_of, effort), share * self.error, trials
            )
        skeleton = Skeleton(task, ~np.isin(task.species, dropped), effort)
        count = len(task.species) - bool(task.temperature)
        monitor.note("species", f"{count - len(dropped)} of {count}")
        monitor.note("solver", str(effort))
        skeleton.step(task.train.cells[:1])  # generating its solver is part of its cost
        return skeleton

    def _candidates(
        self, task: StepTask, reactions: Mapping[str, frozenset[str]], random: np.random.Generator
    ) -> list[str]:
        """The species that may go, the least important first."""
        cells = picked(task, task.train, self.surveyed, random).cells.lifted(task)
        targets = np.isin(task.species, task.listed_major)
        weights = importances(
            task.system, reactions, cells.states, task.parameters_of(cells), targets
        )
        is_abundant = task.peak >= MAJOR_SHARE * largest_amount(task, task.peak)
        stays = targets | is_abundant | np.isin(task.species, task.fixed)
        return [task.species[i] for i in np.argsort(weights, kind="stable") if not stays[i]]

    @property
    def _named(self) -> list[str]:
        return [name.strip() for name in self.keep.split(";") if name.strip()]


def _with_more(
    dropped: list[str],
    order: list[str],
    error_of: Callable[[list[str]], float],
    limit: float,
    trials: Iterator[int],
) -> list[str]:
    """It tries to drop the next few at once: twice as many after a success, else half as many."""
    waiting = [name for name in order if name not in dropped]
    count, refusals = max(len(waiting) // 4, 1), 0
    while waiting and refusals < PATIENCE and next(trials, None) is not None:
        tried = waiting[:count]
        if error_of(dropped + tried) <= limit:
            dropped, waiting, count, refusals = dropped + tried, waiting[count:], 2 * count, 0
        elif len(tried) > 1:
            count = len(tried) // 2
        else:
            waiting, refusals = waiting[1:], refusals + 1
    return dropped
