"""The trained methods on observables, unknown starts and noise models."""

import numpy as np
import pytest
import torch
from samples import chain_solution, quiet_monitor, run_here

from methods.hybrid_node import HybridNode
from methods.initial_guess import InitialGuess
from methods.neural_ode import NeuralOde
from methods.parts.learn.free_run_loss import AnchoredShooting
from problems.data.observations import learn_task

TIMES = np.array([0, 0.5, 1, 2, 4])
SIGNAL = np.array([2.1, 1.6, 1.3, 0.9, 0.4])
CHAIN = """t_end = 4
    reactions = [{ equation = "A -> B", k = "k1" }, { equation = "B -> C", k = "k2" }]
    species = { A = 1, B = 0, C = 0 }
    parameters = { k1 = 1, k2 = 0.5, signal = "offset + 2 * A + B" }
"""
EVERYTHING = f"""{CHAIN}
    [learn]
    holdout = 0
    unknown = {{ k1 = 1.5, A = 0.8, offset = -0.1, second = 0.7, sd = 0.3 }}
    sigma = {{ signal = "sd" }}
    noise_scale = "log"
    [[learn.experiments]]
    data = {{ t = {TIMES.tolist()}, signal = {SIGNAL.tolist()} }}
    [[learn.experiments]]
    conditions = {{ A = "second", k2 = "second / 2" }}
    data = {{ t = {TIMES.tolist()}, signal = {SIGNAL.tolist()} }}
"""
PLAIN = CHAIN.replace('"offset + ', '"')


def test_the_anchored_gradient_is_that_of_the_likelihood(problem_from):
    task = learn_task(problem_from(EVERYTHING))
    model = HybridNode().build(task)
    shooting = AnchoredShooting(model, grow_horizon=False)
    shooting.calibrate(progress=1)
    shooting.loss().backward()

    def loss(x):
        k1, first, offset, second, sd = task.values_at(x)
        runs = [first * chain_solution(TIMES, k1), second * chain_solution(TIMES, k1, second / 2)]
        errors = np.log((offset + np.array(runs) @ [2, 1, 0]) / SIGNAL)
        return np.mean((errors / sd) ** 2) + 2 * np.log(sd)

    slopes = [(loss(nudge) - loss(-nudge)) / 2e-6 for nudge in 1e-6 * np.eye(5)]
    np.testing.assert_allclose(model.offset.grad, slopes, rtol=1e-2)


def test_hybrid_node_learns_a_rate_that_varies_from_a_signal_with_an_unknown_start(problem_from):
    times = np.linspace(0, 2, 21)
    signal = 3 * np.exp(-0.3 * times - times**2 / 2)
    text = f"""t_end = 2
        reactions = [{{ equation = "A ->", k = "k" }}]
        species = {{ A = 1 }}
        parameters = {{ signal = "2 * A" }}
        [learn]
        unknown = {{ k = {{ guess = 1, depends_on = "time" }}, A = 1 }}
        data = {{ t = {times.tolist()}, signal = {signal.tolist()} }}"""
    model = HybridNode(steps=200).fit(learn_task(problem_from(text)), quiet_monitor())
    inner = np.array([0.5, 1.0])
    learned = model.learned_parameters(inner, model.predict(inner))["k"]
    np.testing.assert_allclose(learned, 0.3 + inner, rtol=0.1)
    assert model.predict(np.zeros(1))[0, 0] == pytest.approx(1.5, rel=0.01)
    assert model.predict(np.zeros(1), {"A": 4})[0, 0] == 4


def test_a_neural_ode_learns_its_start(problem_from):
    times = np.linspace(0, 4, 17)
    readings = f"t = {times.tolist()}, A = {(1.5 * np.exp(-times)).tolist()}"
    text = f"{PLAIN}[learn]\nunknown = {{ k1 = 1, A = 1 }}\ndata = {{ {readings} }}"
    torch.manual_seed(100)
    model = NeuralOde(steps=250).fit(learn_task(problem_from(text)), quiet_monitor())
    assert list(model.estimates()) == ["A"]
    assert model.predict(np.zeros(1))[0, 0] == pytest.approx(1.5, rel=0.05)


def test_what_a_method_cannot_do_is_skipped_with_the_reason(problem_file):
    path = problem_file(EVERYTHING + "preequilibration = {}")
    assert "steady states" in run_here(path, HybridNode()).fields["reason"]
    assert "formulas of the species" in run_here(path, NeuralOde()).fields["reason"]
    assert run_here(path, InitialGuess()).fields["status"] == "ok"
    tutorial = run_here(problem_file(EVERYTHING), HybridNode(formulation="tutorial"))
    assert "tutorial" in tutorial.fields["reason"]
