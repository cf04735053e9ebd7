"""Each scheme on the cells of a methane flame, with the sides in turn."""

import time

import numpy as np
import pytest

from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.problem import load_problem
from problems.solvers.schemes import SCHEMES
from problems.solvers.settings import CVODE, SolverSettings

DT, RTOL, ROUNDS = 1e-6, 1e-2, 15
#: In a timed call. CVODE is slow, so it is given fewer.
CELLS, CVODE_CELLS = 2000, 40


def flame_states(count):
    """Evenly in mass, over eleven times the flame's thickness."""
    cantera = pytest.importorskip("cantera")
    gas = cantera.Solution("gri30.yaml")
    gas.TP = 300, cantera.one_atm
    gas.set_equivalence_ratio(1, "CH4", "O2:1, N2:3.76")
    flame = cantera.FreeFlame(gas, width=0.02)
    flame.set_refine_criteria(ratio=4, slope=0.2, curve=0.4)
    flame.solve(loglevel=0)
    mass = np.cumsum(np.gradient(flame.grid) * flame.density)
    slope = np.gradient(flame.T, mass)
    offsets = np.random.default_rng(0).uniform(-5.5, 5.5, count) * np.ptp(flame.T) / slope.max()
    places = mass[slope.argmax()] + offsets
    return np.column_stack([np.interp(places, mass, y) for y in (flame.T, *flame.Y)]).clip(min=0)


def seconds_each(solver, cells):
    start = time.thread_time()
    solver(cells)
    return (time.thread_time() - start) / len(cells)


def test_one_euler_step_is_150_times_as_fast_as_cvode(timings):
    model, states = load_problem("ch4-stirred").model, flame_states(CELLS)
    cells, sides = Cells(states, np.full(CELLS, DT), np.empty((CELLS, 0))), {}
    for scheme in (*SCHEMES, CVODE):
        # Cantera takes the least absolute tolerance for all species.
        sizes = states.max(axis=0).clip(min=1e-4 if scheme == CVODE else 1e-12)
        solver = CellSolver(model, (), SolverSettings(RTOL, RTOL * sizes, scheme))
        sides[scheme] = solver, cells[: CVODE_CELLS if scheme == CVODE else CELLS]
    after = {scheme: solver(part) for scheme, (solver, part) in sides.items()}
    assert np.abs(after["euler"] - after["rodas"])[:, 0].max() < 1

    rounds = np.array([[seconds_each(*side) for side in sides.values()] for _ in range(ROUNDS)])
    seconds = dict(zip(sides, rounds.T, strict=True))
    for scheme, times in seconds.items():
        timings.append(("A cell of a methane flame, for 1 µs", scheme, "", np.median(times)))
    assert np.median(seconds[CVODE] / seconds["euler"]) >= 150
