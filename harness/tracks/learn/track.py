"""The learn track: withheld parameters and reactions, from observations."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING

import numpy as np

from harness.store.record import label
from harness.tracks import metrics
from harness.tracks.learn.case import MOST_SHOWN_EXPERIMENTS, LearnCase
from harness.tracks.track import (
    Arrays,
    Case,
    CaseRequest,
    Exchange,
    FinishedFit,
    Scores,
    Track,
    checked_prediction,
    hash_of,
    if_scorable,
    require_finite,
)
from problems.answer import Answer
from problems.data.examples import Mapper
from problems.data.observations import (
    ExperimentsAnswer,
    learn_task,
    observe,
    readings_answer,
    validation_split,
)
from problems.data.replay import Replay, on_grid
from problems.problem import Problem
from problems.tasks import LearnTask, Need

if TYPE_CHECKING:
    from methods.contract import Method, Surrogate


class LearnTrack(Track[LearnCase]):
    name = "learn"
    description = "Unknown constants and reactions, from observations"
    ranking = ("nrmse_unseen", "nrmse_major")
    interim_score = "training_nrmse"
    has_yardstick = False

    def exchange(self) -> Exchange:
        from harness.tracks.learn.exchange import LearnExchange

        return LearnExchange()

    def case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> LearnCase:
        problem = wanted.problem
        observations = observe(problem)
        task = observations.task
        read = np.array(task.species)[task.is_observed]
        major = [name for name in problem.definition.major if name in read]
        numbers = (
            a for e in task.experiments for a in (e.times, e.observations, *e.signals.values())
        )
        return LearnCase(
            track=self,
            definition=problem.definition,
            task=task,
            grid=problem.grid,
            answer=observations.answer,
            interim=if_scorable(readings_answer, task, major, None),
            data_hash=hash_of(*numbers),
            stiffness=None if problem.learn.is_measured else problem.stiffness,
            is_in_sample=observations.unseen is None,
            is_measured=problem.learn.is_measured,
            unseen=observations.unseen,
            true_parameters=problem.true_parameters(),
        )

    def validation_case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> Case:
        problem = wanted.problem
        task, set_aside = validation_split(problem)
        definition = problem.definition.model_copy(update={"learn": None})  # it has all readings
        return Case(
            track=self, definition=definition, task=task, grid=problem.grid, answer=set_aside
        )

    def stored_task(self, problem: Problem, qss: Sequence[str] = ()) -> LearnTask:
        return learn_task(problem)

    def declines(self, method: "Method", task: LearnTask) -> str | None:
        beyond = task.needs - method.copes_with
        if lacking := [need.value for need in Need if need in beyond]:
            return f"it does not handle {'; '.join(lacking)}"
        return super().declines(method, task)

    def predictions(self, surrogate: "Surrogate", answer: Answer) -> np.ndarray:
        if not isinstance(answer, ExperimentsAnswer):
            return super().predictions(surrogate, answer)
        return _replay(surrogate, answer.task).table[:, : len(answer.names)]

    def scores(self, case: LearnCase, fit: FinishedFit) -> Iterator[Scores]:
        if case.is_measured:
            yield {"sum_of_squares": metrics.sum_of_squares(case.answer, fit.predicted)}
        if not case.task.is_exact:
            replay = _replay(fit.surrogate, case.fitted)
            yield {"negative_log_likelihood": replay.negative_log_likelihood}
        if case.task.needs:  # the totals are those of the surrogate's own start
            starts = _replay(fit.surrogate, case.answer.task).starts
            drift = metrics.conservation_error(case.answer, fit.predicted, starts)
            yield {"conservation_error": drift}
        yield from self.unseen_scores(case, fit.surrogate)

    def unseen_scores(self, case: LearnCase, surrogate: "Surrogate") -> Iterator[Scores]:
        if case.unseen:
            unseen = self.predictions(surrogate, case.unseen)
            require_finite(unseen, case.unseen, "the prediction from unseen conditions")
            yield {"nrmse_unseen": case.unseen.nrmse_major(unseen)}

    def curves(self, case: LearnCase, surrogate: "Surrogate", predicted: np.ndarray) -> Arrays:
        """The experiments stand one below the other, on the grid."""
        grid, shown = case.grid, case.fitted.experiments[:MOST_SHOWN_EXPERIMENTS]
        gridded = tuple(on_grid(experiment, grid) for experiment in shown)
        replay = _replay(surrogate, replace(case.task, experiments=gridded))
        rows, count = len(shown) * len(grid), len(case.task.species)
        table = replay.table if case.is_measured or case.task.observables else predicted[:rows]
        states = table[:, :count]
        reference = np.full_like(states, np.nan) if case.is_measured else case.answer.states[:rows]
        arrays: Arrays = {"times": grid, "predicted": states, "reference": reference}
        arrays["conditions"] = json.dumps(replay.conditions(shown[0]))
        if len(shown) > 1:
            captions = [e.name or f"{i} {label(e.conditions)}" for i, e in enumerate(shown, 1)]
            arrays["captions"] = np.array([f"experiment {text}".strip() for text in captions])
        if case.task.observables:
            arrays["observable_names"] = np.array(list(case.task.observables))
            arrays["observables"] = table[:, count:]
        if case.is_measured and (case.task.needs or len(shown) < len(case.fitted.experiments)):
            arrays["fit"] = _measured_and_predicted(case.answer, predicted)
        return arrays | _readings(case) | _parameters(case, surrogate, states[: len(grid)])

    def withheld(
        self, problem: Problem, surrogate: "Surrogate", times: np.ndarray, states: np.ndarray
    ) -> dict[str, np.ndarray]:
        learned = surrogate.learned_parameters(times.copy(), states.copy())
        names = (name for name in problem.learn.unknown if name not in problem.definition.species)
        return {name: learned.get(name, np.full(len(times), np.nan)) for name in names}


def _replay(surrogate: "Surrogate", task: LearnTask) -> Replay:
    constants = {name: value for name, (value, _) in surrogate.estimates().items()}
    predict = partial(checked_prediction, surrogate, len(task.species))
    return Replay(task, predict, constants, surrogate.learned_parameters)


def _readings(case: LearnCase) -> Arrays:
    """Rows of: the experiment's index, the time, each species and each observable."""
    tasks = {"observed": case.fitted} if not case.task.is_exact or case.task.observables else {}
    if isinstance(case.unseen, ExperimentsAnswer):
        tasks["held_out"] = case.unseen.task
    return {
        name: np.column_stack([task.experiment_of_row, task.times, task.likelihood.table])
        for name, task in tasks.items()
    }


def _measured_and_predicted(answer: Answer, predicted: np.ndarray) -> np.ndarray:
    """Also what no curve shows: steady states, and further experiments. A row per reading."""
    rows, columns = np.nonzero(answer.is_known & answer.scored)
    return np.column_stack([columns, answer.states[rows, columns], predicted[rows, columns]])


def _parameters(case: LearnCase, surrogate: "Surrogate", states: np.ndarray) -> Arrays:
    learned = surrogate.learned_parameters(case.grid.copy(), states.copy())
    if not (names := [name for name in case.true_parameters if name in learned]):
        return {}
    return {
        "parameter_names": np.array(names),
        "learned_parameters": np.column_stack([learned[name] for name in names]),
        "true_parameters": np.column_stack([case.true_parameters[name] for name in names]),
    }
