import re

import numpy as np
import pytest
import torch
from samples import CHAIN, DATA, INTERMEDIATE, quiet_monitor, run_here

from harness.monitor import remarks
from methods.adaptive_pinn import AdaptivePinn
from methods.parts.descent import Descent
from methods.parts.networks import Curve, GeluCurve, layer_widths
from methods.pinn import Pinn
from methods.preconditioned_pinn import PreconditionedPinn
from methods.stiff_pinn import StiffPinn
from problems.data.hints import solve_task
from problems.problem import load_problem
from problems.qssa.root_search import RootSearch

SHORT = {"hidden": "32x2", "steps": 1500, "learning_rate": 1e-2}


@pytest.mark.parametrize("kind", [Pinn, AdaptivePinn])
def test_a_pinn_learns_a_non_stiff_chain(kind):
    assert run_here(CHAIN, kind(**SHORT)).fields["scores"]["nrmse_all"] < 5e-3


@pytest.mark.parametrize("problem", ["rober", INTERMEDIATE])
def test_stiff_pinn_learns_a_stiff_problem(problem):
    assert run_here(problem, StiffPinn(**SHORT)).fields["scores"]["nrmse_major"] < 3e-2


def test_stiff_pinn_is_skipped_without_qss_species():
    assert run_here(CHAIN, StiffPinn()).fields["status"] == "skipped"


def test_the_three_pinns_share_their_settings():
    for kind in (AdaptivePinn, StiffPinn):
        assert kind().model_dump().items() >= Pinn().model_dump().items()
        assert kind.profiles == Pinn.profiles


@pytest.mark.parametrize("learned_slope", [False, True])
def test_the_forward_derivative_and_its_gradients_are_those_of_autograd(learned_slope):
    torch.manual_seed(0)
    network = GeluCurve("8x3", 2, learned_slope).double()
    x = torch.linspace(-2, 2, 9, dtype=torch.float64)[:, None]

    def results(value, slope):
        loss = (value**2).sum() + (slope**3).sum()
        return [value, slope, *torch.autograd.grad(loss, list(network.parameters()))]

    ours, plain = results(*network.with_slope(x)), results(*Curve.with_slope(network, x))
    torch.testing.assert_close(ours, plain)


@pytest.mark.parametrize("formulation", ["stretched", "authors"])
def test_the_rate_is_the_time_derivative_of_the_trajectory(formulation):
    torch.manual_seed(0)
    trajectory = Pinn(formulation=formulation).build(solve_task(load_problem(CHAIN))).double()
    t = torch.tensor([[0.01], [1.0], [9.0]], dtype=torch.float64)
    ahead, behind = (trajectory.with_rate(t + h)[0] for h in (1e-6, -1e-6))
    torch.testing.assert_close(trajectory.with_rate(t)[1], (ahead - behind) / 2e-6)


def test_adaptive_weights_even_out_the_gradients_and_survive_a_zero_one():
    method = AdaptivePinn(rebalance_every=1, hidden="4x1")
    trainer = method.trainer(method, method.build(solve_task(load_problem(CHAIN))), quiet_monitor())
    terms = trainer.descent.weights[0].sum() * torch.tensor([1.0, 100.0, 0.0])
    for step in range(200):
        trainer.loss(terms, step)
    np.testing.assert_allclose(trainer.balance, [10, 0.1, 1], rtol=1e-4)


def test_a_gradient_that_is_not_finite_leaves_the_weights_alone():
    weight = torch.nn.Parameter(torch.ones(1))
    descent, monitor = Descent([weight], 1000, 0.1), quiet_monitor()
    descent.train(monitor.steps(1000, None), lambda step: (weight * torch.nan).sum(), monitor)
    assert remarks(monitor)["reason"] == "stopped at step 49, as the gradient is not finite"
    assert weight.item() == 1


@pytest.mark.parametrize(
    ("text", "widths"), [("128x3", [128] * 3), ("16-32", [16, 32]), ("8", [8])]
)
def test_network_sizes(text, widths):
    assert layer_widths(text) == widths


@pytest.mark.parametrize("problem", ["rober", "pollu"])
def test_preconditioning_solves_a_full_stiff_system(problem):
    scores = run_here(problem, PreconditionedPinn(**SHORT)).fields["scores"]
    assert scores["nrmse_major"] < 2e-2


def test_preconditioned_growth_from_a_seed_does_not_collapse():
    fields = run_here(DATA / "logistic.toml", PreconditionedPinn(**SHORT)).fields
    assert fields["scores"]["nrmse_major"] < 2e-2


def test_the_preconditioner_is_the_inverse_factor_of_i_plus_a_a_transposed():
    method = PreconditionedPinn(hidden="8x1")
    trainer = method.trainer(method, method.build(solve_task(load_problem(CHAIN))), quiet_monitor())
    own = trainer.preconditioner
    own.refresh_if_due(0)
    a = -own.lengths[own.anchors[-1]] * np.array([[-1, 0, 0], [1, -0.5, 0], [0, 0.5, 0]])
    inverse = own.inverse_factor[-1]  # every scale of this problem is 1
    np.testing.assert_allclose(inverse @ (np.eye(3) + a @ a.T) @ inverse.T, np.eye(3), atol=1e-12)


def test_stiff_pinn_chooses_its_species_where_the_file_lists_none(problem_file):
    path = problem_file(INTERMEDIATE.read_text().replace('qss = ["B"]', ""))
    fields = run_here(path, StiffPinn(steps=2)).fields
    assert fields["notes"]["qss"] == "B; the choice took a classical solve"
    assert 0 < fields["scores"]["qss_floor"] < 1e-3


def test_the_reduced_kinetics_and_their_gradient_are_those_of_the_closed_form():
    method = StiffPinn(hidden="4x1")
    task = solve_task(load_problem(INTERMEDIATE))
    trainer = method.trainer(method, method.build(task), quiet_monitor())
    slow = torch.tensor([[0.5, 0.5], [-0.1, 0.2]], dtype=torch.float64, requires_grad=True)
    rates = trainer.kinetics(torch.arange(2), slow)
    torch.testing.assert_close(rates, slow[:, :1] * slow.new_tensor([-3 / 2003, 3 / 2003]))
    (slope,) = torch.autograd.grad(rates[:, 1].sum(), slow)
    torch.testing.assert_close(slope, slow.new_tensor([[3 / 2003, 0]] * 2))


#: X has a root only while A is above SINK.
LOSING_ITS_SINK = """
t_end = 1
qss = ["X"]
reactions = [
  { equation = "A -> B", k = 3 },
  { equation = "-> X", k = 1 },
  { equation = "X -> C", k = "1e3 * max(A - SINK, 0)" },
]
[species]
A = 1
B = 0
C = 0
X = 0
"""


@pytest.mark.parametrize("precondition", [False, True])
def test_a_training_that_loses_its_roots_ends_at_a_bounded_cost_with_a_score(
    problem_file, monkeypatch, precondition
):
    iterations, iterate = [], RootSearch._step
    monkeypatch.setattr(RootSearch, "_step", lambda *x: iterations.append(1) or iterate(*x))
    monkeypatch.setattr("harness.run.reduced_solution", lambda answer, qss: answer.states * np.nan)
    monkeypatch.setattr("methods.parts.pinn.roots.PATIENCE", 150)
    method = StiffPinn(hidden="8x1", steps=2000, learning_rate=1e-2, precondition=precondition)
    fields = run_here(problem_file(LOSING_ITS_SINK.replace("SINK", "0.3")), method).fields
    assert fields["status"] == "ok"
    steps = int(re.fullmatch(r"stopped at step (\d+), as .* QSS roots .*", fields["reason"])[1])
    assert len(iterations) < 30 * steps
    assert "lose a QSS root" in fields["notes"]["weights"]
    assert 0.01 < fields["scores"]["nrmse_major"] < np.inf


def test_a_reduction_that_never_has_a_root_gets_no_score(problem_file):
    path = problem_file(LOSING_ITS_SINK.replace("SINK", "5"))
    fields = run_here(path, StiffPinn(hidden="8x1", steps=20, points=50)).fields
    assert fields["status"] == "diverged"
    assert "weights" not in fields["notes"]


def test_a_jump_out_of_a_singular_start_has_a_residual(monkeypatch):
    method = StiffPinn(hidden="4x1")
    trajectory = method.build(solve_task(load_problem("pollu")))
    trainer = method.trainer(method, trajectory, quiet_monitor())
    first, plain = torch.arange(1), trajectory.with_rate
    before = trainer.residuals(first)
    jump = trajectory.scale * torch.tensor(trajectory.slow == trajectory.task.species.index("CO"))
    monkeypatch.setattr(trajectory, "with_rate", lambda t: (plain(t)[0] + jump, plain(t)[1]))
    # No rate depends on CO. The bridge is a tenth of tau long, and a residual is per tau + t.
    assert (trainer.residuals(first) - before).sum().item() == pytest.approx(11)
