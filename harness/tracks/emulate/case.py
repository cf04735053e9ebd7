"""What the emulate track keeps back from a method."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.tracks.emulate.ignition import Ignitions
from harness.tracks.track import Case
from problems.answer import Answer
from problems.tasks import EmulateTask


@dataclass(frozen=True, kw_only=True)
class EmulateCase(Case):
    task: EmulateTask
    #: The test trajectories at times that no example has.
    between: Answer
    #: What lies just outside the range.
    outside: Answer
    ignitions: Ignitions | None
    validation: Answer


class Query(NamedTuple):
    """The arguments of `predict_many` that give an answer's rows."""

    times: np.ndarray
    #: A row of conditions per trajectory.
    values: np.ndarray

    @classmethod
    def of(cls, answer: Answer) -> "Query":
        values = np.array([list(conditions.values()) for conditions in answer.conditions])
        return cls(answer.times[: len(answer.times) // len(values)], values)
