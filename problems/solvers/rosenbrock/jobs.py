"""Takes a batch of trajectories through the machine code, a piece of time after the other."""

from functools import lru_cache

import numpy as np

from problems.compiler.kernel import Columns, Kernel
from problems.kinetics.symbolic import Linearised
from problems.kinetics.system import Model
from problems.solvers.event_walk import EventWalk
from problems.solvers.pieces import interior
from problems.solvers.rosenbrock.machine_code import Runner
from problems.solvers.rosenbrock.step import (
    FAILED,
    MOST_GROWTH,
    PIECE,
    PROGRESS,
    RUNNING,
    TRIGGERED,
)
from problems.solvers.rosenbrock.watch import TurnWatch
from problems.solvers.settings import SolverSettings
from problems.solvers.work import MAX_STEPS, steps_allowed

#: The first step is the way to the first output, or this share of the piece.
FIRST_STEP = 1e-3


class Jobs:
    def __init__(
        self, runner: Runner, model: Model, times: np.ndarray, settings: SolverSettings
    ) -> None:
        self.runner, self.model, self.settings = runner, model, settings
        self.start, self.end, self.times = model.t_start, times[-1], np.append(times, np.inf)
        self.places = np.arange(runner.code.job_width)
        #: At marks, of the trajectory with the most in the latest run.
        self.turns = 0
        #: A trajectory with more counts as failed.
        self.most_turns = np.inf
        drifts = model.system.switches.drifts or model.events.search.drifts
        self.max_step = model.step_bound if drifts else model.watched_step
        self._latest_plans: tuple[bytes | None, np.ndarray] = None, np.empty(0)

    def run(self, initial: np.ndarray, parameters: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Fills `states` after the start, with NaN from a failure on, and tells the failed rows."""
        if self.model.has_stops:
            return self._through_stops(initial, parameters, states, np.inf)[0]
        count, tail = len(initial), len(PIECE + PROGRESS)
        jobs = np.concatenate([initial, parameters, np.empty((count, tail))], axis=1)
        cursors = np.full(count, self.times[0] == self.start, np.int64)
        has_failed = np.zeros(count, bool)
        for plan in self._plans(initial, parameters):
            jobs[:, -tail:] = plan
            self.runner.run(jobs, self.places, (cursors, self.times, states))
            _give_up(jobs[:, -1] == FAILED, has_failed, cursors, states)
        return has_failed

    def ends(self, initial: np.ndarray, parameters: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Each row's state after a span of its own, or NaN where it has failed."""
        unused = np.empty((len(initial), len(self.times) - 1, initial.shape[1]))
        has_failed, last = self._through_stops(initial, parameters, unused, self.start + spans)
        return np.where(has_failed[:, None], np.nan, last)

    def _plans(self, initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """The ends of the jobs' rows: by piece, and by trajectory where their switches differ."""
        key = self.model.switch_inputs(initial, parameters).tobytes()
        if key != self._latest_plans[0]:
            table = self.model.switch_table(initial, parameters, self.end)
            edges = np.pad(table.T, [(1, 1), (0, 0)], constant_values=(self.start, self.end))
            # A trajectory with fewer pieces gets some of no length, which end at once.
            edges = np.unique(edges.clip(max=self.end), axis=0)
            firsts = np.searchsorted(self.times, edges[:-1], side="right")
            self._latest_plans = key, self._pieces(edges[:-1], edges[1:], firsts, table.size > 0)
        return self._latest_plans[1]

    def _pieces(
        self, start: np.ndarray, end: np.ndarray, cursors: np.ndarray, is_cut: bool
    ) -> np.ndarray:
        """`PIECE` and `PROGRESS`, along a new last axis."""
        length, zero = end - start, np.zeros_like(start)
        fewest = self.model.fewest_steps
        longest = np.minimum(self.max_step, length / fewest if is_cut else length + np.inf)
        settings, stops = self.settings, np.searchsorted(self.times, end, side="right")
        if settings.has_error_control:
            usual = 1.0 if is_cut and fewest == 1 else FIRST_STEP  # as from row to row of a table
            first_step, growth = settings.first_step or usual, zero + MOST_GROWTH
            h = np.min([self.times[cursors] - start, first_step * length, longest], axis=0)
        else:
            # Steps grow by one factor, such that half of them come before the middle output.
            middle = self.times[(cursors + stops - 1) // 2]
            is_inside = (start < middle) & (middle < end)
            odds = np.divide(end - middle, middle - start, out=zero + 1, where=is_inside)
            growth = odds.clip(min=1) ** (2 / settings.steps)
            total = np.divide(
                growth**settings.steps - 1, growth - 1, out=zero + settings.steps, where=growth > 1
            )
            h = np.minimum(length / total, longest)
        forced = np.divide(length, longest, out=zero.copy(), where=length > 0)
        steps = steps_allowed(settings.rtol) + 20 * (stops - cursors + 1) + 2 * forced
        steps = np.minimum(steps + settings.steps - 1, 10 * MAX_STEPS)
        progress = [zero, h, growth, steps, zero + RUNNING]
        return np.stack([start, length, *interior(start, end), longest, *progress], axis=-1)

    def _through_stops(
        self,
        initial: np.ndarray,
        parameters: np.ndarray,
        states: np.ndarray,
        limits: np.ndarray | float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows have failed, and the last states. No row goes beyond its limit of time."""
        tolerances = self.settings.rtol, self.settings.atol
        walk = EventWalk(self.model, self.end, initial, parameters, tolerances)
        species, levels = initial.shape[1], walk.levels
        cursors, has_failed = np.zeros(len(initial), np.int64), np.zeros(len(initial), bool)
        status = species + parameters.shape[1] + len(PIECE + PROGRESS) - 1
        self._hold(walk, walk.now, cursors, states)
        while (cursors < states.shape[1]).any():  # the walk has a bound on its stops
            self._hold(walk, walk.leave(), cursors, states)
            cursors[walk.now >= limits] = states.shape[1]
            stops = np.minimum(walk.next_stops(), limits)
            end = np.where(cursors < states.shape[1], stops, walk.now)
            pieces = self._pieces(walk.now, end, cursors, self.model.system.can_pulse)
            parts = [walk.states, parameters, pieces]
            if self.model.system.watched:
                parts += [levels.low, levels.high, np.empty((len(initial), 2 + 4 * species))]
            jobs, before = np.concatenate(parts, axis=1), cursors.copy()
            self.runner.run(jobs, self.places, (cursors, self.times, states))
            reached, is_triggered = jobs[:, :species].copy(), jobs[:, status] == TRIGGERED
            if len(rows := is_triggered.nonzero()[0]):
                rest = parameters[rows], pieces[rows, : len(PIECE)], jobs[rows, status + 1 :]
                since, reached[rows] = _stops(self.runner.code.system)(*rest)
                is_early = since[:, 0] < (end - walk.now)[rows]
                end[rows] = np.where(is_early, walk.now[rows] + since[:, 0], end[rows])
            # The last step may have written outputs beyond the stop.
            passed = np.searchsorted(self.times, end, side="right")
            np.minimum(cursors, passed, out=cursors, where=end > walk.now)
            fails = (jobs[:, status] == FAILED) | (walk.turns > self.most_turns)
            _give_up(fails, has_failed, cursors, states)
            end[has_failed], reached[has_failed] = walk.now[has_failed], walk.states[has_failed]
            np.copyto(cursors, before, where=walk.arrive(end, reached, is_triggered))
        self.turns = int(walk.turns.max())
        return has_failed, walk.states

    def _hold(
        self, walk: EventWalk, until: np.ndarray, cursors: np.ndarray, states: np.ndarray
    ) -> None:
        """The outputs up to these times get the walk's states."""
        while len(rows := (self.times[cursors] <= until).nonzero()[0]):
            states[rows, cursors[rows]] = walk.states[rows]
            cursors[rows] += 1


def _give_up(
    fails: np.ndarray, has_failed: np.ndarray, cursors: np.ndarray, states: np.ndarray
) -> None:
    """These rows get NaN for the outputs that they have not reached, and then no more outputs."""
    for row in fails.nonzero()[0]:
        states[row, cursors[row] :] = np.nan
    has_failed |= fails
    cursors[has_failed] = states.shape[1]


@lru_cache(maxsize=16)
def _stops(system: Linearised) -> Kernel:
    """From parameters, a piece and the rest of a triggered job's row to where it stops."""
    bounds, species = 2 * system.watched, system.species
    return Kernel(
        lambda p, piece, rest: TurnWatch(system, p, piece, rest[:bounds], rest[bounds:]).stop(),
        [Columns(system.parameters), Columns(len(PIECE)), Columns(bounds + 2 + 4 * species)],
        [Columns(1), Columns(species)],
    )
