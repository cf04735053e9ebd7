"""One problem on one track: the task for the method, and what the harness keeps back."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import starmap

import numpy as np

from harness.execution.processes import in_parallel
from harness.report.leaderboard import grouped
from problems.answer import Answer
from problems.data.examples import ExampleSets, Mapper, emulate_task
from problems.data.hints import solve_task
from problems.data.observations import learn_task, observe
from problems.problem import Problem
from problems.schema.definition import Definition, Track
from problems.tasks import EmulateTask, LearnTask, Task


@dataclass(frozen=True)
class Case:
    definition: Definition
    #: None where there is no reference solution, only measurements.
    stiffness: float | None
    task: Task
    grid: np.ndarray
    answer: Answer
    #: On `learn`, what the method did not see. On `emulate`, what lies just outside the range.
    unseen: Answer | None = None
    true_parameters: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def is_measured(self) -> bool:
        return self.stiffness is None

    @cached_property
    def data_hash(self) -> str:
        """Of the numbers that the task takes from a solution or from measurements."""
        if isinstance(self.task, LearnTask):
            arrays = [a for e in self.task.experiments for a in (e.times, e.observations)]
        elif isinstance(self.task, EmulateTask):
            arrays = [self.task.train.states, self.task.validation.states]
        else:
            arrays = [self.task.peak, self.task.change]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


@dataclass(frozen=True)
class Order:
    """What a case is made from."""

    problem: Problem
    track: Track
    is_smoke: bool = False
    with_auto_qss: bool = False


def make_cases(orders: Sequence[Order], jobs: int) -> dict[Order, Case]:
    # Orders for one problem go together, as they share its reference solution.
    groups = list(grouped(dict.fromkeys(orders), lambda order: order.problem).values())
    made = in_parallel(_make_light_cases, [(group,) for group in groups], jobs)
    cases = {
        o: c
        for group, own in zip(groups, made, strict=True)
        for o, c in zip(group, own, strict=True)
    }
    mapper = partial(in_parallel, jobs=jobs)
    return {order: case or make_case(order, mapper) for order, case in cases.items()}


def _make_light_cases(orders: Sequence[Order]) -> list[Case | None]:
    """Thousands of example trajectories are left for later, to be spread over all cores."""
    cases: list[Case | None] = []
    for order in orders:
        is_heavy = order.track == "emulate" and not order.is_smoke
        cases.append(None if is_heavy else make_case(order))
    return cases


def make_case(order: Order, mapper: Mapper = starmap) -> Case:
    problem = order.problem
    is_measured = order.track == "learn" and problem.learn.is_measured
    case = partial(
        Case, problem.definition, None if is_measured else problem.stiffness, grid=problem.grid
    )
    if order.track == "solve":
        return case(task=solve_task(problem, order.with_auto_qss), answer=problem.answer())
    if order.track == "learn":
        observations, true = observe(problem), problem.true_parameters()
        return case(
            task=learn_task(problem),
            answer=observations.answer,
            unseen=observations.unseen,
            true_parameters=true,
        )
    sets = ExampleSets(problem, order.is_smoke, mapper)
    test = sets.generate("test")
    sets.spot_check(test)
    return case(
        task=emulate_task(sets),
        answer=sets.answer(test),
        unseen=sets.answer(sets.generate("outside")),
    )


def make_task(problem: Problem, track: Track) -> Task:
    """On `emulate` it has few examples: enough to build a surrogate, not to train it well."""
    if track == "emulate":
        return emulate_task(ExampleSets(problem, few=True))
    return solve_task(problem) if track == "solve" else learn_task(problem)
