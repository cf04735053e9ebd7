"""The stretches of time between switches and events, and how every solver walks over them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from problems.formulas.switch_search import hair
from problems.kinetics.system import FEWEST_STEPS, Model
from problems.solvers.event_walk import EventWalk
from problems.solvers.work import Tolerances

State = TypeVar("State")


def interior(start: Any, end: Any) -> tuple[Any, Any]:
    """A hair inside, where a jump at either end has the piece's own value."""
    half = (end - start) / 2
    return start + np.minimum(hair(start), half), end - np.minimum(hair(end), half)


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
    #: From times since the start and the states at them, to whether a mark has been passed.
    watch: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    #: If given, a solver that gives only its outputs tells it the time of each of its steps.
    on_step: Callable[[float], object] | None = None

    @property
    def length(self) -> float:
        return self.end - self.start

    @cached_property
    def interior(self) -> tuple[float, float]:
        first, last = interior(self.start, self.end)
        return float(first), float(last)

    def time(self, since: float) -> float:
        """At which to evaluate the rates."""
        first, last = self.interior
        return min(max(self.start + since, first), last)


@dataclass(frozen=True)
class Stop:
    """A solver's answer where it passed a mark before the end of its piece."""

    #: At the piece's times up to `since`.
    states: np.ndarray
    since: float
    state: np.ndarray
    #: Whether its last step ended there.
    is_exact: bool = False


#: From a piece and the state at its start to the states at its `times`.
Solve = Callable[[Piece, np.ndarray], np.ndarray | Stop]


def cut(
    start: float,
    times: np.ndarray,
    switches: np.ndarray,
    max_step: float,
    steps: int = FEWEST_STEPS,
) -> Iterator[Piece]:
    """The pieces from `start` to the last of the increasing `times`."""
    if (end := float(times[-1])) <= start:
        return
    inside = np.unique(switches[(start < switches) & (switches < end)]).tolist()
    for first, last in pairwise([start, *inside, end]):
        yield _piece(first, last, times, max_step, steps if len(switches) else 1)


def _piece(start: float, end: float, times: np.ndarray, max_step: float, steps: int) -> Piece:
    """A solver takes at least so many `steps` over it."""
    inside = times[slice(*np.searchsorted(times, [start, end], side="right"))]
    since, places = np.unique(np.append(inside, end) - start, return_inverse=True)
    longest = min(max_step, (end - start) / steps) if steps > 1 else max_step
    return Piece(start, end, since, places[:-1], longest)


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


def follow(
    model: Model, times: np.ndarray, solve: Solve, tolerances: Tolerances = (0, 0)
) -> np.ndarray:
    """The states at increasing times from the model's start on, through its events too."""
    start, values = model.t_start, model.system.parameter_values
    if not model.has_stops:
        switches = model.switches_until(times[-1])
        pieces = cut(start, times, switches, model.step_bound, model.fewest_steps)
        at_start = np.tile(model.initial, (int(np.sum(times <= start)), 1))
        return np.concatenate([at_start, *walk(pieces, model.initial, solve)])

    events = EventWalk(model, times[-1], model.initial[None], values[None], tolerances)
    states = np.tile(events.states, (len(times), 1))
    done = int(np.sum(times <= start))
    while done < len(times):  # the walk has a bound on its stops
        reached = int(np.searchsorted(times, events.leave()[0], side="right"))
        states[done:reached], done = events.states, max(done, reached)
        if done == len(times):
            break
        now, end = events.now[0], events.next_stops()[0]
        steps = model.fewest_steps if model.system.can_pulse else 1
        piece = _piece(now, end, times[done:], model.step_bound, steps)
        if model.system.watched:
            piece = replace(piece, watch=partial(_has_turned, events, piece))
        found = solve(piece, events.states[0].copy())
        stop = found if isinstance(found, Stop) else Stop(found, piece.length, found[-1])
        now = end if stop.since >= piece.length else now + stop.since
        arrival = np.array([now]), stop.state[None], np.array([stop is found])
        if not events.arrive(*arrival, stop.is_exact)[0]:
            block = stop.states[piece.wanted[piece.wanted < len(stop.states)]]
            states[done : done + len(block)], done = block, done + len(block)
    return states


def _has_turned(
    events: EventWalk, piece: Piece, since: np.ndarray, states: np.ndarray
) -> np.ndarray:
    return events.levels.are_left((piece.start + since).clip(*piece.interior), states)
