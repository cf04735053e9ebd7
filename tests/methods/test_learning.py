"""The learn track's methods on measured, noisy and incomplete data."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from samples import CHAIN, DATA, chain_solution, one_reaction, quiet_monitor, run_here
from scipy import optimize

from harness.store import run_folders
from methods.hybrid_node import HybridNode
from methods.least_squares import LeastSquares
from methods.neural_ode import NeuralOde
from methods.parts.learn.free_run_loss import AnchoredShooting
from methods.parts.learn.hybrid_model import HybridModel
from problems.data.observations import learn_task
from problems.problem import load_problem

NOISY_CHAIN = CHAIN.read_text() + 'noise = 0.02\nobserved = ["A", "C"]\n'


def fitted(outcome):
    return pd.read_csv(io.BytesIO(outcome.files[run_folders.PARAMETERS])).set_index("name")


def test_least_squares_finds_the_published_fit_of_alpha_pinene(cli, tmp_path):
    call = ("run", "--problem", "alpha-pinene", "--method", "least-squares")
    assert "in-sample" in cli(*call, "--param", "learn.holdout=0", "--out", tmp_path).out
    run = pd.read_csv(tmp_path / "runs.csv").iloc[0]
    assert run.sum_of_squares == pytest.approx(19.872, abs=1e-3)
    values = pd.read_csv(tmp_path / run.run / "parameters.csv").value
    np.testing.assert_allclose(values, [5.926e-5, 2.963e-5, 2.05e-5, 2.745e-4, 4e-5], rtol=1e-2)


@pytest.mark.parametrize("sigma", [None, [0.01, 0.1, 0.03]])
def test_values_and_standard_errors_are_those_of_a_fit_to_the_closed_form(tmp_path, sigma):
    times, starts = np.linspace(0.5, 8, 12), [1.0, 3.0]

    def closed_form(_, k1, k2):
        return np.ravel([start * chain_solution(times, k1, k2) for start in starts])

    noisy = closed_form(None, 1, 0.5) + 0.02 * np.random.default_rng(0).standard_normal(72)
    text = CHAIN.read_text().partition("[parameters]")[0]
    text += "[learn]\nholdout = 0\nunknown = { k1 = 3, k2 = 0.1 }\n"
    text += "sigma = {{ A = {}, B = {}, C = {} }}\n".format(*sigma) if sigma else ""
    for start, readings in zip(starts, noisy.reshape(2, 12, 3), strict=True):
        pd.DataFrame(readings, pd.Index(times, name="t"), list("ABC")).to_csv(
            tmp_path / f"{start}.csv"
        )
        text += f'[[learn.experiments]]\ndata = "{start}.csv"\nconditions = {{ A = {start} }}\n'
    (tmp_path / "two.toml").write_text(text)

    ours = fitted(run_here(tmp_path / "two.toml", LeastSquares()))
    errors = np.tile(sigma or [1, 1, 1], 24)
    values, covariance = optimize.curve_fit(closed_form, None, noisy, [1, 0.5], errors)
    np.testing.assert_allclose(ours.value, values, rtol=1e-4)
    np.testing.assert_allclose(ours.std_error, np.sqrt(covariance.diagonal()), rtol=1e-2)


@pytest.mark.parametrize("guess", [1e-1, 1e19])
def test_least_squares_recovers_a_factor_that_is_ten_orders_of_magnitude_off(problem_file, guess):
    reaction = 'equation = "y ->", rate = "A * exp(-Ea / (8.314 * 500)) * y^2"'
    rest = f"[parameters]\nA = 1e9\nEa = 8e4\n[learn]\nunknown = {{ A = {guess} }}"
    path = problem_file(one_reaction(reaction, "y = 1", rest=rest))
    assert pytest.approx(1e9, rel=1e-5) == fitted(run_here(path, LeastSquares())).value.A


def test_constants_that_the_data_cannot_tell_apart_have_no_finite_error(problem_file):
    rest = "[parameters]\na = 1\nb = 2\n[learn]\nunknown = { a = 3, b = 3 }\nnoise = 0.01"
    path = problem_file(one_reaction('equation = "A -> B", k = "a * b"', rest=rest))
    assert (fitted(run_here(path, LeastSquares())).std_error > 100).all()


@pytest.mark.parametrize("method", [LeastSquares(), HybridNode(steps=200)], ids=lambda m: m.name)
@pytest.mark.parametrize("text", [CHAIN.read_text(), NOISY_CHAIN], ids=["exact", "noisy"])
def test_bounds_hold(problem_file, method, text):
    path = problem_file(text.replace("k2 = 2.0", "k2 = { guess = 2, bounds = [0.8, 5] }"))
    assert fitted(run_here(path, method)).value.k2 == pytest.approx(0.8, rel=1e-3)


def test_the_anchored_gradient_is_that_of_a_free_run(problem_from):
    task = learn_task(problem_from(NOISY_CHAIN))
    model = HybridNode().build(task)
    shooting = AnchoredShooting(model, grow_horizon=False)
    shooting.calibrate(progress=1)
    shooting.loss().backward()
    (experiment,) = task.experiments

    def loss(offset):
        errors = chain_solution(experiment.times, k2=2 * np.exp(offset)) - experiment.observations
        return np.nanmean(errors[1:] ** 2) / task.peak.max() ** 2

    assert shooting.whole_loss() == pytest.approx(loss(0), rel=1e-3)
    assert model.offset.grad.item() == pytest.approx((loss(1e-6) - loss(0)) / 1e-6, rel=1e-3)


def test_hybrid_node_copes_with_noise_and_an_unobserved_stiff_species():
    fields = run_here(DATA / "rober-unobserved.toml", HybridNode(steps=300)).fields
    assert fields["scores"]["nrmse_major"] < 1e-2


def test_the_corrective_term_stands_in_for_a_missing_reaction(problem_file):
    text = CHAIN.read_text().replace("unknown = { k2 = 2.0 }", 'missing_reactions = ["B=>C"]')
    path = problem_file(text)
    assert learn_task(load_problem(path)).system.parameter_names == ("k1",)
    assert run_here(path, HybridNode(steps=400)).fields["scores"]["nrmse_unseen"] < 1e-2
    assert run_here(path, LeastSquares()).fields["status"] == "skipped"


def test_a_neural_ode_follows_stiff_data_over_seven_decades():
    task = learn_task(load_problem("rober"))
    torch.manual_seed(100)
    model = NeuralOde(steps=800).fit(task, quiet_monitor())
    errors = (model.predict(task.times) - task.readings) / task.peak
    # B counts too, though it is 30,000 times smaller than A.
    assert (np.sqrt(np.mean(errors**2, axis=0)) < [3e-2, 0.1, 3e-2]).all()


@pytest.mark.parametrize(
    "method",
    [HybridNode(), HybridNode(formulation="tutorial"), NeuralOde()],
    ids=["hybrid", "tutorial", "black-box"],
)
def test_free_runs_are_the_same_with_and_without_gradients(problem_from, method):
    missing = 'missing_reactions = ["C -> A"]' * (method == HybridNode())
    problem = problem_from(f"""t_end = 1
        max_step = 0.1
        species = {{ A = 1, B = 0.2, C = 0 }}
        parameters = {{ a = 1, b = 2, c = 0.5, heat = 1 }}
        reactions = [
          {{ equation = "A -> B", k = "a * heat" }},
          {{ equation = "2 B -> C", k = "b + c * t" }},
          {{ equation = "C -> A", k = 1 }},
        ]
        [learn]
        {missing}
        experiments = [{{ conditions = {{ heat = 1 }} }}, {{ conditions = {{ heat = 2 }} }}]
        times = [0.5, 1]
        unknown.c = {{ guess = 1, scale = "linear" }}
        unknown.b = {{ guess = 1, depends_on = "time", bounds = [0.95, 1.05] }}
        unknown.a = {{ guess = 2, depends_on = "state" }}""")
    torch.manual_seed(0)
    model, times = method.build(learn_task(problem)), np.array([0.1, 0.3])
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    if missing:
        model.correction.offset.data += 6
    model.interim_rtol = 1e-4  # so loose that another Jacobian would give another result
    for is_stiff in (False, True):
        model.is_stiff.fill_(is_stiff)
        by_torch = model.simulate(times, {"heat": 1.2}).detach()
        np.testing.assert_allclose(model.predict(times, {"heat": 1.2}), by_torch, rtol=1e-8)


@pytest.mark.parametrize("text", [CHAIN.read_text(), NOISY_CHAIN], ids=["exact", "noisy"])
def test_a_model_that_turns_nan_ends_with_its_best_weights_and_a_reason(
    problem_file, monkeypatch, text
):
    usual = HybridModel.parameter_values

    def nan_below_one(self, t, y, known):
        values = usual(self, t, y, known)
        return torch.where(values[..., 1:] < 1, torch.nan, values)

    monkeypatch.setattr(HybridModel, "parameter_values", nan_below_one)
    monkeypatch.setattr("methods.hybrid_node.fit_constants", lambda *_: None)
    outcome = run_here(problem_file(text), HybridNode(steps=1000))
    assert outcome.fields["status"] == "ok"
    assert "best weights by training loss" in outcome.fields["reason"]
    assert 1 <= fitted(outcome).value.k2 < 1.5


def test_a_model_that_turns_stiff_changes_its_integrator(problem_file):
    text = CHAIN.read_text().replace("k2 = 0.5", "k2 = 1e5")
    fields = run_here(problem_file(text), HybridNode(steps=300)).fields
    assert (fields["status"], fields["notes"]["integrator"]) == ("ok", "rosenbrock")
    assert fields["scores"]["nrmse_major"] < 1e-3
