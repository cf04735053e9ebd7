"""Gives each run a process of its own, so that no crash, thread or seed reaches another."""

import os
import pickle
import signal
from collections import deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

from harness import processes
from harness.plan import Run
from harness.run import Outcome, execute
from methods.plugins import Plugin


def run_all(runs: Sequence[Run], jobs: int) -> Generator[tuple[int, float | Outcome], None, None]:
    """Yields a run's index with the share of it that is done, and last with its outcome."""
    waiting = deque(enumerate(runs))
    active: dict[Any, tuple[int, Any]] = {}
    try:
        while waiting or active:
            while waiting and len(active) < jobs:
                index, run = waiting.popleft()
                context = processes.context(run.device)
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(
                    target=_work, args=(run.plugins, pickle.dumps(run), sender)
                )
                with processes.without_main_script():
                    process.start()
                sender.close()
                active[receiver] = index, process
                yield index, 0.0
            for receiver in wait(list(active)):
                index, process = active[receiver]
                message = _receive(receiver, process)
                if isinstance(message, Outcome):
                    del active[receiver]
                    _end(process)
                yield index, message
    finally:
        for _, process in active.values():
            _end(process)


def _receive(receiver: Any, process: Any) -> float | Outcome:
    try:
        return receiver.recv()
    except (EOFError, OSError):
        process.join()
        code = process.exitcode
        cause = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
        return Outcome({"status": "failed", "reason": f"its process {cause}"})


def _end(process: Any) -> None:
    process.kill()
    process.join()


def _work(plugins: Sequence[Plugin], packed_run: bytes, sender: Connection) -> None:
    processes.settle_in()
    os.dup2(2, 1)  # stdout is for results, not for what a method prints
    import torch._dynamo  # off the clock, even where there is no server to preload it

    # One thread keeps timings comparable and sums in the same order.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for plugin in plugins:
        plugin.load()
    sender.send(execute(pickle.loads(packed_run), sender.send))
