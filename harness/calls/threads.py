"""Shares the rows of a call among threads. Machine code runs without Python's lock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from harness.calls.arrays import number
from problems.errors import InputError

MOST_THREADS = 1024
#: Fewer rows would not fill a thread's vectors.
FEWEST_ROWS = 16

Worker = TypeVar("Worker")


def thread_count(given: Any) -> int:
    if (count := number("threads", given, 1, MOST_THREADS)) % 1:
        raise InputError(f"threads must be a whole number, not {count:g}.")
    return int(count)


def share_out(work: Callable[[Worker, slice], None], workers: Sequence[Worker], count: int) -> None:
    """Each worker takes every n-th row, as the costly cells of a flow lie side by side."""
    parts = min(len(workers), count // FEWEST_ROWS)
    if parts > 1:
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(work, workers, [slice(first, None, parts) for first in range(parts)]))
    elif count:
        work(workers[0], slice(None))
