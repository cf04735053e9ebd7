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
SECONDS_BETWEEN_REPORTS = 0.2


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
        self._clock = Clock(device)

    def steps(self, count: int, surrogate: Surrogate | None) -> Iterator[int]:
        scored = {round(share * count) for share in CHECKPOINTS}
        reported = -math.inf
        for step in range(count):
            # Every loop gets its first step, so that there is something to score.
            if step and self._max_seconds and self._clock.read()[0] >= self._max_seconds:
                self.stopped(f"its budget of {self._max_seconds:g} s ended the training")
                return
            if surrogate is not None and step in scored and step >= FIRST_SCORED_STEP:
                seconds = self._clock.read()[0]
                with self._clock.paused(), torch.random.fork_rng(devices=[]):
                    self._errors.append((seconds, self._score(surrogate)))
            if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                self._report(step / count)
            yield step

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
    return {"notes": monitor._notes, "reason": monitor._reason}


def error_history(monitor: RunMonitor) -> list[tuple[float, float]]:
    return monitor._errors


def loss_history(monitor: RunMonitor) -> list[tuple[int, float]]:
    """(step, mean loss since the row before), thinned to a size worth storing."""
    losses = monitor._losses
    width = max(math.ceil(len(losses) / MOST_LOSS_ROWS), 1)
    windows = [losses[start : start + width] for start in range(0, len(losses), width)]
    return [(i * width + len(w), sum(w) / len(w)) for i, w in enumerate(windows)]
