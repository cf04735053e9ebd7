"""The generated solver and NCAR's MICM on cells of Carbon Bond 5, each at its best."""

import time
from functools import partial
from itertools import product

import numpy as np
import pytest
from micm import VECTORISED, Micm, mechanism_of

from problems.data.flows import FlowSets
from problems.flows.solver import CellSolver
from problems.problem import load_problem
from problems.solvers.schemes import SCHEMES
from problems.solvers.settings import SolverSettings

CELLS, ROUNDS = 512, 15
RTOLS, FIRST_STEPS = (1e-1, 1e-2, 1e-3, 1e-4), (1.0, 0.1)
#: Into which the cells are split for MICM.
GROUPS = (1, 32)
#: So many of a side's settings that are accurate enough, the quickest so far, go into the rounds.
FINALISTS = 4


class Bench:
    def __init__(self):
        problem = load_problem("cb5-parcels", {"step.duration": 172800, "step.train": 2000})
        self.task = task = FlowSets(problem).task()
        self.cells = task.train.cells[np.random.default_rng(0).permutation(2000)[:CELLS]]
        self.true = task.solver(1e-8, 1e-11 * task.typical_size)(self.cells)
        self.micm = partial(Micm, mechanism_of(problem.definition, task.varied), task)

    def ours(self, scheme, rtol, first_step):
        task = self.task
        settings = SolverSettings(rtol, rtol * task.typical_size, scheme, first_step=first_step)
        (solver := CellSolver(task, task.varied, settings))(self.cells)

        def timed(cells):
            start = time.thread_time()
            return solver(cells), time.thread_time() - start

        return timed

    def errors(self, after):
        """Of each species: its RMSE over its peak."""
        return np.sqrt(np.mean((after - self.true) ** 2, axis=0)) / self.task.typical_size

    def tried(self, make, *choices):
        """For each setting: its seconds, its `nrmse_major`, its name and its solver."""
        major, found = self.task.major_in(self.task.train), []
        for setting in product(*choices):
            after, seconds = (solver := make(*setting))(self.cells)
            found.append((seconds, self.errors(after)[major].max(), str(setting), solver))
        return sorted(found)


@pytest.fixture(scope="module")
def bench():
    return Bench()


@pytest.fixture(scope="module")
def sides(bench):
    return {
        "generated": bench.tried(bench.ours, SCHEMES, RTOLS, FIRST_STEPS),
        "MICM": bench.tried(bench.micm, VECTORISED, RTOLS, FIRST_STEPS, GROUPS),
    }


def test_both_solve_the_same_equations(bench):
    after, _ = bench.micm("rosenbrock_dae6", 1e-9, 0.01, 16)(bench.cells)
    assert bench.errors(after).max() < 1e-6


def ratio_at(allowed, bench, sides, timings):
    best = []
    finalists = [
        (side, error, name, solver)
        for side, tried in sides.items()
        for _, error, name, solver in [row for row in tried if row[1] <= allowed][:FINALISTS]
    ]
    rounds = np.array([[row[-1](bench.cells)[1] for row in finalists] for _ in range(ROUNDS)])
    for side in sides:
        places = [place for place, row in enumerate(finalists) if row[0] == side]
        place = min(places, key=np.median(rounds, axis=0).__getitem__)
        _, error, name, _ = finalists[place]
        best.append(rounds[:, place] / CELLS)
        group = f"A cell of Carbon Bond 5, for 900 s, within {allowed:g}"
        timings.append((group, side, f"{name}, error {error:.1e}", np.median(best[-1])))
    return np.median(best[1] / best[0])


@pytest.mark.xfail(reason="it is 3.5 to 6, and with AVX-512 5 to 10", strict=False)
@pytest.mark.parametrize("allowed", [2e-2, 1e-3, 1e-4])
def test_the_generated_solver_is_ten_times_as_fast_as_micm(bench, sides, timings, allowed):
    assert ratio_at(allowed, bench, sides, timings) >= 10
