"""The emulate track's trajectories: solved by the generated solver, spot-checked and cached."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import starmap
from typing import Any

import numpy as np

from problems.answer import Answer
from problems.box import Box
from problems.cache import cached
from problems.data.refinement import times_between
from problems.data.sampling import EXAMPLES, TEST, inside, just_outside, toward_the_edges
from problems.errors import InputError, located
from problems.kinetics.system import Model
from problems.major import error_weights
from problems.problem import MOST_NUMBERS, Problem
from problems.schema.values import Conditions
from problems.solvers.batches import RodasBatches, TrajectoryError, generate_solver
from problems.tasks import EmulateTask, Examples, typical_sizes

#: What scores are taken against is solved more tightly than what an emulator must pay for.
SCORED_RTOL, TRAINING_RTOL = 1e-9, 1e-7
#: The share of its peak below which a species' tolerance is absolute.
FLOOR = 1e-4
#: A test trajectory is compared with the checked reference, and must agree to this share of a peak.
AGREEMENT = 1e-5
PER_CALL = 125
#: Training, validation and test trajectories, where they only have to show that things are wired.
FEW = (32, 8, 16)
#: So many trajectories decide on at most so many times between the scored ones.
PILOTS, MOST_BETWEEN = 128, 1000
NO_TIMES = np.empty(0)

#: Calls a function with each tuple of arguments, perhaps in parallel.
Mapper = Callable[[Callable[..., Any], Sequence[tuple]], Any]


class ExampleSets:
    def __init__(self, problem: Problem, few: bool = False, mapper: Mapper = starmap) -> None:
        self.problem, self.mapper = problem, mapper
        table, start = problem.emulate, problem.model.t_start
        self.box = Box.of(table.vary)
        self.times = np.union1d(start, problem.grid)
        self.tau = None if problem.definition.t_first is None else float(self.times[1] - start)
        train, validation, test = FEW if few else (table.train, table.validation, table.test)
        # Validation comes first, so that more training data leaves it as it is.
        examples = inside(self.box, validation + train, EXAMPLES)
        self.values = {
            "validation": examples[:validation],
            "train": examples[validation:],
            "test": inside(self.box, test, TEST),
            "outside": just_outside(self.box, test // 2),
        }
        self._pilots = toward_the_edges(self.box, train if few else PILOTS)
        size = (train + validation + test) * len(problem.model.species)
        self._most = min(MOST_BETWEEN, MOST_NUMBERS // 2 // size)

    def task(self, is_resolved: bool = True) -> EmulateTask:
        found = (
            self._cached(f"{self._most} times", self._pilots, self._refine)
            if is_resolved
            else [0.0]
        )
        seconds, between = found[0], np.array(found[1:])
        train = self.generate("train", between)
        return EmulateTask(
            **vars(self.problem.model),
            box=self.box,
            times=self.times,
            times_between=between,
            tau=self.tau,
            listed_major=tuple(self.problem.definition.major),
            train=replace(train, seconds=train.seconds + float(seconds)),
            validation=self.generate("validation", between),
        )

    def generate(self, part: str, between: np.ndarray = NO_TIMES) -> Examples:
        values, times = self.values[part], np.union1d(self.times, between)
        rtol = TRAINING_RTOL if part in ("train", "validation") else SCORED_RTOL
        states, seconds = self.solve(times, values, rtol)
        own = (states.take(np.searchsorted(times, t), axis=1) for t in (self.times, between))
        return Examples(values, next(own), next(own), seconds)

    def solve(
        self, times: np.ndarray, values: np.ndarray, rtol: float = SCORED_RTOL
    ) -> tuple[np.ndarray, float]:
        """The states at `times`, which begin with the start, and the CPU seconds that they took."""

        def in_parts() -> np.ndarray:
            parts = np.array_split(values, -(-len(values) // PER_CALL))
            calls = [
                (self.problem.model, self.box, times, rtol, self._floor, part) for part in parts
            ]
            return np.concatenate(list(self.mapper(_timed_solutions, calls)))

        table = self._cached(f"states to {rtol} at {times.tolist()}", values, in_parts)
        return table[:, 1:].reshape(len(values), len(times), -1), float(table[:, 0].sum())

    def answer(self, values: np.ndarray, times: np.ndarray, states: np.ndarray) -> Answer:
        """All of the trajectories pooled, at the last of their times."""
        with located(self.problem.source):
            return Answer(
                self.problem.model,
                np.tile(times, len(values)),
                states[:, -len(times) :].reshape(len(values) * len(times), -1),
                self.problem.definition.major,
                conditions=[self._conditions(row) for row in values],
                trajectory=np.repeat(np.arange(len(values)), len(times)),
            )

    def spot_check(self, examples: Examples) -> None:
        conditions = self._conditions(examples.values[0])
        checked = self.problem.reference(self.times, conditions)
        peak = np.abs(np.hstack([examples.states, examples.states_between])).max(axis=(0, 1))
        peak += self.problem.model.system.resolution
        if (np.abs(examples.states[0] - checked) > AGREEMENT * peak).any():
            raise InputError(
                f"{self.problem.source}: emulate: an example and the reference solution disagree "
                f"at {conditions}. The solution may be chaotic; end earlier, or narrow the range."
            )

    def _refine(self) -> np.ndarray:
        """The CPU seconds that it took, and then the further times."""
        problem, model, values = self.problem, self.problem.model, self._pilots
        solve = partial(
            _solutions, model, self.box, rtol=TRAINING_RTOL, floor=self._floor, values=values
        )
        weigh = partial(error_weights, model, listed=problem.definition.major)
        generate_solver(model, TRAINING_RTOL, TRAINING_RTOL * self._floor)
        before = time.process_time()
        suspects = np.union1d(problem.survey_times, self._switch_times(values))
        found = times_between(self.times, self.tau, suspects, solve, weigh, self._most)
        return np.append(time.process_time() - before, found)

    def _switch_times(self, values: np.ndarray) -> np.ndarray:
        """Of these trajectories, thinned to as many as could be resolved."""
        model = self.problem.model
        systems = (model.under(self._conditions(row)).system for row in values)
        each = [system.switch_times(model.t_start, model.t_end) for system in systems]
        times = np.unique(np.concatenate(each))
        return times[:: 1 + len(times) // MOST_BETWEEN]

    @cached_property
    def _floor(self) -> np.ndarray:
        peak = np.abs(self.problem.solution_at(self.problem.survey_times)).max(axis=0)
        return FLOOR * typical_sizes(self.problem.model, peak)

    def _cached(self, what: str, values: np.ndarray, make: Callable[[], np.ndarray]) -> np.ndarray:
        with located(f"{self.problem.source}: emulate"):
            return cached(f"{self.problem.definition.hash_on('emulate')} {what}", values, make)

    def _conditions(self, row: np.ndarray) -> Conditions:
        return dict(zip(self.box.names, row.tolist(), strict=True))


def _timed_solutions(
    model: Model, box: Box, times: np.ndarray, rtol: float, floor: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """A row per trajectory: its share of the CPU seconds, and then its states."""
    generate_solver(model, rtol, rtol * floor)  # off the clock, as it is for the yardstick
    before = time.process_time()
    states = _solutions(model, box, times, rtol, floor, values).reshape(len(values), -1)
    return np.insert(states, 0, (time.process_time() - before) / len(values), axis=1)


def _solutions(
    model: Model, box: Box, times: np.ndarray, rtol: float, floor: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """With shape (rows of `values`, times, species). Every example comes from here."""
    try:
        return RodasBatches(model, times, rtol, rtol * floor)(*model.starts(box.names, values))
    except TrajectoryError as error:
        own = zip(box.names, values[error.row], strict=True)
        raise InputError(
            f"no solution at {', '.join(f'{n} = {v:.6g}' for n, v in own)}: {error}. Narrow the "
            "range; trajectories are also solved up to a tenth beyond it."
        ) from None
