"""Starts worker processes cheaply."""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeVar
from unittest import mock

import threadpoolctl

Result = TypeVar("Result")

#: Imported once, in the server that workers are forked from. NumPy comes before torch, as conda
#: needs, and torch's optimisers import _dynamo.
PRELOADED = ["numpy", "torch._dynamo", "torchdiffeq", "harness.execution.workers"]
_START_LOCK = threading.Lock()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def context(device: str = "cpu") -> Any:
    """The first call starts the server, which then imports while the caller goes on."""
    # CUDA does not survive a fork once any import has touched its driver.
    if device == "cuda" or "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    forkserver = multiprocessing.get_context("forkserver")
    forkserver.set_forkserver_preload(PRELOADED)
    # Without the safe path, a methods.py in the user's folder would hide our package.
    with starting(), mock.patch.dict(os.environ, PYTHONSAFEPATH="1"):
        multiprocessing.forkserver.ensure_running()
    return forkserver


@contextmanager
def starting() -> Iterator[None]:
    """Hides the caller's script, which a new process would run again unless it has a main guard."""
    with _START_LOCK:
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = script


def settle_in() -> None:
    """A worker's first act."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent ends its workers
    threadpoolctl.threadpool_limits(1)
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform != "win32":
        os.setsid()  # a group of its own, which ends with all that the worker starts
    if sys.platform == "linux":
        import fcntl

        # When the parent dies, the kernel signals the group, which works even if Python is stuck.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def follow_parent() -> None:
        parent.join()
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def in_parallel(function: Callable[..., Result], calls: Sequence[tuple], jobs: int) -> list[Result]:
    """`function(*arguments)` for each of `calls`, in order. For short work that cannot crash."""
    if min(jobs, len(calls)) <= 1:
        return [function(*arguments) for arguments in calls]
    with ProcessPoolExecutor(min(jobs, len(calls)), context(), initializer=settle_in) as workers:
        with starting():
            results = workers.map(function, *zip(*calls, strict=True))
        try:
            return list(results)
        except BaseException:  # a mistake in one call, or Ctrl-C: the others need not finish
            for process in list(workers._processes.values()):
                process.kill()
            raise
