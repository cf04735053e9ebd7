"""Methods that take their time, or the machine's memory. Tests load this file with --plugin."""

import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np

from methods.constant import Constant
from methods.contract import DivergedError


class Waits(Constant):
    """From seed 1 on, it says where it is and waits for as long as a file exists."""

    name = "waits"

    gate: str = ""

    def fit(self, task, monitor):
        if monitor.seed and Path(self.gate).exists():
            child = subprocess.Popen(["sleep", "1800"])
            Path(f"{self.gate}-{os.getpid()}-{child.pid}-{os.environ.get('WORKER', 0)}").touch()
            while Path(self.gate).exists():
                time.sleep(0.05)
        return self.build(task)


class Hangs(Constant):
    name = "hangs"

    def fit(self, task, monitor):
        re.match("(a+)+b", "a" * 100)  # without ever letting another thread run


class Starves(Constant):
    """For 3 seconds another process takes nearly all of its one core."""

    name = "starves"

    def fit(self, task, monitor):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        end = time.monotonic() + 3
        if is_run := os.fork():
            os.nice(10)
        while time.monotonic() < end:
            pass
        if not is_run:
            os._exit(0)
        raise DivergedError("it got to its end")


class Hogs(Constant):
    name = "hogs"

    def fit(self, task, monitor):
        kept = np.ones(150_000_000)
        time.sleep(1800)
        return kept


class Exits(Constant):
    name = "exits"

    def fit(self, task, monitor):
        os._exit(3)
