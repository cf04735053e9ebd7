"""One problem on one track: the task for the method, and what the harness keeps back."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from problems.answer import Answer
from problems.definition import Definition, Track
from problems.problem import Problem
from problems.system import Conditions
from problems.tasks import LearnTask, Task, make_task


@dataclass(frozen=True)
class Case:
    definition: Definition
    #: The catalog name or the file, as the user gave it.
    source: str
    problem_hash: str
    #: What --param changed; `definition` already has it.
    changes: Conditions
    #: None where there is no reference solution, only measurements.
    stiffness: float | None
    track: Track
    task: Task
    grid: np.ndarray
    answer: Answer
    unseen: Answer | None = None
    true_parameters: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def is_measured(self) -> bool:
        return self.stiffness is None

    @property
    def data_hash(self) -> str:
        """Of the numbers that the task takes from a solution or from measurements."""
        if isinstance(self.task, LearnTask):
            arrays = [a for e in self.task.experiments for a in (e.times, e.observations)]
        else:
            arrays = [self.task.peak, self.task.change]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def make_case(problem: Problem, track: Track, changes: Conditions) -> Case:
    is_learned = track == "learn"
    return Case(
        definition=problem.definition,
        source=problem.source,
        problem_hash=problem.fingerprint,
        changes=changes,
        stiffness=None if is_learned and problem.learn.is_measured else problem.stiffness,
        track=track,
        task=make_task(problem, track),
        grid=problem.grid,
        answer=problem.observations.answer if is_learned else problem.answer(),
        unseen=problem.observations.unseen if is_learned else None,
        true_parameters=problem.true_parameters() if is_learned else {},
    )


def make_cases(problem: Problem, tracks: Iterable[Track], changes: Conditions) -> dict[Track, Case]:
    """One problem's cases together, as they share its reference solution."""
    return {track: make_case(problem, track, changes) for track in tracks}
