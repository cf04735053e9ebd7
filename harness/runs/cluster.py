"""Runs on a Dask cluster. All that a run needs travels with it, and its files travel back."""

import multiprocessing
import pickle
import tempfile
import warnings
from collections import ChainMap, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.runs import environment
from harness.runs.code_hash import release_hash
from harness.runs.pickled import Pickled
from harness.runs.run import Outcome, Run
from harness.runs.workers import Events, Limits, Worker
from harness.text import message
from methods.plugins import Plugin, data_files_of
from methods.registry import plugin_methods
from problems.errors import InputError, import_extra

CONNECTION_SECONDS = 15
#: Runs that wait at the scheduler, beyond one per thread. Each holds its data there.
QUEUED = 8


def connect(address: str) -> Any:
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=CONNECTION_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: {error}. Check the address.") from None
    if not client.nthreads():
        message("The scheduler has no workers yet; the runs will wait for them.")
    return client


def threads(client: Any) -> int:
    with _while_connected():
        return sum(client.nthreads().values())


def run_all(client: Any, runs: Sequence[Run], plugins: Sequence[Plugin], limits: Limits) -> Events:
    with _while_connected():
        yield from _events(client, runs, plugins, limits)


@contextmanager
def _while_connected() -> Iterator[None]:
    try:
        yield
    except (OSError, CancelledError):
        raise InputError("the scheduler is gone; the same command does the rest.") from None


def _events(client: Any, runs: Sequence[Run], plugins: Sequence[Plugin], limits: Limits) -> Events:
    distributed = import_extra("distributed", "cluster")
    shipped = [(plugin, _data_files(plugin)) for plugin in plugins]
    waiting, active = deque(enumerate(runs)), dict[Any, int]()
    while waiting or active:
        room = threads(client) + QUEUED
        while waiting and len(active) < room:
            index, run = waiting.popleft()
            with warnings.catch_warnings(action="ignore"):  # that example trajectories are large
                parcel = pickle.dumps((Pickled.of(run), run.device, shipped, limits))
                active[client.submit(_on_worker, parcel, release_hash(), pure=False)] = index
            yield index, 0.0
        with suppress(TimeoutError):  # to see whether workers have joined
            distributed.wait(list(active), timeout=5, return_when="FIRST_COMPLETED")
        yield None
        for future in [future for future in active if future.done()]:
            if future.cancelled():
                raise CancelledError
            try:
                outcome = future.result()
            except Exception as error:  # Dask has already tried it on other workers
                outcome = Outcome(
                    {"status": "failed", "reason": f"{type(error).__name__}: {error}"}
                )
            yield active.pop(future), outcome


def _data_files(plugin: Plugin) -> dict[str, bytes]:
    return dict(ChainMap(*map(data_files_of, plugin_methods(plugin))))


def _on_worker(parcel: bytes, release: str) -> Outcome:
    if release != release_hash():
        reason = "its worker has another version of stiffbench; install the same one there"
        return Outcome({"status": "failed", "reason": reason})
    pickled, device, shipped, limits = pickle.loads(parcel)
    multiprocessing.current_process().daemon = False  # as Dask starts it, it may have no children
    with tempfile.TemporaryDirectory() as folder:
        unpacked = [p.unpacked(Path(folder, str(i)), files) for i, (p, files) in enumerate(shipped)]
        outcome = Worker(pickled, device, unpacked, limits).outcome()
    outcome.fields |= {"hardware": environment.hardware(device), "versions": environment.versions()}
    return outcome
