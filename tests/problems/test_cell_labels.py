"""Labels of cells in which something grows from a trace, or starts a little below zero."""

import numpy as np
import pytest
from samples import run_here

from methods.rodas_step import RodasStep
from problems.data.flows import FlowSets
from problems.errors import InputError
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.solvers.settings import CVODE, SolverSettings

DRAWN = np.random.default_rng(0).random((200, 3))
AUTOCATALYSIS = 'reactions = [{ equation = "A + B -> 2 B", k = 60.0 }]\nspecies = { A = 1, B = 0 }'
SEEDED = np.column_stack([0.5 + DRAWN[:, 0] / 2, 10 ** (-2 - 23 * DRAWN[:, 1])])
HYDROGEN = """
[cantera]
mechanism = "h2o2.yaml"
temperature = 1000
pressure = 101325
mole_fractions = "H2:2, O2:1, N2:3.76"
"""
STIRRED = "[step]\ndt = {}\ntrain = 500\n[step.stirred]\nparticles = 20\npairing = 1e-3\n"


def equations(top="", **rates):
    reactions = ", ".join(f'{{ equation = "-> {n}", rate = "{r}" }}' for n, r in rates.items())
    return f"{top}\nreactions = [{reactions}]\n[species]\n" + "".join(f"{n} = 0\n" for n in rates)


@pytest.fixture
def with_cells(tmp_path, problem_from):
    def make(system, states, dt):
        np.save(tmp_path / "cells.npy", states)
        return problem_from(f'{system}\n[step]\ndt = {dt}\nstates = "cells.npy"')

    return make


def labelled(problem):
    sets = FlowSets(problem, is_smoke=True)
    parts = sets.task().train, sets.task().validation, sets.test_cells()
    return Cells.joined(part.cells for part in parts), np.vstack([part.after for part in parts])


def by_cantera(cells):
    cantera = pytest.importorskip("cantera")
    gas, found = cantera.Solution("h2o2.yaml"), []
    for state, dt in zip(cells.states, cells.dt, strict=True):
        gas.TPY = state[0], 101325, state[1:]
        reactor = cantera.IdealGasConstPressureReactor(gas, clone=False)
        cantera.ReactorNet([reactor]).advance(dt)
        found.append(reactor.T)
    return np.array(found)


@pytest.mark.parametrize("dt", [1e-4, 1e-3])
def test_unburnt_cells_are_labelled_as_cantera_has_them(with_cells, problem_from, dt):
    pytest.importorskip("cantera")
    states = np.tile(problem_from(f"t_end = 1\n{HYDROGEN}").model.initial, (40, 1))
    states[:, 0] = np.linspace(900, 2300, 40)
    states[::2, 2] = -1e-8
    cells, after = labelled(with_cells(HYDROGEN, states, dt))
    np.testing.assert_allclose(after[:, 0], by_cantera(cells), atol=0.5)


def test_cells_that_a_loose_solver_fails_on_still_ignite(problem_from, monkeypatch):
    pytest.importorskip("cantera")
    model = problem_from(f"t_end = 1\n{HYDROGEN}").model
    cells = Cells(np.tile(model.initial, (8, 1)), np.full(8, 1e-3), np.empty((8, 0)))
    cells.states[:, 0] = np.linspace(1000, 1700, 8)
    solve = CellSolver(model, (), SolverSettings(1e-2, np.full(len(model.initial), 1e-5)))
    monkeypatch.setattr(solve, "first_try", lambda cells: (cells.states * np.nan, np.arange(8)))
    np.testing.assert_allclose(solve(cells)[:, 0], by_cantera(cells), atol=5)


def test_a_flow_that_ignites_by_itself_is_solved_until_cantera_agrees(problem_from):
    pytest.importorskip("cantera")
    text = HYDROGEN + STIRRED.format([1e-4, 4e-4]) + "residence = 1e-3\nmixing = 1e3"
    train = FlowSets(problem_from(text), is_smoke=True).task().train
    np.testing.assert_allclose(train.after[:, 0], by_cantera(train.cells), atol=0.3)


def test_autocatalysis_follows_its_closed_form_and_a_tight_solver_scores_well(with_cells):
    cells, after = labelled(problem := with_cells(AUTOCATALYSIS, SEEDED, 1))
    a, b = cells.states.T
    np.testing.assert_allclose(
        after[:, 1], (a + b) / (1 + a / b * np.exp(-60 * (a + b))), atol=1e-3
    )
    run = run_here(problem.source, RodasStep(rtol=1e-7, floor=1e-25), profile="smoke")
    assert run.fields["scores"]["nrmse_change"] < 1e-4


def test_a_growing_spiral_that_no_pivot_shows_is_found(with_cells):
    states = 2 * DRAWN[:60, :2] - 1
    states[::20] *= 1e-15
    rates = {"x": "50 * x * (1 - x^2 - y^2) - 60 * y", "y": "50 * y * (1 - x^2 - y^2) + 60 * x"}
    cells, after = labelled(with_cells(equations('signed = ["x", "y"]', **rates), states, 1))
    z = cells.states @ [1, 1j]
    exact = z * np.exp(60j) / np.sqrt(abs(z) ** 2 + (1 - abs(z) ** 2) * np.exp(-100))
    np.testing.assert_allclose(after @ [1, 1j], exact, atol=3e-3)


def test_steps_that_no_second_solver_confirms_are_refused(with_cells):
    rates = {"x": "10 * (y - x)", "y": "x * (28 - z) - y", "z": "x * y - 8 / 3 * z"}
    lorenz = equations('signed = ["x", "y"]', **rates)
    with pytest.raises(InputError, match="no second solver confirms the step from the cell with x"):
        labelled(with_cells(lorenz, 1 + DRAWN[:20], 50))


@pytest.mark.parametrize("scheme", ["rodas", "ros3", CVODE])
def test_an_undershoot_counts_as_zero(with_cells, scheme):
    model = with_cells(AUTOCATALYSIS, SEEDED, 1).model
    cells = Cells(np.array([[1, -1e-9]]), np.ones(1), np.empty((1, 0)))
    after = CellSolver(model, (), SolverSettings(1e-6, np.full(2, 1e-12), scheme))(cells)
    np.testing.assert_allclose(after, [[1, 0]], atol=1e-12)


def test_what_truly_goes_below_zero_stays_there_or_is_asked_about(problem_from, with_cells):
    spiral = equations(x="y - x", y="-5 * x - y")
    fed = "residence = 1\nmixing = 0.3\ninflows = [{ conditions = { x = 1 } }]"
    cells, after = labelled(problem_from(spiral + STIRRED.format(0.1) + fed))
    z, turned = cells.states @ [5**0.5, 1j], after @ [5**0.5, 1j]
    assert cells.states.min() < -0.1
    np.testing.assert_allclose(turned, z * np.exp(-0.1 - 0.1j * 5**0.5), atol=1e-3)
    with pytest.raises(InputError, match="y falls below zero; if it may, add it to signed"):
        labelled(with_cells(spiral, DRAWN[:20, :2], 0.1))
