"""Trains a learned model through an integrator, and survives its turning stiff or NaN."""

import copy
import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from torch import Tensor

from methods.contract import DivergedError, Monitor, OutOfBudgetError
from methods.parts.descent import Descent
from methods.parts.learn.shooting import Shooting

#: After a breakdown, training resumes from the best weights with its rate cut by this factor.
SLOWDOWN, MOST_RESTARTS = 0.3, 4
#: A model that moves fast is calibrated before its turn, but no more often than this.
FEWEST_STEPS_APART = 5
#: Calibrations are costly, so the rate is cut until they are about this many steps apart.
WANTED_STEPS_APART = 20


class Phase(NamedTuple):
    descent: Descent
    calibrate_every: int


class GuardedTraining:
    def __init__(self, shooting: Shooting, monitor: Monitor) -> None:
        self.shooting = shooting
        self.model = shooting.model
        self.model.interim_rtol = shooting.interim_rtol
        self.monitor = monitor
        self.best: dict[str, Tensor] | None = None
        self.best_stage, self.best_loss = 0, math.inf
        self.step, self.calibrated, self.restarts, self.pace = 0, -math.inf, 0, 1.0

    def run(self, steps: Iterator[int], *phases: Phase) -> None:
        """Leaves the model with the best weights by training loss."""
        try:
            for phase in phases:
                self._run_phase(steps, phase)
            self._calibrate(1.0)
        except (DivergedError, OutOfBudgetError) as error:
            if self.best is None:
                raise
            when = f"stopped at step {self.step}" if self.restarts > MOST_RESTARTS else "ended"
            self.monitor.stopped(f"{when} with its best weights by training loss, as {error}")
        assert self.best is not None
        self.model.interim_rtol = None
        self.model.load_state_dict(self.best)
        self.model.note_integrator(self.monitor)

    def _run_phase(self, steps: Iterator[int], phase: Phase) -> None:
        while True:  # until the phase or the restarts are used up
            try:
                return phase.descent.resume(steps, partial(self._loss_at, phase), self.monitor)
            except (DivergedError, OutOfBudgetError) as error:
                self.restarts += 1
                if self.best is None or self.restarts > MOST_RESTARTS:
                    raise
                self.model.load_state_dict(self.best)
                phase.descent.forget()
                self.monitor.note("restarts", f"{self.restarts} from the best weights, as {error}")
                self.calibrated = -math.inf

    def _loss_at(self, phase: Phase, step: int) -> Tensor:
        self.step, since = step, step - self.calibrated
        if since >= (FEWEST_STEPS_APART if self.shooting.is_stale else phase.calibrate_every):
            is_too_soon = since < min(WANTED_STEPS_APART, phase.calibrate_every)
            self.pace = self.pace * 0.7 if is_too_soon else min(self.pace * 1.3, 1.0)
            self._calibrate(self.monitor.progress)
            self.calibrated = step
        phase.descent.pace = self.pace * SLOWDOWN**self.restarts
        loss = self.shooting.loss()
        if not loss.isfinite():
            raise DivergedError("the loss is not finite")
        self.monitor.log(loss.item())
        return loss

    def _calibrate(self, progress: float) -> None:
        self.shooting.calibrate(progress)
        if not math.isfinite(loss := self.shooting.whole_loss()):
            raise DivergedError("the loss is not finite")
        if loss <= self.best_loss or self.shooting.stage > self.best_stage:
            self.best = copy.deepcopy(self.model.state_dict())
            self.best_stage, self.best_loss = self.shooting.stage, loss
