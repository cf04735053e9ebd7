"""Tells the state in which a trajectory comes to rest from a plateau on its way."""

from dataclasses import replace

import numpy as np

from problems.kinetics.system import Model

#: A model is followed for so many powers of ten past its span: the next, if it is not yet at rest.
HORIZONS = (10, 20, 30)
#: A state is still when ten times the time changes each species by less than the first share. If
#: that never happens, the changes must be dying down, and within the second.
STILL, NEARLY_STILL = 1e-7, 1e-4
#: A species that runs out need not be followed below this share of its largest so far.
RUN_OUT = 1e-3
#: Rounding adds up in the conserved totals, by up to this share of all that has flowed.
ROUNDING = 1e-15
#: After so many of its shortest lifetimes, rounding alone may stop the solver.
WEARING = 1e10


def prolonged(model: Model, decades: int) -> tuple[Model, np.ndarray]:
    """With a time in each power of ten."""
    times = model.t_start + model.span * 10.0 ** np.arange(decades + 1)
    return replace(model, t_end=times[-1], max_step=None), times


class Rest:
    def __init__(self, model: Model, rtol: float, atol: np.ndarray) -> None:
        self.system, self.start = model.system.softened(rtol, atol), model.t_start
        self.rtol, self.floor = rtol, atol / rtol
        self.end = prolonged(model, HORIZONS[-1])[0].t_end

    @np.errstate(all="ignore")
    def among(
        self, times: np.ndarray, states: np.ndarray, initial: np.ndarray, parameters: np.ndarray
    ) -> np.ndarray:
        """For each trajectory, the first still state that lasts, or NaN. A later one would hold
        more rounding. `states` are at the `prolonged` times, and NaN after a failure."""
        largest = np.fmax(np.abs(initial[:, None]), np.fmax.accumulate(np.abs(states), axis=1))
        sizes = np.abs(states) + RUN_OUT * largest + self.floor
        changes = (np.abs(np.diff(states, axis=1, prepend=np.nan)) / sizes).max(axis=2)
        is_dying_down = np.diff(changes, axis=1, prepend=np.nan) < 0
        is_still = changes < np.where(is_dying_down, NEARLY_STILL, STILL)
        changes = np.where(is_still, changes.clip(min=STILL), np.inf)

        found = np.full(initial.shape, np.nan)
        for _ in times:
            if not len(rows := np.flatnonzero(np.isfinite(changes).any(axis=1))):
                break
            at = changes[rows].argmin(axis=1)
            slack = 10 * changes[rows, at, None].clip(min=self.rtol)
            lasts = self._lasts(times, states[rows], at, parameters[rows], sizes[rows, at], slack)
            found[rows[lasts]] = states[rows, at][lasts]
            changes[rows, at] = changes[rows[lasts]] = np.inf
        return found

    def _lasts(
        self,
        times: np.ndarray,
        states: np.ndarray,
        at: np.ndarray,
        parameters: np.ndarray,
        sizes: np.ndarray,
        slack: np.ndarray,
    ) -> np.ndarray:
        """Whether the states at these positions do, to within the share `slack` of their sizes."""
        y, elapsed = states[np.arange(len(at)), at], times - self.start
        slopes = np.abs(self.system.jacobian(self.end, y, parameters))
        slopes = np.nan_to_num(slopes, posinf=0)
        fastest = slopes.diagonal(axis1=1, axis2=2).max(axis=1, keepdims=True)

        # Under the inputs' last values, each species' gains and losses cancel, however slow.
        turnover = np.einsum("rij,rj->ri", slopes, sizes) + sizes / (self.end - self.start)
        is_unbalanced = np.abs(self.system.rhs(self.end, y, parameters)) > slack * turnover

        # That misses a pulse, and a slow mode among species that also take part in fast ones.
        flow = np.einsum("rij,rj->ri", slopes, np.abs(y)).max(axis=1, keepdims=True)
        drift = ROUNDING * elapsed[:, None] * np.minimum(flow, fastest * sizes)[:, None]
        is_away = (np.abs(states - y[:, None]) > (slack * sizes)[:, None] + drift).any(axis=2)
        has_failed = np.isnan(states).any(axis=2) & (elapsed * fastest < WEARING)
        moves_on = (is_away | has_failed) & (times > times[at, None])
        return ~(
            is_unbalanced.any(axis=1)
            | moves_on.any(axis=1)
            | self._awaits_event(times[at], y, parameters)
        )

    def _awaits_event(self, t: np.ndarray, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        if not (events := self.system.events):
            return np.zeros(len(t), bool)
        given = np.hstack(events.times(y, parameters))
        is_ahead = (t[:, None] < given) & (given < self.end)
        turns = events.signs(t, y, parameters) != events.signs(self.end, y, parameters)
        return is_ahead.any(axis=1) | turns.any(axis=1)
