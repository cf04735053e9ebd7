import re

import numpy as np
import pytest
import torch
from samples import CHAIN, DATA, INTERMEDIATE, quiet_monitor, run_here

from harness.runs.monitor import remarks
from harness.runs.plan import Entry, Tuned
from harness.runs.tuning.space import Space
from methods.adaptive_pinn import AdaptivePinn
from methods.parts.descent import Descent
from methods.parts.networks import Curve, GeluCurve, layer_widths
from methods.parts.soap import SoapDescent
from methods.parts.solve.pinn.compiled_system import for_training
from methods.parts.solve.pinn.nodes import ThroughNodes
from methods.pinn import Pinn
from methods.preconditioned_pinn import PreconditionedPinn
from methods.stiff_pinn import StiffPinn
from problems.data.hints import solve_task
from problems.problem import load_problem
from problems.qssa.root_search import RootSearch

SHORT = {"hidden": "32x2", "steps": 800, "learning_rate": 1e-2}


def trainer_of(method, problem):
    return method.trainer(method, method.build(solve_task(load_problem(problem))), quiet_monitor())


def with_gradients(network, value, slope):
    loss = (value**2).mean() + (slope**3).mean()
    return [value, slope, *torch.autograd.grad(loss, list(network.parameters()))]


@pytest.mark.parametrize("kind", [Pinn, AdaptivePinn])
def test_a_pinn_learns_a_non_stiff_chain_and_closer_by_soap_than_by_adam(kind):
    soap, adam = (
        run_here(CHAIN, kind(**SHORT, optimiser=name)).fields["scores"]["nrmse_all"]
        for name in ("soap", "adam")
    )
    assert 3 * soap < adam < 5e-3


def test_adam_brings_its_own_defaults_and_a_given_setting_wins():
    method = AdaptivePinn(optimiser="adam", learning_rate=1e-3)
    assert (method.steps, method.rebalance_every, method.learning_rate) == (10_000, 100, 1e-3)


def test_the_paper_profile_trains_by_adam():
    assert type(trainer_of(Pinn(**Pinn.profiles["paper"]), CHAIN).descent) is Descent


def test_a_trial_of_adam_and_its_final_run_are_what_their_label_would_run():
    chosen, problem = {"optimiser": "adam"}, load_problem(CHAIN)
    entry = Entry(problem, {}, Pinn(), (), "standard", 0, "cpu", None, "")
    final = entry.with_tuned(Tuned(chosen, 1.0, 2, 1.0)).method
    assert Space(Pinn()).method_with(chosen) == final == Pinn(**chosen)


def test_soap_takes_adams_steps_on_vectors_with_any_momentum_and_decay():
    def weights_after(kind, idle_loss):
        weight, unused = (torch.nn.Parameter(torch.tensor([1.0, -2.0])) for _ in range(2))
        descent = kind([weight, unused], 8, 0.1, eps=0.1, beta1=0.5, weight_decay=0.3)
        descent.resume(iter(range(8)), lambda step: (-1) ** step * weight.sum() + idle_loss(unused))
        return weight, unused

    # They differ in how long they remember the squares, which eight steps hardly show.
    soap = weights_after(SoapDescent, lambda unused: 0)
    adam = weights_after(Descent, lambda unused: 0 * unused.sum())  # it skips one with no gradient
    torch.testing.assert_close(soap, adam, atol=1e-3, rtol=0)


@pytest.mark.parametrize("problem", ["rober", INTERMEDIATE])
def test_stiff_pinn_learns_a_stiff_problem(problem):
    assert run_here(problem, StiffPinn(**SHORT)).fields["scores"]["nrmse_major"] < 3e-2


def test_stiff_pinn_is_skipped_without_qss_species():
    assert run_here(CHAIN, StiffPinn()).fields["status"] == "skipped"


def test_the_three_pinns_share_their_settings():
    for kind in (AdaptivePinn, StiffPinn):
        assert kind().model_dump().items() >= Pinn().model_dump().items()
        assert kind.profiles == Pinn.profiles


@pytest.mark.parametrize(
    ("learned_slope", "as_on_a_gpu"), [(False, False), (True, False), (True, True)]
)
def test_the_forward_derivative_and_its_gradients_are_those_of_autograd(
    monkeypatch, learned_slope, as_on_a_gpu
):
    if as_on_a_gpu:
        monkeypatch.setattr("methods.parts.gelu_layers._array", lambda tensor: tensor)
    torch.manual_seed(0)
    network = GeluCurve("8x3", 2, learned_slope).double()
    x = torch.linspace(-2, 2, 9, dtype=torch.float64)[:, None]

    ours = with_gradients(network, *network.with_slope(x))
    plain = with_gradients(network, *Curve.with_slope(network, x))
    torch.testing.assert_close(ours, plain)


@pytest.mark.parametrize("formulation", ["stretched", "authors"])
def test_the_rate_is_the_time_derivative_of_the_trajectory(formulation):
    torch.manual_seed(0)
    trajectory = Pinn(formulation=formulation).build(solve_task(load_problem(CHAIN))).double()
    t = torch.tensor([[0.01], [1.0], [9.0]], dtype=torch.float64)
    ahead, behind = (trajectory.with_rate(t + h)[0] for h in (1e-6, -1e-6))
    torch.testing.assert_close(trajectory.with_rate(t)[1], (ahead - behind) / 2e-6)


def test_adaptive_weights_even_out_the_gradients_and_survive_a_zero_one():
    method = AdaptivePinn(rule="equal-norms", rebalance_every=1, hidden="4x1")
    trainer = trainer_of(method, CHAIN)
    terms = trainer.descent.weights[0].sum() * torch.tensor([1.0, 100.0, 0.0])
    for step in range(200):
        trainer.loss(terms, step)
    np.testing.assert_allclose(trainer.balance, [10, 0.1, 1], rtol=1e-4)


def test_the_authors_rule_weights_by_the_largest_gradient_over_the_mean_weighted_one():
    trainer = trainer_of(
        AdaptivePinn(rule="max-over-mean", rebalance_every=10, hidden="4x1"), CHAIN
    )
    first, bias, last, _ = trainer.descent.weights
    # The largest gradient is 400, of the second term. The first's means by layer are 8 and 0.
    terms = torch.stack([8 * first.sum() + 1e6 * bias.sum(), 400 * last[0, 0], 0 * last.sum()])
    for step in range(10):
        trainer.loss(terms.double(), step)
    np.testing.assert_allclose(trainer.balance, [0.9 + 0.1 * 400 / 4, 1, 1])
    for step in range(0, 1000, 10):
        trainer.loss(terms.double(), step)
    np.testing.assert_allclose(trainer.balance, [10, 1, 1], rtol=1e-6)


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
    trainer = trainer_of(method, CHAIN)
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
    slow, rows = np.array([[0.5, 0.5], [-0.1, 0.2]]), np.arange(2)
    residuals, pullback = trainer.equations(rows, slow, np.zeros((2, 2)))
    units = trainer.equations.units[rows]
    np.testing.assert_allclose(-residuals / units, slow[:, :1] * [-3 / 2003, 3 / 2003])
    np.testing.assert_allclose(-pullback([0, 1] / units)[0], [[3 / 2003, 0]] * 2, atol=1e-12)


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
    monkeypatch.setattr(
        "harness.runs.run.reduced_solution", lambda answer, qss: answer.states * np.nan
    )
    monkeypatch.setattr("methods.parts.solve.pinn.roots.PATIENCE", 150)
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


def test_a_jump_out_of_a_singular_start_has_a_residual():
    trainer = trainer_of(StiffPinn(hidden="4x1", steps=1), "pollu")
    trajectory, first = trainer.trajectory, torch.arange(1)
    before = trainer.residuals(first)
    is_co = torch.tensor(trajectory.slow == trajectory.task.species.index("CO"))
    gate = trajectory.coordinates(trainer.times[0])[2]
    trajectory.network.last.bias.data += (is_co / gate).float()  # a jump by the scale of CO
    # No rate depends on CO. The bridge is a tenth of tau long, and a residual is per tau + t.
    assert (trainer.residuals(first) - before).sum().item() == pytest.approx(11)


@pytest.mark.parametrize(
    ("problem", "method"),
    [
        ("rober", Pinn(hidden="4x2")),
        ("rober", Pinn(hidden="4x2", steps=1)),  # too short a training to compile for
        ("rober", Pinn(hidden="4x2", formulation="authors")),
        (INTERMEDIATE, StiffPinn(hidden="4x2")),
        (CHAIN, PreconditionedPinn(hidden="4x2")),
    ],
)
def test_the_written_out_gradient_is_that_of_finite_differences(problem, method):
    torch.manual_seed(0)
    trajectory = method.build(solve_task(load_problem(problem))).double()
    trajectory.network.last.bias.data[:] = -0.3  # so that some species are below zero
    trainer = method.trainer(method, trajectory, quiet_monitor())
    if trainer.preconditioner:
        trainer.preconditioner.refresh_if_due(0)
    points, weights = torch.arange(0, 2500, 500), tuple(trajectory.parameters())
    assert torch.autograd.gradcheck(lambda *_: trainer.residuals(points), weights, fast_mode=True)


def test_compiled_kinetics_are_those_of_the_gas():
    task = solve_task(load_problem("h2-ignition"))
    compiled, random = for_training(task.system, 1000), np.random.default_rng(0)
    t, y = np.zeros(3), task.initial + task.change * random.random((3, len(task.initial))) / 10
    assert compiled is not task.system
    np.testing.assert_allclose(compiled.rhs(t, y), task.system.rhs(t, y), rtol=1e-9)
    among = np.array([4, 2])
    ours, plain = (system.jacobian_among(among, t, y) for system in (compiled, task.system))
    np.testing.assert_allclose(ours, plain, rtol=1e-9)


@pytest.mark.parametrize(("steepness", "has_nodes"), [(1, True), (15, True), (1000, False)])
def test_nodes_give_the_outputs_and_gradients_of_the_network_itself(steepness, has_nodes):
    torch.manual_seed(0)
    network, points = GeluCurve("16x2", 2).double(), torch.arange(1, 1000, 2)
    network.inner[0].weight.data *= steepness
    x = torch.linspace(-16, 0, 1000, dtype=torch.float64)[:, None]
    nodes = ThroughNodes(network, x)
    ours, plain = nodes.with_slope(points), network.with_slope(x[points])
    assert (nodes.matrix is not None) == has_nodes
    ours, plain = (with_gradients(network, *outputs) for outputs in (ours, plain))
    torch.testing.assert_close(ours, plain, atol=1e-9, rtol=1e-9)
