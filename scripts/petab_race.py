"""Times least-squares beside pyPESTO with AMICI: python scripts/petab_race.py PYTHON YAML...

PYTHON is an interpreter that has pypesto, amici, petab and fides. Each side runs on one thread from
inside the bounds, and is timed in CPU seconds until it first holds values whose negative
log-likelihood is within 0.1 of the nominal values' or below. Compiling is timed apart.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import threadpoolctl
import torch
from tabulate import tabulate

from harness.runs.monitor import RunMonitor
from methods.contract import Surrogate
from methods.least_squares import LeastSquares
from methods.parts.learning.fitted_mechanism import FittedMechanism
from problems.data.observations import learn_task
from problems.data.replay import Replay
from problems.problem import load_problem
from problems.tasks import LearnTask

SEEDS = 3
MARGIN = 0.1


class Recorder(RunMonitor):
    """Keeps the best values so far, with their times, to be judged after the fit."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed, torch.device("cpu"), lambda surrogate: 0.0, lambda share: None)
        self.started = time.process_time()
        self.history: dict[tuple[float, ...], float] = {}

    def steps(self, count: int, surrogate: Surrogate | None, share: float = 1.0) -> Iterator[int]:
        for step in range(count):
            self.record(surrogate)
            yield step

    def record(self, surrogate: Surrogate) -> None:
        values = tuple(value for value, _ in surrogate.estimates().values())
        self.history.setdefault(values, time.process_time() - self.started)


def negative_log_likelihood(task: LearnTask, values: tuple[float, ...]) -> float:
    fitted = FittedMechanism(task)
    fitted.values = torch.tensor(values, dtype=torch.float64)
    constants = dict(zip(task.unknowns, values, strict=True))
    return Replay(task, fitted.predict, constants).negative_log_likelihood


def seconds_to_compile(method: LeastSquares, task: LearnTask) -> float:
    started = time.process_time()
    method.prepare(task)
    return time.process_time() - started


def ours(path: Path, target: float) -> Iterator[dict]:
    task, method = learn_task(load_problem(path)), LeastSquares()
    compiling, reached, whole = seconds_to_compile(method, task), [], []
    for seed in range(SEEDS):
        recorder = Recorder(seed)
        recorder.record(method.fit(task, recorder))
        whole.append(time.process_time() - recorder.started)
        first = np.inf
        for values, seconds in reversed(recorder.history.items()):
            if negative_log_likelihood(task, values) > target:
                break
            first = seconds
        reached.append(first)
    yield {"fitter": method.name, "compiling": compiling, "seconds": reached}
    yield {"fitter": f"{method.name}, to its own end", "compiling": compiling, "seconds": whole}


def theirs(python: str, path: Path, target: float) -> dict:
    script = Path(__file__).with_name("pypesto_rival.py")
    call = [python, script, path, str(target), str(SEEDS)]
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    done = subprocess.run(call, env=os.environ | one_thread, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main(python: str, paths: list[Path]) -> None:
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    for path in paths:
        rows = []
        nominal = learn_task(load_problem(path, {"learn.nominal": 1}))
        target = negative_log_likelihood(nominal, tuple(nominal.guesses)) + MARGIN
        for row in (*ours(path, target), theirs(python, path, target)):
            seconds = row["seconds"]
            each = " ".join(f"{own:.3g}" for own in seconds)
            rows.append([path.stem, row["fitter"], row["compiling"], np.median(seconds), each])
        headings = ["problem", "fitter", "compiling", "median", "by seed"]
        print(tabulate(rows, headings, floatfmt=".3g"), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["STIFFBENCH_CACHE"] = empty  # so that our solver is compiled too
        sys.exit(main(sys.argv[1], list(map(Path, sys.argv[2:]))) if sys.argv[2:] else __doc__)
