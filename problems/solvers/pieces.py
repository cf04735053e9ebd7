"""The stretches of time between switches, and the one walk over them that every solver takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from problems.formulas.switch_search import COINCIDENT, INSTANT
from problems.kinetics.system import Model

#: Between two switches. A single step could see a pulse's two ends, and nothing of the pulse.
FEWEST_STEPS = 8

State = TypeVar("State")


@dataclass(frozen=True)
class Piece:
    """A stretch over which the rates are smooth in time.

    A solver counts time from its start: at t = 43,200, a step of 1e-12 would be lost in rounding.
    """

    start: float
    end: float
    #: Increasing output times since the start. The last one ends the piece.
    times: np.ndarray
    #: For each of the times that were asked for in this piece, its place in `times`.
    wanted: np.ndarray
    max_step: float

    @property
    def length(self) -> float:
        return self.end - self.start

    @cached_property
    def interior(self) -> tuple[float, float]:
        """A hair inside, where a jump at either end has the piece's own value."""
        first, last = (
            min(2 * COINCIDENT * abs(t) + 2 * INSTANT, self.length / 2)
            for t in (self.start, self.end)
        )
        return self.start + first, self.end - last

    def time(self, since: float) -> float:
        """At which to evaluate the rates."""
        first, last = self.interior
        return min(max(self.start + since, first), last)


def cut(start: float, times: np.ndarray, switches: np.ndarray, max_step: float) -> Iterator[Piece]:
    """The pieces from `start` to the last of the increasing `times`."""
    if (end := float(times[-1])) <= start:
        return
    inside = np.unique(switches[(start < switches) & (switches < end)]).tolist()
    for first, last in pairwise([start, *inside, end]):
        own = times[slice(*np.searchsorted(times, [first, last], side="right"))]
        since, places = np.unique(np.append(own, last) - first, return_inverse=True)
        longest = min(max_step, (last - first) / FEWEST_STEPS) if len(switches) else max_step
        yield Piece(first, last, since, places[:-1], longest)


def pieces_of(model: Model, times: np.ndarray) -> Iterator[Piece]:
    return cut(model.t_start, times, model.switches_until(times[-1]), model.step_bound)


def walk(
    pieces: Iterator[Piece], state: State, solve: Callable[[Piece, State], Any]
) -> Sequence[State]:
    """Blocks of the states at the wanted times after the start, as arrays or as tensors.

    `solve` gives the states at a piece's `times`. As it restarts at each switch, it can neither
    miss one nor stall on it.
    """
    blocks = []
    for piece in pieces:
        states = solve(piece, state)
        blocks.append(states[piece.wanted])
        state = states[-1]
    return blocks
