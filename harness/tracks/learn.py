"""The learn track: withheld parameters and reactions, from observations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import TYPE_CHECKING

import numpy as np

from harness.record import label
from harness.tracks import metrics
from harness.tracks.track import (
    Arrays,
    Case,
    Order,
    Scores,
    Track,
    Trial,
    checked_prediction,
    hash_of,
    require_finite,
)
from problems.answer import Answer
from problems.data.examples import Mapper
from problems.data.observations import learn_task, observe
from problems.problem import Problem
from problems.tasks import LearnTask

if TYPE_CHECKING:
    from methods.contract import Surrogate

MOST_SHOWN_EXPERIMENTS = 6


@dataclass(frozen=True, kw_only=True)
class LearnCase(Case):
    task: LearnTask
    is_measured: bool
    #: Other conditions, or held-out readings.
    unseen: Answer | None
    true_parameters: dict[str, np.ndarray]


class LearnTrack(Track[LearnCase]):
    name = "learn"
    ranking = ("nrmse_unseen", "nrmse_major")
    has_yardstick = False

    def case(self, order: Order, mapper: Mapper = starmap) -> LearnCase:
        problem = order.problem
        task, observations = learn_task(problem), observe(problem)
        return LearnCase(
            track=self,
            definition=problem.definition,
            task=task,
            grid=problem.grid,
            answer=observations.answer,
            data_hash=hash_of(*(a for e in task.experiments for a in (e.times, e.observations))),
            stiffness=None if problem.learn.is_measured else problem.stiffness,
            is_in_sample=observations.unseen is None,
            is_measured=problem.learn.is_measured,
            unseen=observations.unseen,
            true_parameters=problem.true_parameters(),
        )

    def stored_task(self, problem: Problem, qss: Sequence[str] = ()) -> LearnTask:
        return learn_task(problem)

    def scores(self, case: LearnCase, trial: Trial) -> Iterator[Scores]:
        if case.is_measured:
            yield {"sum_of_squares": metrics.sum_of_squares(case.answer, trial.predicted)}
        if case.unseen:
            unseen = self.predictions(trial.surrogate, case.unseen)
            require_finite(unseen, case.unseen, "the prediction from unseen conditions")
            yield {"nrmse_unseen": case.unseen.nrmse_major(unseen)}

    def curves(self, case: LearnCase, surrogate: "Surrogate", predicted: np.ndarray) -> Arrays:
        """The experiments stand one below the other, on the grid."""
        grid, shown = case.grid, case.answer.conditions[:MOST_SHOWN_EXPERIMENTS]
        rows = slice(len(shown) * len(grid))
        predicted, reference = predicted[rows], case.answer.states[rows]
        if case.is_measured:
            species = len(case.task.species)
            predicted = np.concatenate(
                [checked_prediction(surrogate, species, grid, own or None) for own in shown]
            )
            reference = np.full_like(predicted, np.nan)
        arrays: Arrays = {"times": grid, "predicted": predicted, "reference": reference}
        if len(shown) > 1:
            captions = [f"experiment {i} {label(own)}".strip() for i, own in enumerate(shown, 1)]
            arrays["captions"] = np.array(captions)
        return arrays | _readings(case) | _parameters(case, surrogate, predicted[: len(grid)])

    def withheld(
        self, problem: Problem, surrogate: "Surrogate", times: np.ndarray, states: np.ndarray
    ) -> dict[str, np.ndarray]:
        learned = surrogate.learned_parameters(times.copy(), states.copy())
        return {n: learned.get(n, np.full(len(times), np.nan)) for n in problem.learn.unknown}


def _readings(case: LearnCase) -> Arrays:
    """Rows of: the experiment's index, the time, and each species."""
    if case.is_measured:
        parts = {"observed": case.answer, "held_out": case.unseen}
        return {
            n: np.column_stack([a.trajectory, a.times, a.states]) for n, a in parts.items() if a
        }
    if case.task.is_exact:
        return {}
    tables = [
        np.column_stack([np.full(len(e.times), index), e.times, e.observations])
        for index, e in enumerate(case.task.experiments)
    ]
    return {"observed": np.concatenate(tables)}


def _parameters(case: LearnCase, surrogate: "Surrogate", states: np.ndarray) -> Arrays:
    learned = surrogate.learned_parameters(case.grid.copy(), states.copy())
    if not (names := [name for name in case.true_parameters if name in learned]):
        return {}
    return {
        "parameter_names": np.array(names),
        "learned_parameters": np.column_stack([learned[name] for name in names]),
        "true_parameters": np.column_stack([case.true_parameters[name] for name in names]),
    }
