"""What the learn track keeps back from a method."""

from dataclasses import dataclass

import numpy as np

from harness.tracks.track import Case
from problems.answer import Answer
from problems.data.observations import ExperimentsAnswer
from problems.tasks import LearnTask

MOST_SHOWN_EXPERIMENTS = 6


@dataclass(frozen=True, kw_only=True)
class LearnCase(Case):
    task: LearnTask
    answer: ExperimentsAnswer
    is_measured: bool
    #: Other conditions, or held-out readings.
    unseen: Answer | None
    true_parameters: dict[str, np.ndarray]

    @property
    def fitted(self) -> LearnTask:
        """With all experiments, also those that tell a method nothing."""
        return self.answer.task if self.is_measured else self.task
