"""The formulas by which the generated solver sees a mark passed within a step, and finds where."""

import math
from typing import Any

import casadi

from problems.kinetics.symbolic import Linearised
from problems.solvers.triggers import PAST_OF_STEP, PAST_OF_TIME

#: The marks are looked at this far through each step.
LOOKS = (0.25, 0.5, 0.75, 1.0)


class TurnWatch:
    """For one step. `dense` has where it began, one over its length, and its cubic."""

    def __init__(self, system: Linearised, p: Any, piece: Any, bounds: Any, dense: Any) -> None:
        self.system, self.p = system, p
        self.low, self.high = casadi.vertsplit(bounds, system.watched)
        self.start, self.length, self.first, self.last, _ = piece.nonzeros()
        self.began, self.h = dense[0], 1 / dense[1]
        self.cubic = casadi.vertsplit(dense[2:], system.species)

    def sees_a_turn(self) -> Any:
        return sum(map(self._has_turned, LOOKS)) > 0

    def stop(self) -> tuple[Any, Any]:
        """Just past the first turn: the time since the start of the piece, and the state."""
        x, width = LOOKS[-1], LOOKS[0]
        for look in LOOKS[-2::-1]:
            x = casadi.if_else(self._has_turned(look), look, x)
        for _ in range(math.ceil(math.log2(width / PAST_OF_STEP))):
            width /= 2
            x = x - width * self._has_turned(x - width)
        turn = self.began + x * self.h
        past = casadi.fmax(PAST_OF_STEP * self.h, PAST_OF_TIME * casadi.fabs(self.start + turn))
        since = casadi.fmin(turn + past, self.length)
        return since, self._state((since - self.began) / self.h)

    def _has_turned(self, x: Any) -> Any:
        t = casadi.fmin(casadi.fmax(self.start + (self.began + x * self.h), self.first), self.last)
        arguments = self.system.marks(t, self._state(x), self.p)
        return casadi.sum1((arguments <= self.low) + (arguments > self.high)) > 0

    def _state(self, x: Any) -> Any:
        y, a, b, c = self.cubic
        return y + x * (a + x * (b + x * c))
