"""Exported C beside the machine code that the leaderboard times, with the sides in turn."""

import os
import time
from functools import partial

import numpy as np
import pytest
from exported_c import compiled
from samples import quiet_monitor

from methods.rodas_step import RodasStep
from methods.step_net import StepNet
from problems.data.flows import FlowSets
from problems.exports.c_library import c_library
from problems.problem import load_problem

CELLS, ROUNDS, RTOL = 2000, 25, 1e-2


def seconds(call):
    start = time.thread_time()
    call()
    return time.thread_time() - start


@pytest.mark.parametrize("method", [RodasStep(rtol=RTOL), StepNet()], ids=lambda kind: kind.name)
@pytest.mark.parametrize("problem", ["h2-stirred", "ch4-stirred"])
def test_it_is_the_same_and_as_fast(timings, tmp_path, problem, method):
    task = FlowSets(load_problem(problem)).task()
    stepper = method.fit(task, quiet_monitor())
    cells = task.validation.cells
    cells = cells[np.random.default_rng(0).permutation(len(cells))[:CELLS]]
    for name, text in c_library(problem, task, [], stepper.in_c()).items():
        (tmp_path / name).write_text(text)
    wanted, sides = stepper.step(cells).states, {"machine code": partial(stepper.step, cells)}
    for compiler in ("gcc", "clang"):
        sides[compiler] = partial(
            compiled(tmp_path, compiler).step, cells.states, cells.dt, rtol=RTOL
        )
        assert (np.abs(sides[compiler]() - wanted) <= 1e-6 * task.typical_size).all()

    rounds = np.array([list(map(seconds, sides.values())) for _ in range(ROUNDS)])
    for side, times in zip(sides, rounds.T, strict=True):
        timings.append(
            (f"A cell of {problem}, by {method.name}", side, "", np.median(times) / CELLS)
        )
    assert np.median(rounds / rounds[:, :1], axis=0).max() <= 1.2


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_gri_mech_compiles_within_30_seconds(cli, timings, tmp_path, compiler):
    assert cli("export", "ch4-ignition", "--c", tmp_path).code == 0
    start = os.times().children_user
    compiled(tmp_path, compiler)
    timings.append(
        ("Compiling GRI-Mech 3.0", compiler, "", taken := os.times().children_user - start)
    )
    assert taken < 30
