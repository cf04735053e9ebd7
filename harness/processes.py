"""Starts worker processes, and sees that none outlives the command."""

import contextlib
import ctypes
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import loky
import psutil
import threadpoolctl

Result = TypeVar("Result")


def usable_cores() -> int:
    """Within a container's quota, and Windows' cap on the processes of a pool."""
    return loky.cpu_count()


def seconds_in_queue(pid: int) -> float:
    """How long a process has waited for a core. Only Linux tells it."""
    with contextlib.suppress(OSError):
        _, nanoseconds, _ = Path(f"/proc/{pid}/schedstat").read_text().split()
        return int(nanoseconds) / 1e9
    return 0.0


def context(device: str = "cpu") -> Any:
    """The first call starts the server, which then imports while the caller goes on."""
    # CUDA does not survive a fork once any import has touched its driver.
    if device == "cuda" or "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(["harness.runs.preloaded"])
    with contextlib.chdir(Path(__file__).parents[1]):  # or a user's methods.py would hide ours
        multiprocessing.forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def settle_in() -> None:
    """A worker's first act."""
    threadpoolctl.threadpool_limits(1)
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform != "win32":
        os.setsid()  # a group of its own, which ends with all that the run starts
    if sys.platform == "linux":
        import fcntl

        _steady_malloc()
        # When the parent dies, the kernel signals the group, which works even if Python is stuck.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
    _end_after(parent.join)


def _steady_malloc() -> None:
    """Dask's workers set MALLOC_TRIM_THRESHOLD_, which slows code that makes large arrays.

    These are the values that glibc would reach by itself, however the run was started.
    """
    trim_threshold, mmap_threshold = -1, -3
    with contextlib.suppress(AttributeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 64 * 2**20)
        mallopt(mmap_threshold, 32 * 2**20)


def in_parallel(function: Callable[..., Result], calls: Sequence[tuple], jobs: int) -> list[Result]:
    """`function(*arguments)` for each of `calls`, in order."""
    if min(jobs, len(calls)) <= 1:
        return [function(*arguments) for arguments in calls]
    return _in_pool(function, calls, min(jobs, len(calls)))


def in_a_worker(function: Callable[..., Result], *arguments: object) -> Result:
    return _in_pool(function, [arguments], 1)[0]


def _in_pool(function: Callable[..., Result], calls: Sequence[tuple], size: int) -> list[Result]:
    # loky replaces a worker that has grown, which is nothing that a user need hear of.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    # A command that only reads results has no use for the server's torch.
    start = context() if "torch" in sys.modules else multiprocessing.get_context("spawn")
    pool = loky.ProcessPoolExecutor(size, context=start, initializer=settle_in)
    with _closed(pool):
        return list(pool.map(function, *zip(*calls, strict=True)))


def apart(function: Callable[..., Result], *arguments: object) -> Result:
    """In a fresh interpreter. Its own processes do not run the caller's script again."""
    pool = loky.ProcessPoolExecutor(1, initializer=_end_with, initargs=(os.getpid(),))
    with _closed(pool):
        return pool.submit(function, *arguments).result()


@contextlib.contextmanager
def _closed(pool: Any) -> Iterator[None]:
    """After a mistake in one call, or Ctrl-C, the others need not finish."""
    try:
        yield
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _end_with(pid: int) -> None:
    def wait() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)

    _end_after(wait)


def _end_after(wait_for_parent: Callable[[], None]) -> None:
    def follow() -> None:
        wait_for_parent()
        if sys.platform != "win32" and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent ends its workers
    threading.Thread(target=follow, daemon=True).start()
