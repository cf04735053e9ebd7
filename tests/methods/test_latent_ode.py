"""latent-ode against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import DECAY, chain_solution, quiet_monitor
from scipy.linalg import expm

from harness.runs.run import seed_everything
from methods.latent_ode import LatentOde, draws, thin_out
from methods.parts.emulate.latent_model import SPEED, cubic_matrix
from problems.data.examples import ExampleSets
from problems.problem import load_problem

#: A is nearly gone by the first scored time, and B lasts 100,000 times as long.
FAST_START = """reactions = [{ equation = "A -> B", k = "k1" }, { equation = "B -> C", k = 5e-5 }]
species = { A = 1.0, B = 0.0, C = 0.0, IDLE = 3.0 }
parameters = { k1 = 5.0 }
emulate = { vary = { k1 = [2.5, 10.0] }, train = 40, validation = 8 }
t_start = 5
t_end = 100005
points = 30
"""


@pytest.fixture(scope="module")
def decay():
    return ExampleSets(load_problem(DECAY)).task()


@pytest.mark.parametrize("grid", ["", "t_first = 6"], ids=["linear", "logarithmic"])
def test_it_follows_a_transient_before_the_first_scored_time(problem_from, grid):
    task = ExampleSets(problem_from(FAST_START + grid)).task()
    seed_everything(100)
    model = LatentOde(steps=400, batch=32).fit(task, quiet_monitor())
    since = np.array([0, 0.03, 0.1, 0.3, 2, 2e4, 1e5])
    for k1 in (3.0, 8.0):
        predicted = model.predict(5 + since, {"k1": k1})
        np.testing.assert_allclose(predicted[:, :3], chain_solution(since, k1, 5e-5), atol=0.08)
        np.testing.assert_allclose(predicted[:, :3].sum(axis=1), 1, atol=3e-6)
        assert list(predicted[:, 3]) == [3] * len(since)


@pytest.mark.parametrize("is_exporting", [False, True])
@torch.no_grad()
def test_a_linear_latent_ode_follows_its_exponential(decay, monkeypatch, is_exporting):
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: is_exporting)
    model, matrix = LatentOde(latent=2, intervals=12).build(decay), np.array([[-1, 2], [-2, 0]])
    model.rates = torch.nn.Linear(2, 2, bias=False)
    model.rates.weight.copy_(torch.tensor(matrix / SPEED))
    readings = torch.tensor([0, 0.03, 0.5, 0.71, 1])
    x = model.inputs(decay.validation)
    found = cubic_matrix(model.knots, readings) @ model.paths(x)
    starts = model.encoder(x.float()).numpy()
    true = np.stack([starts @ expm(matrix * s).T for s in readings.numpy()], axis=1)
    np.testing.assert_allclose(found, true, atol=1e-4 * np.abs(starts).max())


@pytest.mark.parametrize("stops", [0, 12])
@torch.no_grad()
def test_chunks_give_what_the_exported_module_does(decay, stops):
    model = LatentOde().build(decay)
    model.stops = torch.linspace(0, 1, stops)
    values = np.random.default_rng(0).uniform(0.5, 1.5, (2500, 2))
    whole, _ = model(torch.tensor(values), torch.tensor(decay.times[:8]))
    np.testing.assert_allclose(model.predict_many(decay.times[:8], values), whole, atol=1e-5)


def test_it_decodes_fewer_times_only_where_the_error_allows(decay):
    seed_everything(100)
    model = LatentOde(steps=30, batch=32).fit(decay, quiet_monitor())
    assert 0 < len(model.stops) <= 24

    def predicted():
        return model.predict_many(decay.resolved_times, decay.validation.values)

    # Examples that it hits exactly leave no room for the error of cubics.
    thinned, model.stops = predicted(), torch.empty(0)
    np.testing.assert_allclose(thinned, exact := predicted(), atol=0.02)
    is_scored = np.isin(decay.resolved_times, decay.times)
    own = replace(decay.validation, states=exact[:, is_scored], states_between=exact[:, ~is_scored])
    model.task = replace(decay, validation=own)
    thin_out(model)
    assert len(model.stops) == 0


def test_fronts_are_drawn_more_often_and_count_no_more_for_it(decay):
    odds, importance = draws(decay)
    scored = np.isin(decay.resolved_times, decay.times)
    counts = (odds * importance**2)[:, scored]
    np.testing.assert_allclose(counts, counts[0, 0], rtol=1e-5)
    assert (odds[:, scored][:, 45] > 2 * odds[:, scored][:, 3]).all()


def test_a_trace_below_single_precision_spoils_nothing(problem_from):
    text = FAST_START.replace("k = 5e-5", "k = 1e-55")
    task = ExampleSets(problem_from(text), is_smoke=True).task()
    assert 0 < task.peak[2] < 1e-45
    model = LatentOde(steps=2).fit(task, quiet_monitor())
    assert np.isfinite(model.predict(task.times)).all()


def test_the_first_step_is_a_straight_line(decay):
    start, middle, end = LatentOde().build(decay).predict(decay.resolved_times[1] * np.r_[0:1:3j])
    np.testing.assert_allclose(middle, (start + end) / 2, atol=1e-6)
