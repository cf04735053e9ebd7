"""What a flame makes of a chemistry that is right, too fast, or only right where it was trained."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from harness.tracks.step.loop import Loop, TrueFlow
from problems.data.flows import FlowSets
from problems.problem import load_problem

cantera = pytest.importorskip("cantera")
#: Of Cantera's FreeFlame with h2o2.yaml at phi = 1.3, on 377 points, in m/s.
FREE_FLAME_SPEED = 2.934


@pytest.fixture(scope="module")
def sets():
    changes = {"phi": 1.3, "step.cells": 120, "step.steps": 150, "step.train": 500}
    return FlowSets(load_problem("h2-flame", changes))


def loop_with(sets, flow, change):
    task = sets.task()
    solver = task.solver(1e-4, 1e-6 * task.typical_size, 0.1)
    truth = TrueFlow.of(task, flow, sets.true_flow(flow), "s")
    return Loop(truth, lambda cells: change(solver, cells), lambda: None)


def test_the_solver_has_canteras_speed_and_no_errors(sets):
    scores = loop_with(sets, sets.test_flow, lambda solve, cells: solve(cells)).scores()
    assert scores["flame_speed"] == pytest.approx(FREE_FLAME_SPEED, rel=0.03)
    assert scores["flame_speed_error"] < 1e-4 and scores["temperature_worst"] < 0.1
    assert scores["oh_peak_error"] < 1e-4 and "co_peak_error" not in scores


def test_a_faster_chemistry_shows_in_the_speed_and_profiles_are_aligned(sets):
    """A flame's speed goes with the root of its rates."""
    loop = loop_with(sets, sets.test_flow, lambda solve, c: solve(replace(c, dt=1.02 * c.dt)))
    scores = loop.scores()
    assert scores["flame_speed_error"] == pytest.approx(0.01, rel=0.2)
    assert scores["temperature_worst"] < 6 < np.abs(loop.states - loop.truth.states).max() / 5


def test_the_race_sees_an_error_that_comes_late_in_a_flame():
    changes = {"step.cells": 100, "step.steps": 200, "step.train": 100, "step.dt": 2e-6}
    sets, calls = FlowSets(load_problem("h2-flame", changes)), []
    flow = sets.test_flow

    def late(solve, cells):
        calls.append(len(cells))
        return solve(replace(cells, dt=cells.dt * (1.05 if len(calls) > 120 else 1)))

    loop = loop_with(sets, flow, late)
    solver = loop.task.solver(1e-4, 1e-6 * loop.task.typical_size, 0.1)
    calls.clear()
    error = loop.truth.error_of(lambda cells: late(solver, cells), flow.raced, 1, lambda: None)
    assert calls == [100] * 200, "one flame, for all of its length"
    assert error == pytest.approx(loop.nrmse_until(flow.raced), rel=1e-6)
    assert error == pytest.approx(loop.scores()["nrmse_flow"], rel=0.5)
    assert error > 100 * loop.nrmse_until(120)


def test_flames_off_design_catch_what_the_test_flames_pass(sets):
    fresh, oxygen = sets.problem.model.initial, sets.problem.model.species.index("O2")

    def fails_when_leaner(solve, cells):
        flames = cells.states.reshape(-1, 120, len(fresh))
        is_leaner = np.repeat(flames[:, 0, oxygen] > 1.002 * fresh[oxygen], 120)
        return np.where(is_leaner[:, None], cells.states, solve(cells))

    flow = replace(sets.off_design_flow, steps=20)
    usual = loop_with(sets, sets.test_flow, fails_when_leaner)
    assert usual.scores()["temperature_worst"] < 0.1
    loop = loop_with(sets, flow, fails_when_leaner)
    assert loop.scores_off_design()["temperature_worst_off_design"] > 10
    lean, rich, cooled, diluted = flow.by_reactor(loop.truth.states[-1])
    hydrogen_to_oxygen = [profile[0, 1] / profile[0, oxygen] for profile in (lean, rich, cooled)]
    assert hydrogen_to_oxygen == pytest.approx(
        fresh[1] / fresh[oxygen] * np.array([0.9, 1.1, 1]), 1e-2
    )
    assert diluted[0, oxygen] == pytest.approx(0.9 * fresh[oxygen], 1e-2)
    assert 4 < usual.truth.states[19, -1, 0] - cooled[-1, 0] < 9, "2% in 100 steps"


def test_the_users_cells_train_and_our_flame_tests(sets, cli, problem_file, tmp_path):
    cells = pd.DataFrame(sets.task().train.cells.states, columns=sets.problem.model.species)
    cells.to_csv(tmp_path / "cells.csv", index=False)
    problem = problem_file(
        '[cantera]\nmechanism = "h2o2.yaml"\ntemperature = 300\npressure = 101325\n'
        'mole_fractions = "H2:2.6, O2:1, N2:3.76"\n'
        '[step]\ndt = 1e-6\nstates = "cells.csv"\nflame = { cells = 60 }'
    )
    options = "--method", "rodas-step", "--profile", "smoke", "--jobs", 1, "--out", tmp_path
    result = cli("run", "--problem", problem, *options)
    assert "Ranked by nrmse_flow" in result.out, result.err
    run = pd.read_csv(tmp_path / "runs.csv").iloc[0]
    assert 1 < run.flame_speed < 4 and run.temperature_worst_off_design < 0.1 and run.speedup > 0
    figures = {path.stem.rpartition("_")[2] for path in (tmp_path / "figures").iterdir()}
    assert {"profiles", "off-design"} <= figures


def test_a_methods_flame_remembers_nothing_of_the_test(sets):
    task = sets.task()
    sets.true_flow(sets.test_flow), sets.true_flow(replace(sets.off_design_flow, steps=20))
    assert not task.reactor._lit and not hasattr(task.reactor, "off_design")
    assert type(task.reactor).__module__.startswith("problems.flows.")
    assert type(sets.off_design_flow.reactor).__module__.startswith("problems.data.")
