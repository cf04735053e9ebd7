"""Finds the time at which a mark is passed, from what a solver shows of its solution."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from problems.solvers.pieces import Piece, Solve, Stop
from problems.solvers.work import SolverError, WorkCapError

#: A solver stops this far past the turn, as a share of its step or else of the time. Rounding
#: then cannot turn the trigger back, and solvers agree on an output that falls on the turn.
PAST_OF_STEP, PAST_OF_TIME = 1e-9, 1e-12
#: Where in each step the marks are looked at.
LOOKS = np.arange(1, 17) / 16
#: A solver with no curve between its steps solves again, with outputs this far through each step,
#: and this far through the whole stretch.
OUTPUTS_IN_STEP = np.arange(4) / 4
SCAN = np.union1d(np.geomspace(1e-7, 1e-3, 40), np.arange(1, 513) / 512)
#: In longest steps. Whatever is solved beyond the turn is wasted.
FIRST_REACH = 64
MOST_SCANS = 300


def turn_in_step(
    piece: Piece, curve: Callable[[np.ndarray], np.ndarray], low: float, high: float
) -> float | None:
    """`curve` gives the states within the step. All times count from the piece's start."""
    watch = piece.watch
    if watch is None or not watch(since := low + (high - low) * LOOKS, curve(since)).any():
        return None
    past = max(PAST_OF_STEP * (high - low), PAST_OF_TIME * abs(piece.start + high))
    for _ in range(math.ceil(math.log(PAST_OF_STEP, LOOKS[0]))):
        times = np.append(low, low + (high - low) * LOOKS)
        first = np.append(watch(times[1:-1], curve(times[1:-1])), True).argmax()
        low, high = times[first : first + 2]
    return min(float(high + past), piece.length)


def scanning(solve: Solve) -> Solve:
    """Lets a solver that gives only its outputs stop at a mark, by ever finer scans."""

    def watchful(piece: Piece, state: np.ndarray) -> np.ndarray | Stop:
        if piece.watch is None:
            return solve(piece, state)
        low, reach, found, is_narrowing = 0.0, FIRST_REACH * piece.max_step, [], False
        earliest = PAST_OF_TIME * piece.length  # or a turn at t = 0 would be narrowed without end
        for _ in range(MOST_SCANS):
            reach = min(reach, piece.length)
            high = low + reach if low + 1.1 * reach < piece.length else piece.length
            wanted = piece.times[(low < piece.times) & (piece.times <= high)] - low
            offsets = np.union1d((high - low) * SCAN, wanted)
            part = Piece(
                piece.start + low, piece.start + high, offsets, piece.wanted, piece.max_step
            )
            try:
                if not is_narrowing:
                    offsets = np.union1d(offsets, _among_steps(solve, part, state))
                states = solve(replace(part, times=offsets), state)
            except ArithmeticError as error:  # the event may be what keeps the solution finite
                if isinstance(error, WorkCapError) or reach < PAST_OF_STEP * piece.length:
                    raise
                reach /= 8
                continue
            assert not isinstance(states, Stop)
            turned, is_wanted = piece.watch(low + offsets, states), np.isin(offsets, wanted)
            is_narrowing = bool(turned.any())
            first = int(turned.argmax()) if is_narrowing else len(offsets)
            if is_narrowing and reach <= 1e3 * PAST_OF_TIME * max(abs(part.end), high, earliest):
                last = min(first + 1, len(offsets) - 1)
                found.append(states[: last + 1][is_wanted[: last + 1]])
                return Stop(np.concatenate(found), low + offsets[last], states[last])
            found.append(states[:first][is_wanted[:first]])
            if not is_narrowing and high == piece.length:
                return np.concatenate(found)
            passed, state = (offsets[first - 1], states[first - 1]) if first else (0.0, state)
            reach = 2 * (offsets[first] - passed if is_narrowing else reach)
            low = _reached(piece, low, passed, wanted)
        raise SolverError(
            f"no time was found for a trigger or switch after t = {piece.start + low:.6g}"
        )

    return watchful


def _among_steps(solve: Solve, part: Piece, state: np.ndarray) -> np.ndarray:
    """Times that lie as close as the solver's steps do, so that no brief spike falls between."""
    steps, end = [0.0], part.times[-1:]
    solve(replace(part, times=end, on_step=steps.append), state)
    edges = np.union1d(np.minimum(steps, end), end)
    times = (edges[:-1, None] + np.diff(edges)[:, None] * OUTPUTS_IN_STEP).ravel()
    return times[times > 0]


def _reached(piece: Piece, low: float, passed: float, wanted: np.ndarray) -> float:
    """`low + passed`, rounded so that no output is lost or comes twice."""
    done = np.searchsorted(piece.times, low, side="right") + np.sum(wanted <= passed)
    least = piece.times[done - 1] if done else 0.0
    return float(np.clip(low + passed, least, np.nextafter(piece.times[done], 0)))
