"""Each Rosenbrock scheme's order, interpolant and work, against closed forms."""

import numpy as np
import pytest
from samples import CHAIN, chain_solution, one_reaction

from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.problem import load_problem
from problems.solvers.batches import TrajectorySolver
from problems.solvers.schemes import SCHEMES
from problems.solvers.settings import SolverSettings


def solved(model, times, scheme, rtol=1e3, **options):
    """By default, the tolerances let every step pass."""
    settings = SolverSettings(rtol, np.full(len(model.initial), rtol), scheme, **options)
    solver = TrajectorySolver(model, np.array(times, float), settings)
    states, failed = solver.first_try(model.initial[None], model.system.parameter_values[None])
    assert not failed
    return states[0]


@pytest.fixture
def hastening(problem_from):
    """A = 1 / (1 + t + t^2), by a rate that is not linear and depends on time."""
    reaction = 'equation = "A ->", rate = "(1 + 2 * t) * A^2"'
    return problem_from(one_reaction(reaction, "A = 1", "t_end = 1000")).model


def errors(model, times, *arguments, **options):
    return np.abs(solved(model, times, *arguments, **options)[:, 0] - 1 / (1 + times + times**2))


@pytest.mark.parametrize(("scheme", "order"), [("rodas", 4), ("ros3", 3), ("euler", 1)])
def test_the_error_of_one_step_has_the_order_of_its_scheme(hastening, scheme, order):
    long, short = (errors(hastening, np.array([h]), scheme, first_step=1) for h in (0.01, 0.005))
    assert np.log2(long / short) >= order + 1 - 0.2
    assert np.log2(long / short) < order + 2.2
    assert SCHEMES[scheme].order == order


@pytest.mark.parametrize(("scheme", "order"), [("rodas", 3), ("ros3", 2)])
def test_the_order_of_the_interpolant(hastening, scheme, order):
    # The first step ends at the first output, and the second one passes the next.
    times = np.array([1, 3, 7]) * 1e-3
    long, short = (errors(hastening, t, scheme, first_step=1)[1] for t in (times, times / 2))
    assert np.log2(long / short) == pytest.approx(order + 1, abs=0.25)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_between_long_steps_a_stiff_species_does_not_overshoot(scheme):
    model, times = load_problem(CHAIN).model, np.linspace(0.1, 5, 99)
    settings = SolverSettings(1e-2, np.full(3, 1e-3), scheme, steps=30)
    states = TrajectorySolver(model, times, settings)(*model.starts(["k1"], np.array([[1e8]])))
    np.testing.assert_allclose(states[0, 5:], chain_solution(times[5:], 1e8), atol=0.02)
    assert states.min() > -1e-3 and states.max() < 1 + 1e-3


def test_fixed_steps_are_spaced_as_the_outputs_are(problem_from):
    model = problem_from(one_reaction('equation = "2 A ->", k = 0.5', "A = 1", "t_end = 1e6")).model
    times = np.geomspace(1e-2, 1e6, 41)
    few, many = (
        np.abs(solved(model, times, "euler", steps=steps)[:, 0] * (1 + times) - 1).max()
        for steps in (200, 400)
    )
    assert few < 0.15 and few / many == pytest.approx(2, rel=0.1)


def test_fixed_steps_stop_at_doses_and_triggers(problem_from):
    model = problem_from("""
t_end = 3
reactions = [{ equation = "A ->", k = 1 }, { equation = "-> B", rate = "100 * step(t - 2.5) * step(2.51 - t)" }]
events = [{ at = [2], set = { B = "B + 1" } }, { when = "0.5 - A", set = { A = 1 } }]
species = { A = 1, B = 0 }
""").model  # noqa: E501
    times = np.array([0.5, 1, 2.2, 3])
    states = solved(model, times, "euler", 1e-6, steps=1000)
    np.testing.assert_allclose(states[:, 0], np.exp(-(times % np.log(2))), rtol=0.01)
    np.testing.assert_allclose(states[:, 1], [0, 0, 1, 2], atol=1e-6)


def test_fixed_steps_hand_a_growing_cell_over(problem_from):
    model = problem_from(one_reaction('equation = "A + B -> 2 B", k = 1', "A = 1\nB = 0")).model
    cells = Cells(np.array([[1, 1e-16], [1e-3, 1]]), np.array([37.0, 1.0]), np.empty((2, 0)))
    fixed, careful = (
        CellSolver(model, (), SolverSettings(1e-3, np.full(2, 1e-3), scheme, steps=4))
        for scheme in ("euler", "rodas")
    )
    after = fixed(cells)
    assert after[0, 1] == pytest.approx(1 / (1 + 1e16 * np.exp(-37)), rel=0.02)
    assert after[1, 0] == pytest.approx(1e-3 / 1.25**4, rel=2e-3)
    assert after[0].tolist() == careful(cells[:1])[0].tolist()
