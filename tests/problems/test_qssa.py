import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import ENZYME

from problems.problem import load_problem
from problems.qssa.reduction import Reduction

ROBER = Reduction(load_problem("rober").model, ["B"])
K1, K2, K3 = 0.04, 3e7, 1e4


def complete(reduction, slow, guess=None):
    return reduction.complete(np.zeros(len(slow)), np.array(slow, float), guess)


def equation_2_10(a, c):
    """In the form that does not cancel."""
    return 2 * K1 * a / (K3 * c + ((K3 * c) ** 2 + 4 * K1 * K2 * a) ** 0.5)


@given(st.floats(1e-9, 10), st.floats(0, 10), st.sampled_from([None, 0.0, 1e-5, 1e3, np.nan]))
def test_rober_gives_the_papers_equation_2_10_from_any_guess(a, c, guess):
    state = complete(ROBER, [[a, c]], None if guess is None else np.array([[guess]]))
    np.testing.assert_allclose(state[0], [a, equation_2_10(a, c), c], rtol=1e-9)


def test_gradients_are_those_of_the_closed_form():
    slow = torch.tensor([[1.0, 0.0], [0.5, 0.5], [0.02, 0.98]], dtype=torch.float64)
    states = complete(ROBER, slow.numpy())

    def closed_form(x):
        a, c = x.T
        b = equation_2_10(a, c)
        return torch.stack([-K1 * a + K3 * b * c, K2 * b**2], dim=1)

    ours = torch.autograd.functional.jacobian(lambda x: ROBER.rhs(np.zeros(3), x, states), slow)
    np.testing.assert_allclose(
        ours, torch.autograd.functional.jacobian(closed_form, slow), rtol=1e-6
    )
    np.testing.assert_allclose(ROBER.rhs(np.zeros(3), slow, states), closed_form(slow), rtol=1e-6)


def test_pollu_gives_the_papers_equations_a_11_to_a_20():
    problem = load_problem("pollu")
    reduction = Reduction(problem.model, problem.definition.qss)
    assert list(reduction.fast + 1) == [3, 5, 6, 10, 11, 13, 14, 16, 19, 20]
    states = complete(reduction, 10 ** np.random.default_rng(0).uniform(-4, 0, (200, 10)))

    k = dict(enumerate(problem.model.system.parameter_values, 1))
    y = {index + 1: states[:, index] for index in reduction.slow}
    y[16] = k[16] * y[4] / (k[18] + k[19])
    y[11] = (2 * k[18] * y[16] + 2 * k[4] * y[7] + 2 * k[7] * y[9]) * k[8] * y[9]
    y[11] /= k[9] * k[14] * y[1] * y[2]
    y[13] = k[10] * y[11] * y[1] / k[11]
    y[6] = k[9] * y[11] * y[2] / (k[8] * y[9])
    y[10] = (k[7] * y[9] + k[9] * y[11] * y[2]) / (k[12] * y[2])
    y[14] = (k[7] * y[9] + k[9] * y[11] * y[2]) / k[13]
    y[19] = k[23] * y[1] * y[4] / (k[21] + k[22])
    y[20] = k[23] * k[24] * y[1] ** 2 * y[4] / ((k[21] + k[22]) * k[25])
    oh_loss = k[6] * y[7] + k[8] * y[9] + k[14] * y[1] + k[20] * y[17]
    y[5] = (oh_loss * y[6] - 2 * k[18] * y[16]) / (k[3] * y[2])
    y[3] = (k[1] * y[1] + k[17] * y[4] + k[19] * y[16] + k[22] * y[19]) / k[15]
    np.testing.assert_allclose(states, np.column_stack([y[i] for i in range(1, 21)]), rtol=1e-8)


@pytest.mark.parametrize("qss", [["ES"], ["E", "ES"]])
def test_an_enzyme_reduces_to_michaelis_menten(qss):
    reduction = Reduction(load_problem(ENZYME).model, qss)
    s = np.array([0.0, 0.01, 0.105, 1.0])
    states = complete(reduction, np.column_stack([s, 0 * s]))
    rates, jacobian = reduction.linearise(0 * s, states)
    km, vmax = (1e3 + 50) / 1e4, 50 * 1e-3
    np.testing.assert_allclose(rates[:, 1], vmax * s / (km + s), rtol=1e-9)
    np.testing.assert_allclose(jacobian[:, 1, 0], vmax * km / (km + s) ** 2, rtol=1e-9)


def fast_x(*reactions):
    listed = ", ".join(f'{{ equation = "{equation}", k = {k} }}' for equation, k in reactions)
    return f"t_end = 1\nreactions = [{listed}]\n[species]\nA = 1\nX = 0\nY = 0"


def test_an_autocatalytic_species_takes_its_positive_root(problem_from):
    """Newton's method from zero finds the negative one."""
    text = fast_x(("A -> X", 1), ("A + X -> 2 X", 100), ("2 X -> X", 1000))
    x = complete(Reduction(problem_from(text).model, ["X"]), [[1.0, 0]])[0, 1]
    assert x == pytest.approx((100 + (100**2 + 4000) ** 0.5) / 2000, rel=1e-9)


def test_fast_species_that_react_with_each_other(problem_from):
    text = fast_x(("A -> X", 2), ("A -> Y", 1), ("X + Y ->", 1e6), ("2 X ->", 1e4))
    state = complete(Reduction(problem_from(text).model, ["X", "Y"]), [[1.0]])[0]
    x = (1 / 2e4) ** 0.5
    np.testing.assert_allclose(state, [1, x, 1 / (1e6 * x)], rtol=1e-9)


def test_a_row_with_no_root_is_nan_and_spoils_no_other(problem_from):
    reduction = Reduction(problem_from(fast_x(("-> X", 1), ("A + X -> Y", 10))).model, ["X"])
    x = complete(reduction, [[0.0, 0], [2.0, 0], [np.nan, 0]])[:, 1]
    np.testing.assert_allclose(x, [np.nan, 0.05, np.nan], rtol=1e-9)
