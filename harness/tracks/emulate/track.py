"""The emulate track: a range of conditions, from example trajectories."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import starmap
from typing import TYPE_CHECKING

import numpy as np

from harness.store.record import label
from harness.tracks import metrics
from harness.tracks.emulate.case import EmulateCase, Query
from harness.tracks.emulate.ignition import Ignitions
from harness.tracks.emulate.speed import EmulatorRaces
from harness.tracks.track import (
    Arrays,
    Case,
    CaseRequest,
    Exchange,
    FinishedFit,
    NotGivenError,
    Scores,
    Track,
    hash_of,
)
from problems.answer import Answer
from problems.data.examples import SMOKE_COUNTS, ExampleSets, Mapper
from problems.data.sampling import EXAMPLES, inside
from problems.errors import InputError, located
from problems.kinetics.system import Model
from problems.problem import Problem
from problems.schema.values import Conditions
from problems.tasks import EmulateTask

if TYPE_CHECKING:
    from methods.contract import Surrogate
    from methods.parts.emulator import Emulator

#: `nrmse_between` has a time this far into each interval of the examples' times.
UNSEEN_SHARE = 0.382
#: The training and validation examples of `check`.
REHEARSED = (40, 10)


class EmulateTrack(Track[EmulateCase]):
    name = "emulate"
    description = "A range of conditions, from example trajectories"
    comparisons = ("speed",)
    spreads_its_work = True

    def exchange(self) -> Exchange:
        from harness.tracks.emulate.exchange import EmulateExchange

        return EmulateExchange()

    def case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> EmulateCase:
        problem, sets = wanted.problem, ExampleSets(wanted.problem, wanted.is_smoke, mapper)
        task = sets.task()
        knots = task.resolved_times
        unseen = np.setdiff1d(knots[:-1] + UNSEEN_SHARE * np.diff(knots), knots)
        test, outside = sets.generate("test", unseen), sets.generate("outside")
        sets.spot_check(test)
        validation = _validation_answer(sets, task)
        examples = (task.train.states, task.train.states_between, task.validation.states)
        return EmulateCase(
            track=self,
            definition=problem.definition,
            task=task,
            grid=problem.grid,
            answer=sets.answer(test.values, problem.grid, test.states),
            data_hash=hash_of(*examples),
            stiffness=problem.stiffness,
            is_abridged=wanted.is_smoke,
            between=sets.answer(test.values, unseen, test.states_between),
            outside=sets.answer(outside.values, problem.grid, outside.states),
            ignitions=_ignitions(sets, np.union1d(sets.times, unseen)),
            validation=validation,
            interim=validation,
        )

    def validation_case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> Case:
        problem, sets = wanted.problem, ExampleSets(wanted.problem, wanted.is_smoke, mapper)
        task = sets.task()
        return Case(
            track=self,
            definition=problem.definition,
            task=task,
            grid=problem.grid,
            answer=_validation_answer(sets, task),
        )

    def rehearsal(self, wanted: CaseRequest) -> EmulateCase:
        sets = ExampleSets(wanted.problem, is_smoke=True)
        train, validation = REHEARSED
        later = inside(sets.box, sum(SMOKE_COUNTS) + train + validation, EXAMPLES)[
            sum(SMOKE_COUNTS) :
        ]
        sets.values |= {"train": later[:train], "validation": later[train:]}
        return replace(self.case(replace(wanted, is_smoke=True)), task=sets.task())

    def probe(self, case: EmulateCase, surrogate: "Surrogate") -> np.ndarray:
        answers = case.answer, case.between
        return np.vstack([self.predictions(surrogate, answer) for answer in answers])

    def stored_task(self, problem: Problem, qss: Sequence[str] = ()) -> EmulateTask:
        return ExampleSets(problem, is_smoke=True).task(is_resolved=False)

    def predictions(self, surrogate: "Surrogate", answer: Answer) -> np.ndarray:
        grid, values = Query.of(answer)
        predicted = np.asarray(_emulator(surrogate).predict_many(grid.copy(), values), np.float64)
        if predicted.shape != (wanted := (len(values), len(grid), len(answer.model.species))):
            raise ValueError(f"predict_many gave shape {predicted.shape}, not {wanted}")
        return predicted.reshape(answer.states.shape)

    def scores(self, case: EmulateCase, fit: FinishedFit) -> Iterator[Scores]:
        from methods.contract import DivergedError, OutOfBudgetError

        yield metrics.emulation_scores(case.answer, fit.predicted)
        with suppress(NotGivenError):
            between = self.predictions(fit.surrogate, case.between)
            yield {"nrmse_between": case.between.nrmse_major(between)}
        with suppress(NotGivenError):
            try:
                outside = case.outside.nrmse_major(self.predictions(fit.surrogate, case.outside))
            except (DivergedError, OutOfBudgetError):  # it promised nothing out there
                outside = np.inf
            yield {"nrmse_outside": outside}
        with suppress(NotGivenError):
            validated = self.predictions(fit.surrogate, case.validation)
            yield {"validation_error": case.validation.nrmse_major(validated)}
        if fit.method is None:  # the rest needs a surrogate that can be asked at any time
            return
        if case.ignitions:
            predict, column = _emulator(fit.surrogate).predict_many, _temperature(case.task)
            yield case.ignitions.scores(lambda times, values: predict(times, values)[..., column])
        examples = (case.task.train, case.task.validation) * fit.method.uses_examples
        data_seconds = sum((part.seconds for part in examples), 0.0)
        yield {"data_seconds": data_seconds}
        investment = None if fit.method.is_baseline else data_seconds + fit.train_seconds
        races = EmulatorRaces(case, Query.of(case.answer).values, fit)
        yield from races.scores(_emulator(fit.surrogate), investment)

    def curves(self, case: EmulateCase, surrogate: "Surrogate", predicted: np.ndarray) -> Arrays:
        """Every row shows the same trajectory, the first; its own worst one is stored beside it."""
        answer, count = case.answer, len(case.grid)
        errors = metrics.trajectory_errors(answer, predicted)
        worst = int(np.nan_to_num(errors, nan=np.inf).argmax())
        first, worst_rows = slice(count), slice(worst * count, (worst + 1) * count)
        return {
            "times": case.grid,
            "predicted": predicted[first],
            "reference": answer.states[first],
            "captions": np.array([_rounded(answer.conditions[0])]),
            "worst_predicted": predicted[worst_rows],
            "worst_reference": answer.states[worst_rows],
            "worst_caption": np.array(_rounded(answer.conditions[worst])),
        }

    def trajectories(
        self,
        surrogate: "Surrogate",
        times: np.ndarray,
        each: Mapping[str, Conditions],
        extrapolate: bool,
    ) -> Sequence[np.ndarray]:
        emulator, rows = _emulator(surrogate), []
        for place, conditions in each.items():
            with located(place):
                rows.append(_row_in_range(emulator.task, conditions, extrapolate))
        return list(emulator.predict_many(times, np.array(rows)).astype(float))


def _emulator(surrogate: "Surrogate") -> "Emulator":
    from methods.parts.emulator import Emulator

    if not isinstance(surrogate, Emulator):
        raise TypeError("on the emulate track, a surrogate must subclass Emulator")
    return surrogate


def _validation_answer(sets: ExampleSets, task: EmulateTask) -> Answer:
    """A copy, as the method may write to its task."""
    return sets.answer(task.validation.values, sets.problem.grid, task.validation.states.copy())


def _ignitions(sets: ExampleSets, times: np.ndarray) -> Ignitions | None:
    if not sets.problem.model.temperature:
        return None
    column = _temperature(sets.problem.model)
    return Ignitions.of(lambda *at: sets.solve(*at)[0][..., column], times, sets.values["test"])


def _temperature(model: Model) -> int:
    return model.species.index(model.temperature or "")


def _rounded(conditions: Conditions) -> str:
    return textwrap.shorten(label({n: float(f"{v:.3g}") for n, v in conditions.items()}), 80)


def _row_in_range(task: EmulateTask, conditions: Conditions, extrapolate: bool) -> np.ndarray:
    box, row = task.box, task.row_of(conditions)
    for column in np.flatnonzero(~box.contains(row)):
        name, value = box.names[column], row[column]
        if box.is_log[column] and value <= 0:
            raise InputError(f"{name} = {value:g} must be positive, as its scale is logarithmic.")
        if not extrapolate:
            raise InputError(
                f"{name} = {value:g} is outside the range of training, {box.low[column]:g} to "
                f"{box.high[column]:g}; add --extrapolate to predict there anyway."
            )
    return row
