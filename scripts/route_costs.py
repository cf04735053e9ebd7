"""Times a `step-net` run's Python call and ONNX file: python scripts/route_costs.py RUN.

All get the same cells of the run's flow, on one thread, in turn. Each figure is a median of CPU
times. The ONNX model hands the cells that it declines to the generated solver, as the others do.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import stiffbench
from harness.commands.exporting import export_onnx
from harness.commands.loading import load_surrogate
from harness.tracks.step.onnx_stepper import OnnxStepper
from problems.data.flows import FlowSets

CELLS, ROUNDS, RTOL = 2000, 51, 1e-2


def seconds(call):
    start = time.thread_time()
    call()
    return time.thread_time() - start


def routes(run: Path, folder: Path) -> dict:
    loaded, problem = load_surrogate(run, []), run / "problem.toml"
    task = FlowSets(loaded.problem).task()
    if task.varied:
        sys.exit("Name a run in whose cells no parameter varies.")
    cells = task.validation.cells[
        np.random.default_rng(0).choice(len(task.validation.cells), CELLS)
    ]
    export_onnx(run, onnx := folder / "model.onnx", [])
    arrays = cells.states, cells.dt
    return {
        "surrogate, as the leaderboard times it": partial(loaded.surrogate.step, cells),
        "surrogate, Python call": partial(stiffbench.load(run).step, *arrays),
        "surrogate, ONNX": partial(OnnxStepper(task, onnx.read_bytes()).step, cells),
        "solver, Python call": partial(stiffbench.solver(problem, RTOL).step, *arrays),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        calls = routes(Path(sys.argv[1]), Path(scratch))
    rounds = np.array([list(map(seconds, calls.values())) for _ in range(ROUNDS)])
    for name, times in zip(calls, rounds.T, strict=True):
        each, ratio = 1e6 * np.median(times) / CELLS, np.median(times / rounds[:, 0])
        print(f"{name}: {each:.2f} µs a cell, {ratio:.2f} times the first")
