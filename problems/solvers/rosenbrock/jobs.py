"""Takes a batch of trajectories through the machine code, a piece of time after the other."""

from functools import lru_cache

import numpy as np

from problems.compiler.kernel import Columns, Kernel
from problems.kinetics.symbolic import Linearised
from problems.kinetics.system import Model
from problems.solvers.event_walk import EventWalk
from problems.solvers.pieces import FEWEST_STEPS, interior
from problems.solvers.rosenbrock.machine_code import MachineCode
from problems.solvers.rosenbrock.rodas import (
    FAILED,
    MOST_GROWTH,
    PIECE,
    PROGRESS,
    RUNNING,
    TRIGGERED,
)
from problems.solvers.rosenbrock.watch import TurnWatch
from problems.solvers.work import MAX_STEPS, steps_allowed


class Jobs:
    def __init__(
        self,
        code: MachineCode,
        model: Model,
        times: np.ndarray,
        rtol: float,
        atol: np.ndarray,
        first_step: float,
    ) -> None:
        self.code, self.model, self.rtol, self.first_step = code, model, rtol, first_step
        self.memory, self.times = code.memory(rtol, atol), np.append(times, np.inf)
        self.start, self.end = model.t_start, times[-1]
        self.tolerances = rtol, atol
        #: At marks, of the trajectory with the most in the latest run.
        self.turns = 0
        #: A trajectory with more counts as failed.
        self.most_turns = np.inf
        drifts = model.system.switches.drifts or model.events.search.drifts
        self.max_step = model.step_bound if drifts else model.watched_step
        self._latest_plans: tuple[bytes | None, np.ndarray] = None, np.empty(0)

    def run(self, initial: np.ndarray, parameters: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Fills `states` after the start, and tells which rows have failed."""
        if self.model.has_stops:
            return self._through_stops(initial, parameters, states, np.inf)[0]
        count, tail = len(initial), len(PIECE + PROGRESS)
        jobs = np.concatenate([initial, parameters, np.empty((count, tail))], axis=1)
        cursors = np.full(count, self.times[0] == self.start, np.int64)
        has_failed = np.zeros(count, bool)
        for plan in self._plans(initial, parameters):
            jobs[:, -tail:] = plan
            self.code.run(self.memory, self.times, jobs, cursors, states)
            has_failed |= jobs[:, -1] == FAILED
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
        longest = np.minimum(self.max_step, length / FEWEST_STEPS if is_cut else length + np.inf)
        h = np.min([self.times[cursors] - start, self.first_step * length, longest], axis=0)
        outputs = np.searchsorted(self.times, end, side="right") - cursors + 1
        forced = np.divide(length, longest, out=zero.copy(), where=length > 0)
        steps = np.minimum(steps_allowed(self.rtol) + 20 * outputs + 2 * forced, 10 * MAX_STEPS)
        progress = [zero, h, zero + MOST_GROWTH, steps, zero + RUNNING]
        return np.stack([start, length, *interior(start, end), longest, *progress], axis=-1)

    def _through_stops(
        self,
        initial: np.ndarray,
        parameters: np.ndarray,
        states: np.ndarray,
        limits: np.ndarray | float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows have failed, and the last states. No row goes beyond its limit of time."""
        walk = EventWalk(self.model, self.end, initial, parameters, self.tolerances)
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
            self.code.run(self.memory, self.times, jobs, cursors, states)
            reached, is_triggered = jobs[:, :species].copy(), jobs[:, status] == TRIGGERED
            if len(rows := is_triggered.nonzero()[0]):
                own = parameters[rows], pieces[rows, : len(PIECE)], jobs[rows, status + 1 :]
                since, reached[rows] = _stops(self.code.system)(*own)
                is_early = since[:, 0] < (end - walk.now)[rows]
                end[rows] = np.where(is_early, walk.now[rows] + since[:, 0], end[rows])
            # The last step may have written outputs beyond the stop.
            passed = np.searchsorted(self.times, end, side="right")
            np.minimum(cursors, passed, out=cursors, where=end > walk.now)
            has_failed |= (jobs[:, status] == FAILED) | (walk.turns > self.most_turns)
            cursors[has_failed], end[has_failed] = states.shape[1], walk.now[has_failed]
            reached[has_failed] = walk.states[has_failed]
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


@lru_cache(maxsize=16)
def _stops(system: Linearised) -> Kernel:
    """From parameters, a piece and the rest of a triggered job's row to where it stops."""
    bounds, species = 2 * system.watched, system.species
    return Kernel(
        lambda p, piece, rest: TurnWatch(system, p, piece, rest[:bounds], rest[bounds:]).stop(),
        [Columns(system.parameters), Columns(len(PIECE)), Columns(bounds + 2 + 4 * species)],
        [Columns(1), Columns(species)],
    )
