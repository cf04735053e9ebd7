"""Gives each run a process of its own, so that no crash, thread or seed reaches another."""

import contextlib
import math
import os
import signal
import socket
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path

import psutil

from harness import processes
from harness.runs.environment import usable_memory
from harness.runs.pickled import Pickled
from harness.runs.run import Outcome, Run, execute
from methods.plugins import Plugin

#: A run's index, with the share of it that is done, and last with its outcome. None comes every
#: few seconds, even while all runs are silent.
Events = Generator[tuple[int, float | Outcome] | None, None, None]

SECONDS_BETWEEN_CHECKS, SECONDS_BETWEEN_REPORTS = 0.25, 0.2
#: A new process gets this long for its imports, before its silence counts.
START_UP = 300.0
#: And this long to exit, once it has closed its pipe.
WIND_DOWN = 60.0


@dataclass(frozen=True)
class Limits:
    #: A run is killed after this long without a training step or another sign of life.
    silent_seconds: float
    #: The default is most of the machine's memory.
    gigabytes: float | None = None


class Worker:
    def __init__(
        self, run: Pickled, device: str, plugins: Sequence[Plugin], limits: Limits
    ) -> None:
        context = processes.context(device)
        self.receiver, sender = context.Pipe(duplex=False)
        ours, theirs = socket.socketpair()
        with sender, theirs:
            arguments = plugins, run.outline, run.sizes, theirs, sender
            self.process = context.Process(target=_work, args=arguments)
            self.process.start()
        run.send_contents(ours)
        self.limits, self.waited, self.started = limits, 0.0, time.monotonic()
        self.deadline = self._now() + START_UP

    def news(self) -> float | Outcome | None:
        """The latest share that it has done, its outcome, or nothing."""
        if isinstance(message := self._message(), Outcome):
            message.seconds = time.monotonic() - self.started
        return message

    def _message(self) -> float | Outcome | None:
        message = None
        try:
            while not isinstance(message, Outcome) and self.receiver.poll():
                message = self.receiver.recv()
                self.deadline = self._now() + self.limits.silent_seconds
        except (EOFError, OSError):
            return self._death()
        if isinstance(message, Outcome):
            return message
        # A child of its own may keep the pipe open after it has died.
        if not self.process.is_alive() and not self.receiver.poll():
            return self._death()
        return self._breach() or message

    def outcome(self) -> Outcome:
        try:
            while not isinstance(message := self.news(), Outcome):
                self.receiver.poll(SECONDS_BETWEEN_CHECKS)
            return message
        finally:
            self.end()

    def end(self) -> None:
        """With any process that it started."""
        with contextlib.suppress(OSError, AttributeError):  # gone already, or Windows
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        self.receiver.close()

    def _now(self) -> float:
        """Less the time that it has waited for a core, which is no hang."""
        self.waited = max(self.waited, processes.seconds_in_queue(self.process.pid))
        return time.monotonic() - self.waited

    def _breach(self) -> Outcome | None:
        if self._now() > self.deadline:
            reason = f"it gave no sign of life for {self.limits.silent_seconds:g} s"
            return Outcome({"status": "timeout", "reason": reason})
        allowed = self.limits.gigabytes or 0.8 * usable_memory() / 1e9
        with contextlib.suppress(psutil.Error):
            if psutil.Process(self.process.pid).memory_info().rss > allowed * 1e9:
                return Outcome(
                    {"status": "failed", "reason": f"it took over {allowed:.3g} GB of memory"}
                )
        return None

    def _death(self) -> Outcome:
        self.process.join(timeout=WIND_DOWN)
        code = self.process.exitcode or 0
        cause = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
        return Outcome({"status": "failed", "reason": f"its process {cause}"})


def run_all(runs: Sequence[Run], jobs: int, plugins: Sequence[Plugin], limits: Limits) -> Events:
    waiting, active = deque(enumerate(runs)), dict[int, Worker]()
    try:
        while waiting or active:
            while waiting and len(active) < jobs:
                index, run = waiting.popleft()
                active[index] = Worker(Pickled.of(run), run.device, plugins, limits)
                yield index, 0.0
            wait([worker.receiver for worker in active.values()], SECONDS_BETWEEN_CHECKS)
            for index, worker in list(active.items()):
                if isinstance(message := worker.news(), Outcome):
                    active.pop(index).end()
                if message is not None:
                    yield index, message
            yield None
    finally:
        for worker in active.values():
            worker.end()


def _work(
    plugins: Sequence[Plugin],
    outline: bytes,
    sizes: Sequence[int],
    end: socket.socket,
    sender: Connection,
) -> None:
    processes.settle_in()
    pickled = Pickled.received(outline, sizes, end)
    os.dup2(2, 1)  # stdout is for results, not for what a method prints
    with contextlib.suppress(OSError):  # out of memory, Linux should kill a run and not the command
        Path("/proc/self/oom_score_adj").write_text("1000")
    import torch._dynamo  # off the clock, even where there is no server to preload it

    # One thread keeps timings comparable and sums in the same order.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for plugin in plugins:
        plugin.load()
    run = pickled.opened()
    sender.send(0.0)
    sender.send(execute(run, _now_and_then(sender.send)))


def _now_and_then(report: Callable[[float], None]) -> Callable[[float], None]:
    """Each report wakes the command, which then takes a core from the runs."""
    latest = -math.inf

    def if_due(share: float) -> None:
        nonlocal latest
        if time.monotonic() - latest > SECONDS_BETWEEN_REPORTS:
            latest = time.monotonic()
            report(share)

    return if_due
