"""Where trajectories stand among their switches and events, and the firing of those."""

import numpy as np

from problems.formulas.switch_search import hair
from problems.kinetics.events import WAITING
from problems.kinetics.system import Model
from problems.solvers.work import TrajectoryError

#: Of one trajectory: the stops at triggers, and those in a row that bring it no further.
MOST_TRIGGERS, MOST_IN_PLACE = 20_000, 100
#: Events that set each other off at one time, beyond those that were due.
LONGEST_CHAIN = 1_000


class Course:
    """Every array has a row for each trajectory. A solver moves them on, by `arrive`."""

    def __init__(
        self, model: Model, end: float, initial: np.ndarray, parameters: np.ndarray
    ) -> None:
        self.model, self.events, self.end = model, model.events, end
        self.states, self.parameters = initial.copy(), parameters
        self.now = np.full(len(initial), model.t_start)
        self._triggers, self._in_place = np.zeros((2, len(initial)), int)
        #: Until an event moves them.
        self._switches: np.ndarray | None = None

        self._times = self.events.times(initial, parameters)
        # An event fires when its level rises: its trigger's sign, or the count of its past times.
        self._look(self.now)
        for index, (event, times) in enumerate(zip(self.events, self._times, strict=True)):
            if event.times or event.also_at_start:
                self._levels[:, index] = (times < model.t_start).sum(axis=1)
        self._fire(self.now)

    def arrive(self, now: np.ndarray, states: np.ndarray, is_triggered: np.ndarray) -> None:
        has_stayed = now - self.now < 1e-8 * (now - self.model.t_start)
        self._in_place = np.where(is_triggered & has_stayed, self._in_place + 1, 0)
        self._triggers += is_triggered
        _refuse(self._in_place > MOST_IN_PLACE, now, "a trigger turns again and again")
        _refuse(self._triggers > MOST_TRIGGERS, now, f"triggers turned {MOST_TRIGGERS:,} times")
        self.now, self.states = now, states

    def leave(self) -> np.ndarray:
        """Fires what is due just after `now`, and gives the times up to which the states hold."""
        if self.events.triggers_have_time:  # one may hold for an instant, as SBML's `time == 5`
            self._fire(np.nextafter(self.now, np.inf))
        self._fire(after := self.now + hair(self.now))
        return after

    @property
    def watched_signs(self) -> np.ndarray:
        return self._signs[:, self.events.watched]

    def next_stops(self) -> np.ndarray:
        """Each is the last time before a switch or an event, or else the end."""
        if self._switches is None:
            self._switches = self.model.switch_table(
                self.now, self.states, self.parameters, self.end
            )
        after = (self.now + hair(self.now))[:, None]
        stops = [self._switches, *(np.nextafter(times, -np.inf) for times in self._times)]
        firsts = [
            np.where(own >= after, own, np.inf).min(axis=1, initial=self.end) for own in stops
        ]
        return np.maximum(np.min(firsts, axis=0), self.now)

    def _look(self, t: np.ndarray) -> None:
        passed = np.column_stack([(times <= t[:, None]).sum(axis=1) for times in self._times])
        self._signs = self.events.signs(t, self.states, self.parameters)
        self._levels = passed + self._signs[:, : len(self.events)].astype(int)

    def _fire(self, t: np.ndarray) -> None:
        """One at a time, the first listed of those that are due. Each may set off others."""
        events, due = self.events, np.zeros_like(self._levels)
        kept: dict[int, np.ndarray] = {}
        can_lapse = np.array([not event.persistent for event in events])
        for _ in range(LONGEST_CHAIN + len(events) + sum(times.shape[1] for times in self._times)):
            before = self._levels
            self._look(t)
            rises = (self._levels - before).clip(min=0)
            due[can_lapse & (self._levels == 0)] = 0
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
        if not set(targets).isdisjoint(self.model.switching_species):
            self._switches = None


def _refuse(has_failed: np.ndarray, t: np.ndarray, cause: str) -> None:
    for row in has_failed.nonzero()[0][:1].tolist():
        raise TrajectoryError(row, f"{cause} at t = {t[row]:.6g}")
