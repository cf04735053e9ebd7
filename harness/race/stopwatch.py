"""Warm timings of short calls."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

BATCHES = (10, 100, 1000, 10_000)
#: A call is repeated until it has taken this long in all, within these counts.
LONG_ENOUGH, FEWEST_REPEATS, MOST_REPEATS = 0.1, 3, 25
#: Calls that have taken this long have averaged their noise out, however few they are.
AMPLE = 0.25

#: Takes a batch of inputs, a row each.
Call = Callable[[np.ndarray], object]
#: So many rows of inputs that no call has seen, since a repeated one would reward a cache.
Draw = Callable[[int], np.ndarray]
Batch = TypeVar("Batch")


@dataclass(frozen=True)
class Stopwatch:
    #: Whether one call will do.
    is_hasty: bool
    #: To be called during long work, or the run counts as hung.
    keep_alive: Callable[[], None]

    def seconds_each(self, call: Call, draw: Draw, largest: int, latency: float = 0.0) -> float:
        """Per row, in the batch size that suits the call best.

        A slow batch is the last, unless most of its time is `latency`, which a larger one shares.
        """
        found = []
        for size in sorted({min(size, max(largest, 1)) for size in BATCHES}):
            found.append(self.seconds(call, draw, size) / size)
            if self.is_hasty or found[-1] * size > max(LONG_ENOUGH / 3, 2 * latency):
                break
        return min(found)

    def seconds(
        self, call: Callable[[Batch], object], draw: Callable[[int], Batch], size: int = 1
    ) -> float:
        """The median for one batch. Results arrive as NumPy arrays, so a GPU has finished."""
        times: list[float] = []
        for repeat in range(1, MOST_REPEATS + 1):
            times.append(self.once(call, draw(size)))
            if self.is_hasty or sum(times) >= (LONG_ENOUGH if repeat >= FEWEST_REPEATS else AMPLE):
                break
        return statistics.median(times)

    def once(self, call: Callable[[Batch], object], inputs: Batch) -> float:
        self.keep_alive()
        start = time.perf_counter()
        call(inputs)
        return time.perf_counter() - start
