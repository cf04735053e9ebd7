import pickle

import numpy as np
import pytest
import torch
from samples import ENZYME, one_reaction

from problems.problem import load_problem

PROBLEMS = ["rober", "pollu", "lotka-volterra", ENZYME]


def random_states(system, *batch):
    return np.random.default_rng(0).uniform(0.1, 1, (*batch, len(system.species)))


def test_rober_is_the_papers_equation_2_4():
    a, b, c = 0.7, 2e-5, 0.3
    expected = [-0.04 * a + 1e4 * b * c, 0.04 * a - 3e7 * b**2 - 1e4 * b * c, 3e7 * b**2]
    rhs = load_problem("rober").model.system.rhs(0.0, np.array([a, b, c]))
    np.testing.assert_allclose(rhs, expected, rtol=1e-14)


@pytest.mark.parametrize(("t", "factor"), [(10.0, 1), (10.001, 2)])
def test_lotka_volterra_doubles_after_t_10(t, factor):
    x, y = 0.5, 0.25
    rhs = load_problem("lotka-volterra").model.system.rhs(t, np.array([x, y]))
    np.testing.assert_allclose(rhs, factor * np.array([2 / 3 * x - 4 / 3 * x * y, -y + x * y]))


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_jacobian_is_the_derivative_that_autograd_finds(problem):
    system = load_problem(problem).model.system
    y = random_states(system)
    expected = torch.autograd.functional.jacobian(lambda x: system.rhs(60.0, x), torch.tensor(y))
    np.testing.assert_allclose(system.jacobian(60.0, y), expected, rtol=1e-12)


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("function", ["rhs", "jacobian"])
def test_batches_and_tensors_give_what_single_states_give(problem, function):
    system = pickle.loads(pickle.dumps(load_problem(problem).model.system))
    evaluate = getattr(system, function)
    t, y = np.linspace(0, 70, 6).reshape(2, 3), random_states(system, 2, 3)
    parameters = system.parameter_values * np.linspace(1, 2, 6).reshape(2, 3, 1)
    batch = evaluate(t, y, parameters)
    np.testing.assert_allclose(batch[1, 2], evaluate(t[1, 2], y[1, 2], parameters[1, 2]), rtol=1e-9)
    tensors = map(torch.tensor, (t, y, parameters))
    np.testing.assert_allclose(evaluate(*tensors), batch, rtol=1e-9)


def test_the_rhs_is_differentiable_in_its_parameters():
    system = load_problem(ENZYME).model.system
    y, values = torch.tensor(random_states(system, 2)), torch.tensor(system.parameter_values)
    assert torch.autograd.gradcheck(lambda p: system.rhs(1.0, y, p), values.requires_grad_())


@pytest.mark.parametrize(("problem", "count"), [("rober", 1), ("pollu", 3), ("lotka-volterra", 0)])
def test_conservation_laws(problem, count):
    """POLLU conserves nitrogen, carbon and sulphur."""
    system = load_problem(problem).model.system
    laws, rhs = system.conservation_laws, system.rhs(0.0, random_states(system))
    assert len(laws) == count
    assert (np.abs(laws @ rhs) <= 1e-14 * (np.abs(laws) @ np.abs(rhs))).all()


def test_a_fractional_order_is_finite_at_and_below_zero(problem_from):
    system = problem_from(one_reaction('equation = "0.5 A -> B", k = 2')).model.system
    y = np.array([[4.0, 0], [0, 0], [-1e-12, 0]])
    np.testing.assert_allclose(system.rhs(0.0, y), [[-2, 4], [0, 0], [0, 0]], atol=1e-60)
    assert np.isfinite(system.jacobian(0.0, y)).all()
