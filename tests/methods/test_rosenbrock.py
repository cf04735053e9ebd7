import numpy as np
import pytest
import torch
import torchdiffeq

from methods.contract import DivergedError
from methods.parts.rosenbrock import odeint
from problems.problem import load_problem


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def riccati(t, y):
    """Nonlinear and forced; y = 1 / (1/y0 + sin t)."""
    return -torch.cos(t) * y**2


class WrongJacobian:
    __call__ = staticmethod(riccati)

    def jacobian(self, t, y):
        return tensor([[-0.3]])


@pytest.mark.parametrize("func", [riccati, WrongJacobian()], ids=["exact", "inexact"])
def test_it_has_order_three_whatever_the_jacobian(func):
    ends = [
        odeint(func, tensor([1.0]), tensor([0, 1]), options={"step_size": h})[-1].item()
        for h in (1 / 32, 1 / 64, 1 / 128)
    ]
    errors = np.abs(np.array(ends) - 1 / (1 + np.sin(1)))
    np.testing.assert_allclose(np.log2(errors[:-1] / errors[1:]), 3, atol=0.15)


def growth_per_step(z):
    """|R(z)|, from y' = z y written as a real system."""
    matrices = tensor([[[w.real, -w.imag], [w.imag, w.real]] for w in z])
    y0 = tensor([[1.0, 0.0]] * len(z))
    step = odeint(
        lambda t, y: (matrices @ y[..., None])[..., 0], y0, tensor([0, 1]), options={"step_size": 1}
    )
    return step[-1].norm(dim=1).numpy()


def test_it_is_l_stable():
    sizes = np.geomspace(1e-2, 1e8, 41)
    for angle in np.linspace(np.pi / 2, np.pi, 7):
        assert growth_per_step(sizes * np.exp(1j * angle)).max() <= 1 + 1e-12
    assert growth_per_step(np.array([-1e10 + 0j, 1e10j])).max() < 1e-8


def test_gradients_match_finite_differences_on_a_stiff_system():
    def solve(y0, k):
        def func(t, y):
            a, b = y.unbind(-1)
            return torch.stack([-k[0] * a * b, a - 1e3 * k[1] * b], dim=-1)

        return odeint(func, y0, tensor([0, 0.5, 1]), options={"step_size": 0.25})

    inputs = tensor([[1.0, 1e-3], [2.0, 0.0]]), tensor([3.0, 2.0])
    assert torch.autograd.gradcheck(solve, [x.requires_grad_() for x in inputs])


def test_adaptive_steps_give_the_true_sensitivity():
    k = tensor(2.0).requires_grad_()
    odeint(lambda t, y: -k * y, tensor([1.0]), tensor([0, 1]))[-1, 0].backward()
    assert k.grad.item() == pytest.approx(-np.exp(-2), rel=1e-5)


def test_it_takes_the_place_of_torchdiffeq_across_a_jump():
    def func(t, y):
        return -y * (1 + 9 * (t > 0.3))

    call = {"y0": tensor([[1.0], [2.0]]), "t": tensor([0, 0.2, 0.5]), "rtol": 1e-7, "atol": 1e-10}
    call["options"] = {"jump_t": tensor([0.3])}
    np.testing.assert_allclose(odeint(func, **call), torchdiffeq.odeint(func, **call), rtol=1e-6)


def test_it_solves_rober_to_the_published_value():
    system = load_problem("rober").model.system

    def func(t, y):
        return system.rhs(t, y)

    func.jacobian, func.autonomous = system.jacobian, True
    end = odeint(func, tensor([1, 0, 0]), tensor([0, 1e5]), rtol=1e-6, atol=1e-12)[-1]
    published = [0.01786592114209946, 7.274751468436319e-08, 0.9821340061103859]
    np.testing.assert_allclose(end, published, rtol=1e-5)


def test_a_blow_up_raises_and_does_not_hang():
    with pytest.raises(DivergedError, match="gave up"):
        odeint(lambda t, y: y.exp(), tensor([0.0]), tensor([0, 2]), options={"max_num_steps": 300})
