"""Owns a run's clock and histories while the method trains."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from methods.contract import Surrogate

#: Shares of the training at which the surrogate is scored.
CHECKPOINTS = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
FIRST_SCORED_STEP = 20
MOST_LOSS_ROWS = 200
#: Time counts as progress only after this share of it, so that a slow start changes no schedule.
GRACE = 0.05


class Clock:
    """Wall-clock and CPU seconds since it was made, less its pauses."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.origin = self._now()

    def read(self) -> tuple[float, float]:
        wall, cpu = self._now() - self.origin
        return float(wall), float(cpu)

    @contextmanager
    def paused(self) -> Iterator[None]:
        start = self._now()
        try:
            yield
        finally:
            self.origin += self._now() - start

    def _now(self) -> np.ndarray:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return np.array([time.perf_counter(), time.process_time()])


class RunMonitor:
    """Implements `methods.contract.Monitor`."""

    def __init__(
        self,
        seed: int,
        device: torch.device,
        score: Callable[[Surrogate], float],
        report: Callable[[float], None],
        max_seconds: float | None = None,
    ) -> None:
        self.seed = seed
        self.device = device
        self._max_seconds = max_seconds
        self._score = score
        self._report = report
        self._losses: list[float] = []
        self._errors: list[tuple[float, float]] = []
        self._notes: dict[str, str] = {}
        self._reason = ""
        self._step, self._count, self._behind = 0, 1, 0.0
        #: Whether the clock changed a schedule, so that the same seed may give another result.
        self._was_hurried = False
        self._clock = Clock(device)

    @property
    def progress(self) -> float:
        return (self._step + self.steps_behind) / self._count

    @property
    def steps_behind(self) -> float:
        self._was_hurried |= self._behind > 0
        return self._behind

    def steps(self, count: int, surrogate: Surrogate | None, share: float = 1.0) -> Iterator[int]:
        due = sorted({round(checkpoint * count) for checkpoint in CHECKPOINTS})
        for step, behind in self._paced(count, share):
            self._step, self._count, self._behind = step, count, behind
            if due and step + behind >= due[0]:
                due = [later for later in due if later > step + behind]
                if surrogate is not None and step >= FIRST_SCORED_STEP:
                    seconds = self._clock.read()[0]
                    with self._clock.paused(), torch.random.fork_rng(devices=[]):
                        self._errors.append((seconds, self._score(surrogate)))
            self._report((step + behind) / count)
            yield step

    def _paced(self, count: int, share: float) -> Iterator[tuple[int, float]]:
        """Each step that there is time for, and how many steps it lags behind the clock."""
        if not self._max_seconds:
            yield from ((step, 0.0) for step in range(count))
            return
        end = self._max_seconds - (1 - share) * (self._max_seconds - self._clock.read()[0])
        # Every loop gets its first step, so that there is something to score. That step may
        # compile or prepare, and so says nothing of the pace.
        if count:
            yield 0, 0.0
        start = self._clock.read()[0]
        start += GRACE * (end - start)
        for step in range(1, count):
            if (now := self._clock.read()[0]) >= end:
                self.stopped(f"its budget of {self._max_seconds:g} s ended the training")
                return
            yield step, max(count * (now - start) / (end - start) - step, 0.0)

    def log(self, loss: float) -> None:
        self._losses.append(float(loss))

    def note(self, name: str, text: str) -> None:
        self._notes[name] = str(text)

    def stopped(self, reason: str) -> None:
        self._reason = self._reason or str(reason)


# Functions rather than methods: a monitor offers the method that holds it no way to the scores.
def elapsed(monitor: RunMonitor) -> tuple[float, float]:
    return monitor._clock.read()


def remarks(monitor: RunMonitor) -> dict[str, object]:
    """As fields of the record."""
    hurry = monitor._was_hurried and f"its budget of {monitor._max_seconds:g} s set the pace"
    return {"notes": monitor._notes, "reason": monitor._reason or hurry or ""}


def error_history(monitor: RunMonitor) -> list[tuple[float, float]]:
    return monitor._errors


def loss_history(monitor: RunMonitor) -> list[tuple[int, float]]:
    """(step, mean loss since the row before), thinned to a size worth storing."""
    losses = monitor._losses
    width = max(math.ceil(len(losses) / MOST_LOSS_ROWS), 1)
    windows = [losses[start : start + width] for start in range(0, len(losses), width)]
    return [(i * width + len(w), sum(w) / len(w)) for i, w in enumerate(windows)]
