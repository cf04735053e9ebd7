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
from problems.data.refinement import close_up_times, times_between
from problems.data.sampling import EXAMPLES, TEST, inside, just_outside, toward_the_edges
from problems.errors import InputError, located
from problems.kinetics.system import Model
from problems.major import error_weights
from problems.problem import Problem
from problems.schema.values import Conditions
from problems.solvers.batches import TrajectorySolver, generate_solver
from problems.solvers.settings import SolverSettings
from problems.solvers.work import TrajectoryError
from problems.tasks import EmulateTask, Examples, typical_sizes

#: For what an emulator must pay for. Above so many species, the first would take many minutes.
RTOL, LARGE_RTOL, LARGE = 1e-7, 1e-5, 30
#: What scores are taken against is solved at this share of that tolerance.
TIGHTER = 0.01
#: The share of its peak below which a species' tolerance is absolute.
FLOOR = 1e-4
#: A test trajectory is compared with the checked reference, and must agree to this share of a peak.
AGREEMENT = 1e-5
#: Trajectories in one call of the solver. In close-ups it writes the times of all for each.
PER_CALL, CLOSE_UPS_PER_CALL = 125, 32
#: Training, validation and test trajectories, where they only have to show that things are wired.
SMOKE_COUNTS = (32, 8, 16)
#: So many trajectories decide on at most so many times between the scored ones.
PILOTS, MOST_BETWEEN = 128, 1000
#: An event takes up to this many of those times.
TIMES_PER_JUMP = 5
#: In the states at those times. A run holds them about three times over.
MOST_NUMBERS_BETWEEN = 30_000_000
NO_TIMES = np.empty(0)

#: Calls a function with each tuple of arguments, perhaps in parallel.
Mapper = Callable[[Callable[..., Any], Sequence[tuple]], Any]


class ExampleSets:
    def __init__(self, problem: Problem, is_smoke: bool = False, mapper: Mapper = starmap) -> None:
        self.problem, self.is_smoke, self.mapper = problem, is_smoke, mapper
        table, start = problem.emulate, problem.model.t_start
        self.box = Box.of(table.vary)
        self.times = np.union1d(start, problem.grid)
        self.tau = None if problem.definition.t_first is None else float(self.times[1] - start)
        train, validation, test = (
            SMOKE_COUNTS if is_smoke else (table.train, table.validation, table.test)
        )
        # Validation comes first, so that more training data leaves it as it is.
        examples = inside(self.box, validation + train, EXAMPLES)
        self.values = {
            "validation": examples[:validation],
            "train": examples[validation:],
            "test": inside(self.box, test, TEST),
            "outside": just_outside(self.box, test // 2),
        }
        is_large = len(problem.model.species) > LARGE
        pilots = train // 4 if is_large else train
        self._pilots = toward_the_edges(self.box, pilots if is_smoke else PILOTS)
        size = (train + validation + test) * len(problem.model.species)
        self._most = min(MOST_BETWEEN, MOST_NUMBERS_BETWEEN // size)
        self._rtol = table.rtol or (LARGE_RTOL if is_large else RTOL)

    def task(self, is_resolved: bool = True) -> EmulateTask:
        found = (
            self._cached(f"{self._most} times", self._pilots, self._refine)
            if is_resolved
            else [0.0]
        )
        seconds, between = found[0], np.array(found[1:])
        train, validation = (self.generate(part, between) for part in ("train", "validation"))
        if is_resolved and len(between) == self._most and not self.problem.model.events:
            train, validation = (
                self._with_close_up(subset, between) for subset in (train, validation)
            )
        return EmulateTask(
            **vars(self.problem.model),
            box=self.box,
            times=self.times,
            times_between=between,
            misses_jumps=self._jumps is None,
            tau=self.tau,
            listed_major=tuple(self.problem.definition.major),
            rtol=self._rtol,
            train=replace(train, seconds=train.seconds + float(seconds)),
            validation=validation,
        )

    def generate(self, part: str, between: np.ndarray = NO_TIMES) -> Examples:
        values, times = self.values[part], np.union1d(self.times, between)
        states, seconds = self.solve(times, values, is_scored=part in ("test", "outside"))
        on_grids = (states.take(np.searchsorted(times, t), axis=1) for t in (self.times, between))
        return Examples(values, next(on_grids), next(on_grids), seconds)

    def solve(
        self, times: np.ndarray, values: np.ndarray, is_scored: bool = True
    ) -> tuple[np.ndarray, float]:
        """The states at `times`, which begin with the start, and the CPU seconds that they took.

        With a row of times for each trajectory, the states are at its own.
        """
        rtol = self._rtol * (TIGHTER if is_scored else 1)

        def in_parts() -> np.ndarray:
            count = -(-len(values) // (PER_CALL if times.ndim == 1 else CLOSE_UPS_PER_CALL))
            each = [times] * count if times.ndim == 1 else np.array_split(times, count)
            calls = [
                (self.problem.model, self.box, part_times, rtol, self._floor, part)
                for part_times, part in zip(each, np.array_split(values, count), strict=True)
            ]
            return np.concatenate(list(self.mapper(_timed_solutions, calls)))

        table = self._cached(f"states to {rtol} at {times.tolist()}", values, in_parts)
        return table[:, 1:].reshape(len(values), times.shape[-1], -1), float(table[:, 0].sum())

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
        """Not of the few that only show the wiring: the reference costs more than they all do."""
        if self.is_smoke:
            return
        conditions = self._conditions(examples.values[0])
        checked = self.problem.reference(self.times, conditions)
        peak = np.abs(np.hstack([examples.states, examples.states_between])).max(axis=(0, 1))
        peak += self.problem.model.system.resolution
        if (np.abs(examples.states[0] - checked) > max(AGREEMENT, 10 * self._rtol) * peak).any():
            raise InputError(
                f"{self.problem.source}: emulate: an example and the reference solution disagree "
                f"at {conditions}. The solution may be chaotic; end earlier, or narrow the range."
            )

    def _with_close_up(self, examples: Examples, between: np.ndarray) -> Examples:
        knots, scored = np.union1d(self.times, between), examples.states
        weights = self._weights(scored[:, 0], scored.min(axis=1), scored.max(axis=1))
        places = np.searchsorted(self.times, between)
        each = (
            np.insert(on_grid, places, more, axis=0)
            for on_grid, more in zip(scored, examples.states_between, strict=True)
        )
        times = close_up_times(knots, each, weights)
        # With the first and last times of before, the solver takes the same steps again.
        ends = np.tile(knots[[0, 1, -1]], (len(times), 1))
        states, seconds = self.solve(np.hstack([ends, times]), examples.values, is_scored=False)
        close_up = times, states[:, ends.shape[1] :]
        return replace(examples, close_up=close_up, seconds=examples.seconds + seconds)

    def _weights(self, initial: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return error_weights(self.problem.model, initial, low, high, self.problem.definition.major)

    def _refine(self) -> np.ndarray:
        """The CPU seconds that it took, and then the further times."""
        problem, model, values = self.problem, self.problem.model, self._pilots
        solve = partial(
            _solutions, model, self.box, rtol=self._rtol, floor=self._floor, values=values
        )
        generate_solver(model, self._rtol, self._rtol * self._floor)
        before = time.process_time()
        suspects = np.union1d(problem.survey_times, self._switch_times(values))
        found = times_between(
            self.times, self.tau, suspects, solve, self._weights, self._most, self._jumps
        )
        return np.append(time.process_time() - before, found)

    def _switch_times(self, values: np.ndarray) -> np.ndarray:
        """Of these trajectories, thinned to as many as could be resolved."""
        model = self.problem.model
        each = [model.under(self._conditions(row)).switches_until(model.t_end) for row in values]
        times = np.unique(np.concatenate(each))
        return times[:: 1 + len(times) // MOST_BETWEEN]

    @cached_property
    def _jumps(self) -> np.ndarray | None:
        """The last times before events, unless they differ between conditions or are too many."""
        model, events = self.problem.model, self.problem.model.events
        if not events:
            return NO_TIMES
        if events.watched or events.search.needed_species:
            return None
        start, end = model.t_start, model.t_end
        initial, parameters = model.starts(self.box.names, self._pilots)
        given = np.nextafter(np.hstack(events.times(initial, parameters)), -np.inf)
        deciding = np.hstack([given, parameters[:, events.search.needed]])
        if (deciding != deciding[0]).any():
            return None
        turns = events.search.times(start, end + model.span * 1e-9, parameters[0], initial[0])
        times = np.union1d(given[0], turns)
        times = times[(start <= times) & (times < end)]
        return times if TIMES_PER_JUMP * (len(times) + 1) <= self._most else None

    @cached_property
    def _floor(self) -> np.ndarray:
        peak = np.abs(self.problem.solution_at(self.problem.survey_times)).max(axis=0)
        # The reference's last digits vary with the threads of BLAS, and would move every step.
        return FLOOR * 2 ** np.log2(typical_sizes(self.problem.model, peak)).round()

    def _cached(self, what: str, values: np.ndarray, make: Callable[[], np.ndarray]) -> np.ndarray:
        """The key leaves the sets' sizes out, so that all sizes share what they can."""
        key = f"{self.problem.definition.hash_on(None)} {self.box.names} {self._rtol} {what}"
        with located(f"{self.problem.source}: emulate"):
            return cached(key, values, make)

    def _conditions(self, row: np.ndarray) -> Conditions:
        return dict(zip(self.box.names, row.tolist(), strict=True))


def _timed_solutions(
    model: Model, box: Box, times: np.ndarray, rtol: float, floor: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """A row per trajectory: its share of the CPU seconds, and then its states."""
    generate_solver(model, rtol, rtol * floor)  # off the clock, as it is for the yardstick
    before = time.process_time()
    shared, places = np.unique(times, return_inverse=True)
    states = _solutions(model, box, shared, rtol, floor, values)
    if times.ndim > 1:
        states = np.take_along_axis(states, places[..., None], axis=1)
    seconds = (time.process_time() - before) / len(values)
    return np.insert(states.reshape(len(values), -1), 0, seconds, axis=1)


def _solutions(
    model: Model, box: Box, times: np.ndarray, rtol: float, floor: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """With shape (rows of `values`, times, species). Every example comes from here."""
    solve = TrajectorySolver(model, times, SolverSettings(rtol, rtol * floor))
    try:
        return solve(*model.starts(box.names, values))
    except TrajectoryError as error:
        named = map("{} = {:.6g}".format, box.names, values[error.row])
        raise InputError(
            f"no solution at {', '.join(named)}: {error}. Narrow the "
            "range; trajectories are also solved up to a tenth beyond it."
        ) from None
