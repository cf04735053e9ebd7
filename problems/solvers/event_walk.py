"""Where trajectories stand among their switches, marks and events, and the firing of those."""

import numpy as np

from problems.formulas.switch_search import hair
from problems.kinetics.events import WAITING
from problems.kinetics.system import Model
from problems.solvers.levels import Levels
from problems.solvers.work import Tolerances, TrajectoryError

#: Of one trajectory: the stops at marks, and those in a row that bring it no further.
MOST_TURNS, MOST_IN_PLACE = 20_000, 100
#: A turn that is seen more often than this, and each time is gone at the second try, is noise.
MOST_TRIES = 3
#: A share of the way to a turn. It is more than a stop overshoots, and too little to hide anything.
NEARBY = 1e-6
#: Events pile up if one rebounds twice within the first share of the time so far, or within
#: the second, and then too weakly to clear its trigger.
PILED_UP, QUICK = 1e-6, 1e-3
#: Events that set each other off at one time, beyond those that were due.
LONGEST_CHAIN = 1_000


class TooManyTurnsError(TrajectoryError):
    """Whatever the solver."""


class EventWalk:
    """Every array has a row for each trajectory. A solver moves them on, by `arrive`."""

    def __init__(
        self,
        model: Model,
        end: float,
        initial: np.ndarray,
        parameters: np.ndarray,
        tolerances: Tolerances,
    ) -> None:
        self.model, self.events, self.end = model, model.events, end
        self.states, self.parameters = initial.copy(), parameters
        self.now = np.full(len(initial), model.t_start)
        self.turns, self._in_place, self._tries = np.zeros((3, len(initial)), int)
        self.levels = Levels(model.system.watched, parameters, tolerances)
        #: Where the next piece ends at the latest, and up to when a turn needs no second try.
        self._aims, self._trusted = np.full((2, len(initial)), -np.inf)
        #: How long the latest way was. A short last stretch to a turn does not count.
        self._ways = np.zeros(len(initial))
        self._stays = np.zeros(len(initial), bool)
        self._has_fired = np.zeros((len(initial), len(self.events)), bool)
        self._must_clear = self._has_fired.copy()
        #: When each event last left its trigger about to clear.
        self._rebounds = np.full((len(initial), len(self.events)), -np.inf)
        #: Until an event moves them.
        self._switches: np.ndarray | None = None

        self._times: list[np.ndarray] = []
        if self.events:
            self._start_events()

    def arrive(
        self, now: np.ndarray, states: np.ndarray, has_turned: np.ndarray, is_exact: bool = False
    ) -> np.ndarray:
        """Tells which trajectories stay where they were, to be solved again up to their turn.

        The step in which a mark is passed may span a whole pulse, so it only shows where to stop.
        """
        ways = now - self.now
        is_new = now > self._trusted
        stays = has_turned & is_new & bool(self.model.system.marks and not is_exact)
        self._aims = np.where(stays, now, np.where(has_turned, -np.inf, self._aims))
        self._trusted = np.where(stays, now + NEARBY * ways, self._trusted)
        self.turns += has_turned & is_new
        has_turned = has_turned & ~stays
        self._tries = np.where(has_turned, 0, self._tries + stays)
        self._ways = np.where(has_turned, np.maximum(ways, self._ways), ways)
        has_stayed = ways < 1e-8 * (now - self.model.t_start)
        self._in_place = np.where(has_stayed, self._in_place + has_turned, 0)
        _refuse(self._in_place > MOST_IN_PLACE, now, "a trigger or switch turns again and again")
        for row in np.flatnonzero(self.turns > MOST_TURNS).tolist():
            cause = f"triggers or switches turn over {MOST_TURNS:,} times by t = {now[row]:.6g}"
            raise TooManyTurnsError(row, cause)
        self.now = np.where(stays, self.now, now)
        self.states = np.where(stays[:, None], self.states, states)
        self._stays = stays
        return stays

    def leave(self) -> np.ndarray:
        """Fires what is due just after `now`, and gives the times up to which the states hold."""
        after = self.now + hair(self.now)
        self._has_fired[:] = False
        if self.events.triggers_have_time:  # one may hold for an instant, as SBML's `time == 5`
            self._fire(np.where(self._stays, after, np.nextafter(self.now, np.inf)))
        if self.events:
            self._fire(after)
        if self._must_clear.any():
            self._must_clear &= (self._signs > 0) & ~self._has_fired
            _refuse_piles(self._must_clear & (after >= self._aims)[:, None], after)
        if self.events.watched and self._signs[self._has_fired].any():
            self._aim_past_rebounds(after)
        self.levels.note(after, self.states, self._tries > MOST_TRIES)
        return after

    def next_stops(self) -> np.ndarray:
        """Each is the last time before a switch or an event, or else the end."""
        if self._switches is None:
            self._switches = self.model.switch_table(self.states, self.parameters, self.end)
        after = (self.now + hair(self.now))[:, None]
        stops = [self._switches, self._aims[:, None]]
        stops += [np.nextafter(times, -np.inf) for times in self._times]
        firsts = [
            np.where(stop_times >= after, stop_times, np.inf).min(axis=1, initial=self.end)
            for stop_times in stops
        ]
        return np.maximum(np.min(firsts, axis=0), self.now)

    def _start_events(self) -> None:
        self._times = self.events.times(self.states, self.parameters)
        # An event fires when its count rises: its trigger's sign, or the number of its past times.
        self._look(self.now)
        for index, (event, times) in enumerate(zip(self.events, self._times, strict=True)):
            if event.times or event.also_at_start:
                self._counts[:, index] = (times < self.model.t_start).sum(axis=1)
        self._fire(self.now)

    def _aim_past_rebounds(self, t: np.ndarray) -> None:
        """A trigger that its event sends straight back, as a ball's is, must be seen to clear."""
        elapsed = t - self.model.t_start
        soon = NEARBY * self._ways + PILED_UP * (elapsed / 30 + np.abs(t) / 1e4)
        rates = self.model.system.rhs(t, self.states, self.parameters)
        ahead = self.events.signs(t + soon, self.states + soon[:, None] * rates, self.parameters)
        rebounds = (ahead < self._signs) & self._has_fired
        gaps = (t[:, None] - self._rebounds) / elapsed.clip(min=hair(0))[:, None]
        _refuse_piles(rebounds & (gaps < PILED_UP), t)
        self._must_clear |= rebounds & (gaps < QUICK)
        self._rebounds = np.where(rebounds, t[:, None], self._rebounds)
        self._aims = np.where(rebounds.any(axis=1), t + soon, self._aims)

    def _look(self, t: np.ndarray) -> None:
        self._signs = self.events.signs(t, self.states, self.parameters)
        self._counts = self._signs.astype(int)
        for index, times in enumerate(self._times):
            self._counts[:, index] += (times <= t[:, None]).sum(axis=1)

    def _fire(self, t: np.ndarray) -> None:
        """One at a time, the first listed of those that are due. Each may set off others."""
        events, due = self.events, np.zeros_like(self._counts)
        kept: dict[int, np.ndarray] = {}
        can_lapse = np.array([not event.persistent for event in events])
        for _ in range(LONGEST_CHAIN + len(events) + sum(times.shape[1] for times in self._times)):
            before = self._counts
            self._look(t)
            rises = (self._counts - before).clip(min=0)
            due[can_lapse & (self._counts == 0)] = 0
            for index in np.flatnonzero(rises.any(axis=0)).tolist():
                if events[index].values_when_triggered:
                    _refuse(rises[:, index] * due[:, index], t, f"event {index + 1} is due twice")
                    new = events.values(index, t, self.states, self.parameters)
                    kept[index] = np.where(rises[:, [index]], new, kept.get(index, new))
            if not (due := due + rises).any():
                return
            rows = due[:, (index := int(due.any(axis=0).argmax()))].nonzero()[0]
            if index in kept:
                values = kept[index][rows]
            else:
                values = events.values(index, t[rows], self.states[rows], self.parameters[rows])
            self._set(index, rows, values, t)
            due[rows, index] -= 1
        raise TrajectoryError(
            rows[0], f"events set each other off without end at t = {t[rows[0]]:g}"
        )

    def _set(self, index: int, rows: np.ndarray, values: np.ndarray, t: np.ndarray) -> None:
        targets = self.events.targets[index]
        for row in rows[~np.isfinite(values).all(axis=1)][:1].tolist():
            cause = f"event {index + 1} gives a value that is not finite"
            for target in targets:
                name = self.model.species[target]
                if name.endswith(WAITING) and self.states[row, target]:
                    cause = (
                        "overlapping delays are not supported, and event "
                        f"{name.removesuffix(WAITING)} is triggered again during its delay"
                    )
            raise TrajectoryError(row, f"{cause} at t = {t[row]:.6g}")
        self.states[rows[:, None], targets] = values
        self._has_fired[rows, index] = True
        if not set(targets).isdisjoint(self.model.switching_species):
            self._switches = None


def _refuse_piles(is_piling: np.ndarray, t: np.ndarray) -> None:
    for index, has_failed in enumerate(is_piling.T, 1):
        _refuse(has_failed, t, f"event {index} fires ever faster, and piles up")


def _refuse(has_failed: np.ndarray, t: np.ndarray, cause: str) -> None:
    for row in has_failed.nonzero()[0][:1].tolist():
        raise TrajectoryError(row, f"{cause} at t = {t[row]:.6g}")
