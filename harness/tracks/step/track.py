"""The step track: the chemistry step of a flow solver."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from typing import TYPE_CHECKING

import numpy as np

from harness.tracks.step.loop import Loop, TrueFlow
from harness.tracks.step.single_steps import CellAnswer, as_fitted
from harness.tracks.step.speed import speed_scores
from harness.tracks.track import (
    Arrays,
    Case,
    CaseRequest,
    Exchange,
    FinishedFit,
    NotFiniteError,
    Scores,
    Track,
    hash_of,
    if_scorable,
)
from problems.answer import Answer
from problems.data.examples import Mapper
from problems.data.flows import FlowSets, UnseenFlow
from problems.errors import located
from problems.problem import Problem
from problems.schema.step import FLOWS
from problems.tasks import StepTask

if TYPE_CHECKING:
    from methods.contract import Surrogate

#: A stored run holds so many steps of one cell, by which an edited plug-in is checked.
STORED_STEPS = 20
#: A smoke flow has so few particles that it may take this long until any two of them react.
SMOKE_VALIDATION_STEPS = 60
#: Of the numbers in the test flow's cells, on which a stepper is timed.
MOST_TIMED = 20_000_000
NO_FLOW = {"one step only": "no flow was run, as the problem gives only cells"}


@dataclass(frozen=True, kw_only=True)
class StepCase(Case):
    task: StepTask
    answer: CellAnswer
    truth: TrueFlow | None
    off_design: TrueFlow | None = None


class StepTrack(Track[StepCase]):
    name = "step"
    description = "The chemistry step of a flow solver"
    ranking = ("nrmse_flow", "nrmse_change")
    too_little_tested = f"single steps cannot show what adds up in a flow; add {FLOWS}"
    comparisons = ("speed", "curve")
    figures = ("flow",)
    unit = ("cell", "cells")

    def exchange(self) -> Exchange:
        from harness.tracks.step.exchange import StepExchange

        return StepExchange()

    def case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> StepCase:
        problem, sets = wanted.problem, FlowSets(wanted.problem, wanted.is_smoke)
        task, test, flow = sets.task(), sets.test_cells(), sets.test_flow
        with located(f"{problem.source}: step"):
            answer = CellAnswer.of(task, test)
        return StepCase(
            track=self,
            definition=problem.definition,
            task=task,
            grid=task.t_start + task.dt[1] * np.arange(STORED_STEPS + 1),
            answer=answer,
            interim=if_scorable(CellAnswer.of, task, task.validation),
            data_hash=hash_of(task.train.after, task.validation.after),
            stiffness=sets.stiffness(test),
            is_abridged=wanted.is_smoke,
            notes=flow.reactor.notes if flow else NO_FLOW,
            truth=_truth(task, sets, flow),
            off_design=_truth(task, sets, sets.off_design_flow),
        )

    def validation_case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> StepCase:
        """The validation cells, and a flow like the test's with other random events."""
        problem, sets = wanted.problem, FlowSets(wanted.problem, wanted.is_smoke)
        task, truth = sets.task(), None
        if sets.test_flow:
            steps = SMOKE_VALIDATION_STEPS if wanted.is_smoke else sets.test_flow.steps
            flow = replace(sets.test_flow, stream="tuning", steps=steps)
            truth = _truth(task, sets, flow)
        with located(f"{problem.source}: step"):
            answer = CellAnswer.of(task, task.validation)
        return StepCase(
            track=self,
            definition=problem.definition,
            task=task,
            grid=problem.grid,
            answer=answer,
            truth=truth,
        )

    def rehearsal(self, wanted: CaseRequest) -> StepCase:
        sets = FlowSets(wanted.problem, is_smoke=True)
        usual = sets.task()
        task = replace(usual, train=sets.test_cells(), validation=usual.train)
        return replace(self.case(replace(wanted, is_smoke=True)), task=task)

    def validation_error(
        self, case: Case, surrogate: "Surrogate", keep_alive: Callable[[], None]
    ) -> float:
        assert isinstance(case, StepCase)
        with as_fitted(surrogate) as caller:
            if not case.truth:
                return case.answer.nrmse_change(caller(case.answer.cells))
            loop = Loop(case.truth, caller, keep_alive)
        if loop.fault:
            raise NotFiniteError(loop.fault)
        return loop.nrmse(case.truth.flow.scored)

    def stored_task(self, problem: Problem, qss: Sequence[str] = ()) -> StepTask:
        return FlowSets(problem, is_smoke=True).stored_task()

    def predictions(self, surrogate: "Surrogate", answer: Answer) -> np.ndarray:
        assert isinstance(answer, CellAnswer)
        with as_fitted(surrogate) as caller:
            return caller(answer.cells)

    def probe(self, case: StepCase, surrogate: "Surrogate") -> np.ndarray:
        return self.predictions(surrogate, case.answer)

    def curves(self, case: StepCase, surrogate: "Surrogate", predicted: np.ndarray) -> Arrays:
        with as_fitted(surrogate):
            alone = surrogate.predict(case.grid.copy(), case.answer.conditions[0])
        return {"times": case.grid, "predicted": alone} | case.answer.error_map(predicted)

    def scores(self, case: StepCase, fit: FinishedFit) -> Iterator[Scores]:
        yield {"nrmse_change": case.answer.nrmse_change(fit.predicted)}
        investment = None
        if fit.method:
            examples = (case.task.train, case.task.validation) * fit.method.uses_examples
            data_seconds = sum((part.seconds for part in examples), 0.0)
            yield {"data_seconds": data_seconds}
            investment = None if fit.method.is_baseline else data_seconds + fit.train_seconds
        loop = None
        with as_fitted(fit.surrogate) as caller:
            if case.truth:
                loop = Loop(case.truth, caller, fit.stopwatch.keep_alive, MOST_TIMED)
                fit.arrays.update(loop.curves() | loop.profiles("profiles", caller.recent))
                if loop.fault:
                    yield {"nrmse_flow": np.inf}
                    raise NotFiniteError(loop.fault)
                fit.species_flow_error.update(loop.species_errors())
                yield loop.scores()
            else:
                caller(case.answer.cells)
            yield {"fallback_share": caller.fallback_share}
        if case.off_design:
            yield _scores_off_design(case.off_design, fit)
        yield speed_scores(case.key, case.task, case.answer, loop, fit, investment)


def _scores_off_design(truth: TrueFlow, fit: FinishedFit) -> Scores:
    with as_fitted(fit.surrogate) as caller:
        loop = Loop(truth, caller, fit.stopwatch.keep_alive)
    fit.arrays.update(loop.profiles("off_design", caller.recent))
    return loop.scores_off_design() | {"fallback_share_off_design": caller.fallback_share}


def _truth(task: StepTask, sets: FlowSets, flow: UnseenFlow | None) -> TrueFlow | None:
    time_unit = sets.problem.definition.time_unit
    return TrueFlow.of(task, flow, sets.true_flow(flow), time_unit) if flow else None
