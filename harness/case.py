"""One problem on one track: the task for the method, and what the harness keeps back."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from problems.answer import Answer
from problems.definition import Definition
from problems.problem import Problem
from problems.system import Conditions
from problems.tasks import LearnTask, Task, Track, make_task


@dataclass(frozen=True)
class Case:
    definition: Definition
    problem_hash: str
    #: What --param changed; `definition` already has it.
    changes: Conditions
    stiffness: float
    track: Track
    task: Task
    answer: Answer
    unseen_conditions: Conditions
    unseen_answer: Answer | None
    true_parameters: dict[str, np.ndarray]

    @property
    def data_hash(self) -> str:
        """Of the numbers that the task takes from a solution."""
        if isinstance(self.task, LearnTask):
            arrays = [a for e in self.task.experiments for a in (e.times, e.observations)]
        else:
            arrays = [self.task.peak, self.task.change]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def make_case(problem: Problem, track: Track, changes: Conditions) -> Case:
    unseen = problem.learn.unseen if track == "learn" else {}
    return Case(
        definition=problem.definition,
        problem_hash=problem.fingerprint,
        changes=changes,
        stiffness=problem.stiffness,
        track=track,
        task=make_task(problem, track),
        answer=problem.answer(),
        unseen_conditions=unseen,
        unseen_answer=problem.answer(unseen) if unseen else None,
        true_parameters=problem.true_parameters() if track == "learn" else {},
    )


def make_cases(problem: Problem, tracks: Iterable[Track], changes: Conditions) -> dict[Track, Case]:
    """One problem's cases together, as they share its reference solution."""
    return {track: make_case(problem, track, changes) for track in tracks}
