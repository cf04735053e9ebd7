"""Warm timings of short calls, in CPU time, with the sides in turn."""

import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

BATCHES, SMOKE_BATCH = (10, 100, 1000, 10_000), 2
#: A batch that takes this long is the last, unless it was this much faster per row than the one
#: before: then a larger one still has overhead to share, or lanes to fill.
SLOW, WORTHWHILE = 0.03, 2.0
#: A call that takes this long has averaged its noise out, and gets no larger batch.
AMPLE = 0.5
#: Of a quick batch that may be the best, as its memory may have been new, or the core busy.
RETRIES = 2
#: In a lap, a call is repeated until it has taken this long in all, or this often.
LAP, MOST_CALLS = 0.005, 100
#: Rounds go on until they have taken this long in all, within these counts.
ALL_ROUNDS, FEWEST_ROUNDS, MOST_ROUNDS = 0.6, 3, 11

#: Takes a batch of inputs, a row each.
Call = Callable[[Any], Any]
#: Times one side for a moment, and gives its seconds per row.
Lap = Callable[[], float]


class Workload(NamedTuple):
    #: So many rows of inputs that no call has seen, since a repeated one would reward a cache.
    draw: Callable[[np.random.Generator, int], Any]
    largest_batch: int
    #: Whether a call gets each batch once before, off the clock.
    is_rehearsed: bool = False
    smallest_batch: int = 1

    def nearest_batch(self, size: int) -> int:
        return max(min(size, self.largest_batch), self.smallest_batch)


def read_clocks() -> tuple[float, float, int]:
    """CPU seconds, wall-clock seconds, and how often this thread has waited for something."""
    usage = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF))
    return time.process_time(), time.perf_counter(), usage.ru_nvcsw


@dataclass(frozen=True)
class Stopwatch:
    #: One call will do.
    is_smoke: bool
    #: To be called during long work, or the run counts as hung.
    keep_alive: Callable[[], None]
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def once(self, call: Call, inputs: object) -> float:
        """The thread's CPU time, which other programs do not add to, and that of any it sets going.

        A call that waits, as for another process or a GPU, pays for the wait.
        """
        self.keep_alive()
        start = read_clocks()
        call(inputs)
        cpu, wall, waits = (now - then for now, then in zip(read_clocks(), start, strict=True))
        return max(cpu, wall) if waits else cpu

    def best_batch(self, call: Call, load: Workload) -> tuple[float, int]:
        """The seconds per row in the size that suits the call best, and that size."""
        self._warm_up(call, load)
        sizes, found = sorted(set(map(load.nearest_batch, BATCHES))), {}
        before = self._batch(call, load, 1) if sizes[1:] else 0.0
        for size in sizes:
            found[size] = (seconds := self._batch(call, load, size)) / size
            if seconds > (AMPLE if before > WORTHWHILE * found[size] else SLOW):
                break
            before = found[size]
        for size in [*found] * RETRIES:
            if found[size] < WORTHWHILE * min(found.values()) and found[size] * size < SLOW:
                found[size] = min(found[size], self._batch(call, load, size) / size)
        return min((seconds, size) for size, seconds in found.items())

    def lap_of(self, call: Call, load: Workload) -> Lap:
        if self.is_smoke:
            self._warm_up(call, load)
            size = load.nearest_batch(SMOKE_BATCH)
        else:
            size = self.best_batch(call, load)[1]

        def lap() -> float:
            times: list[float] = []
            for _ in range(1 if self.is_smoke else MOST_CALLS):
                times.append(self._batch(call, load, size))
                if sum(times) >= LAP:
                    break
            return sum(times) / (len(times) * size)

        return lap

    def in_turn(self, laps: Sequence[Lap]) -> np.ndarray:
        """A row for each side, and a column for each round, in which all meet the same load."""
        start, rounds = read_clocks()[0], []
        for count in range(1, 2 if self.is_smoke else MOST_ROUNDS + 1):
            rounds.append([lap() for lap in laps])
            if count >= FEWEST_ROUNDS and read_clocks()[0] - start >= ALL_ROUNDS:
                break
        return np.transpose(rounds)

    def _warm_up(self, call: Call, load: Workload) -> None:
        """A call may set itself up."""
        call(load.draw(self.random, 1))

    def _batch(self, call: Call, load: Workload, size: int) -> float:
        inputs = load.draw(self.random, size)
        if load.is_rehearsed:
            call(inputs)
        return self.once(call, inputs)
