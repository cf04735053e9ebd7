"""Ignition delays: when the temperature passes half of its true rise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

#: A trajectory ignites if its temperature rises by this many kelvin.
IGNITION_RISE = 100.0
#: The interval of a crossing is looked at again in this many parts, for so many rows at once.
PARTS, ROWS = 16, 64
#: For a delay that is printed, where the interval may be a tenth of the delay.
FINE_PARTS = 4096

#: From times that begin with the start, and a row of conditions each, to a row of temperatures.
Temperatures = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Ignitions:
    """The trajectories that ignite."""

    times: np.ndarray
    values: np.ndarray
    levels: np.ndarray
    delays: np.ndarray

    @classmethod
    def of(cls, true: Temperatures, times: np.ndarray, values: np.ndarray) -> "Ignitions | None":
        curves = true(times, values)
        rises, levels = _rises_and_levels(curves)
        if not (ignites := rises >= IGNITION_RISE).any():
            return None
        values, levels = values[ignites], levels[ignites]
        return cls(times, values, levels, _delays(true, times, values, levels, curves[ignites]))

    def scores(self, ours: Temperatures) -> dict[str, float]:
        delays = _delays(ours, self.times, self.values, self.levels, ours(self.times, self.values))
        errors = np.abs(delays / self.delays - 1)
        return {"delay_error": float(np.median(errors)), "delay_error_worst": float(errors.max())}


def delay_and_rise(
    temperatures: Callable[[np.ndarray], np.ndarray], times: np.ndarray
) -> tuple[float | None, float]:
    """Of one trajectory, by its own rise over `times`. It has no delay if it does not ignite."""
    curves = temperatures(times)[None]
    rises, levels = _rises_and_levels(curves)
    if not rises[0] >= IGNITION_RISE:
        return None, float(rises[0])
    source, no_conditions = lambda at, _: temperatures(at)[None], np.empty((1, 0))
    delays = _delays(source, times, no_conditions, levels, curves, FINE_PARTS)
    return float(delays[0]), float(rises[0])


def _rises_and_levels(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rises = curves.max(axis=1) - curves[:, 0]
    return rises, curves[:, 0] + rises / 2


def _delays(
    source: Temperatures,
    times: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    curves: np.ndarray,
    parts: int = PARTS,
) -> np.ndarray:
    """Infinite for a curve that never crosses its level."""
    after, delays = (curves >= levels[:, None]).argmax(axis=1), np.full(len(values), np.inf)
    crossing = np.flatnonzero(after)
    for first in range(0, len(crossing), ROWS):
        rows = crossing[first : first + ROWS]
        closer = np.linspace(times[after[rows] - 1], times[after[rows]], parts + 1, axis=1)
        asked = np.union1d(times[0], closer)
        for row, close_times, curve in zip(rows, closer, source(asked, values[rows]), strict=True):
            rising = np.maximum.accumulate(curve[np.searchsorted(asked, close_times)])
            delays[row] = np.interp(levels[row], rising, close_times - times[0])
    return delays
