"""The solve track: one trajectory, from the equations alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import starmap

import numpy as np

from harness.race.stopwatch import AMPLE, Call, Workload
from harness.race.trajectories import Judge
from harness.race.yardstick import race
from harness.tracks.track import Case, CaseRequest, Exchange, FinishedFit, Scores, Track, hash_of
from problems.answer import Answer
from problems.data.examples import Mapper
from problems.data.hints import require_same_rates, solve_task
from problems.data.variant import variant_of
from problems.problem import Problem
from problems.solvers.batches import TrajectorySolver
from problems.solvers.settings import SolverSettings
from problems.tasks import SolveTask


class SolveTrack(Track[Case]):
    name = "solve"
    description = "One trajectory, from the equations alone"

    def exchange(self) -> Exchange:
        from harness.tracks.solve.exchange import SolveExchange

        return SolveExchange()

    def case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> Case:
        problem = wanted.problem
        task = solve_task(problem, wanted.with_auto_qss)
        require_same_rates(task, problem)
        answer = problem.answer()
        return Case(
            track=self,
            definition=problem.definition,
            task=task,
            grid=problem.grid,
            answer=answer,
            interim=_between_scored_times(problem, answer),
            data_hash=hash_of(task.peak, task.change),
            stiffness=problem.stiffness,
        )

    def validation_case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> Case:
        return self.case(replace(wanted, problem=variant_of(wanted.problem)))

    def stored_task(self, problem: Problem, qss: Sequence[str] = ()) -> SolveTask:
        return replace(solve_task(problem), auto_qss=tuple(qss))

    def scores(self, case: Case, fit: FinishedFit) -> Iterator[Scores]:
        """A surrogate is trained for its one trajectory, so its training counts in its time."""
        if fit.method is None:
            return
        model, answer, stopwatch = case.answer.model, case.answer, fit.stopwatch
        start = model.initial[None], model.system.parameter_values[None]
        load = Workload(lambda random, count: None, largest_batch=1)

        def solver(settings: SolverSettings) -> Call:
            solve = TrajectorySolver(model, case.grid, settings)
            return lambda _: solve(*start)

        # A baseline that stores nothing does all of its work when it is asked for times.
        solves_on_demand = fit.method.is_baseline and not fit.surrogate.state_dict()
        training = 0.0 if solves_on_demand else fit.train_seconds
        is_quick = fit.predict_seconds < AMPLE
        lap = (
            stopwatch.lap_of(lambda _: fit.surrogate.predict(case.grid), load) if is_quick else None
        )
        job = Judge(answer, np.empty(1), answer.states).job(case.key, fit.predicted, solver, load)
        result = race(stopwatch, lambda: training + (lap() if lap else fit.predict_seconds), job)
        yield result.scores(fit.race)


def _between_scored_times(problem: Problem, answer: Answer) -> Answer:
    """A time near the middle of each interval, of those that the reference is solved at anyway."""
    grid, spare = problem.grid, np.setdiff1d(problem.survey_times, problem.grid)
    middles = (np.append(problem.model.t_start, grid[:-1]) + grid) / 2
    times = np.unique(spare.take(np.searchsorted(spare, middles), mode="clip"))
    return replace(
        answer, times=times, states=problem.solution_at(times), trajectory=0, whole=answer
    )
