"""The solve track: one trajectory, from the equations alone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap

from harness.tracks.track import Case, Order, Track, hash_of
from problems.data.examples import Mapper
from problems.data.hints import solve_task
from problems.problem import Problem
from problems.tasks import SolveTask


class SolveTrack(Track[Case]):
    name = "solve"

    def case(self, order: Order, mapper: Mapper = starmap) -> Case:
        problem = order.problem
        task = solve_task(problem, order.with_auto_qss)
        return Case(
            track=self,
            definition=problem.definition,
            task=task,
            grid=problem.grid,
            answer=problem.answer(),
            data_hash=hash_of(task.peak, task.change),
            stiffness=problem.stiffness,
        )

    def stored_task(self, problem: Problem, qss: Sequence[str] = ()) -> SolveTask:
        return replace(solve_task(problem), auto_qss=tuple(qss))
