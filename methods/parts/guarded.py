"""Trains a learned model through an integrator, and survives its turning stiff or NaN."""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from methods.contract import DivergedError, Monitor, OutOfBudgetError
from methods.parts.descent import Descent
from methods.parts.shooting import Shooting

#: After a breakdown, training resumes from the best weights with its rate cut by this factor.
SLOWDOWN, MOST_RESTARTS = 0.3, 4
#: A model that moves fast is calibrated before its turn, but no more often than this.
FEWEST_STEPS_APART = 5
#: Calibrations are costly, so the rate is cut until they are about this many steps apart.
WANTED_STEPS_APART = 20


class Move(NamedTuple):
    """One step of a training plan."""

    descent: Descent
    rate: float
    calibrate_every: int


class GuardedTraining:
    def __init__(self, shooting: Shooting, monitor: Monitor) -> None:
        self.shooting = shooting
        self.model = shooting.model
        self.monitor = monitor
        self.best: dict[str, Tensor] | None = None
        self.best_stage, self.best_loss = 0, math.inf

    def run(self, steps: Iterator[int], count: int, plan: Iterator[Move]) -> None:
        """Leaves the model with the best weights by training loss."""
        restarts, calibrated, pace = 0, -math.inf, 1.0
        for step, move in zip(steps, plan, strict=False):
            try:
                turn = FEWEST_STEPS_APART if self.shooting.is_stale else move.calibrate_every
                if step - calibrated >= turn:
                    is_hasty = step - calibrated < min(WANTED_STEPS_APART, move.calibrate_every)
                    pace = pace * 0.7 if is_hasty else min(pace * 1.3, 1.0)
                    self._calibrate(step / count)
                    calibrated = step
                self._descend(move, pace * SLOWDOWN**restarts)
            except (DivergedError, OutOfBudgetError) as error:
                if self.best is None:
                    raise
                self.model.load_state_dict(self.best)
                move.descent.forget()
                if (restarts := restarts + 1) > MOST_RESTARTS:
                    self._give_up(f"stopped at step {step}", error)
                    break
                self.monitor.note("restarts", f"{restarts} from the best weights, as {error}")
                calibrated = -math.inf
        else:
            try:
                self._calibrate(1.0)
            except (DivergedError, OutOfBudgetError) as error:
                if self.best is None:
                    raise
                self._give_up("ended", error)
        assert self.best is not None
        self.model.load_state_dict(self.best)
        self.model.note_integrator(self.monitor)

    def _calibrate(self, progress: float) -> None:
        self.shooting.calibrate(progress)
        if not math.isfinite(loss := self.shooting.whole_loss()):
            raise DivergedError("the loss is not finite")
        if loss <= self.best_loss or self.shooting.stage > self.best_stage:
            self.best = copy.deepcopy(self.model.state_dict())
            self.best_stage, self.best_loss = self.shooting.stage, loss

    def _descend(self, move: Move, slowdown: float) -> None:
        loss = self.shooting.loss()
        if not loss.isfinite():
            raise DivergedError("the loss is not finite")
        self.monitor.log(loss.item())
        move.descent.step(loss, move.rate * slowdown)
        if move.descent.is_stuck:
            raise DivergedError("the gradient is not finite")

    def _give_up(self, when: str, error: Exception) -> None:
        self.monitor.stopped(f"{when} with its best weights by training loss, as {error}")
