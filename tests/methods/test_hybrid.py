import io

import numpy as np
import pytest
from samples import CHAIN, chain_solution, one_reaction, run_here

from harness.store import run_folders
from methods.hybrid_node import HybridNode
from methods.initial_guess import InitialGuess
from methods.parts.learn.shooting import MultipleShooting
from problems.data.observations import learn_task


def curves(outcome):
    return np.load(io.BytesIO(outcome.files[run_folders.PREDICTIONS]))


def test_the_initial_guess_is_the_mechanism_with_the_guess():
    stored = curves(run_here(CHAIN, InitialGuess()))
    np.testing.assert_allclose(
        stored["predicted"], chain_solution(stored["times"], k2=2), atol=1e-7
    )


def test_a_constant_is_recovered_through_torchdiffeq():
    outcome = run_here(CHAIN, HybridNode(steps=300))
    assert outcome.fields["notes"] == {"integrator": "torchdiffeq"}
    np.testing.assert_allclose(curves(outcome)["learned_parameters"], 0.5, rtol=1e-4)
    assert outcome.fields["scores"]["nrmse_unseen"] < 1e-4


def test_rober_k3_is_recovered_through_the_rosenbrock_integrator():
    outcome = run_here("rober", HybridNode(steps=400))
    assert outcome.fields["notes"] == {"integrator": "rosenbrock"}
    np.testing.assert_allclose(curves(outcome)["learned_parameters"][100:], 1e4, rtol=2e-2)
    assert outcome.fields["scores"]["nrmse_major"] < 2e-3


@pytest.mark.parametrize(
    ("depends_on", "law"), [("time", "1 + 2 * t"), ("state", "3 / (1 + 2 * A)")]
)
def test_a_varying_parameter_is_recovered(problem_file, depends_on, law):
    rest = f"""[parameters]
        k = "{law}"
        [learn]
        unknown = {{ k = {{ guess = 1, depends_on = "{depends_on}" }} }}"""
    path = problem_file(one_reaction('equation = "A -> B", k = "k"', rest=rest))
    stored = curves(run_here(path, HybridNode(steps=600)))
    errors = stored["learned_parameters"] / stored["true_parameters"] - 1
    assert np.sqrt(np.mean(errors**2)) < 3e-2  # the best constant is over 20% off


def test_a_guess_that_blows_up_is_a_diverged_run(problem_file):
    rest = "[parameters]\nk = 0.1\n[learn]\nunknown = { k = 2 }"
    path = problem_file(one_reaction('equation = "2 A -> 3 A", k = "k"', rest=rest))
    fields = run_here(path, InitialGuess()).fields
    assert fields["status"] == "diverged"
    assert "gave up" in fields["reason"]


def test_the_gradient_is_exact_on_long_intervals_with_a_poor_guess(problem_from):
    problem = problem_from("""t_end = 100
        reactions = [{ equation = "A -> 2 B", k = "k" }, { equation = "2 B -> C", k = 1e5 }]
        species = { A = 1, B = 0, C = 0 }
        parameters = { k = 0.05 }
        learn = { unknown = { k = 2 }, times = [1, 5, 20, 50, 100] }""")
    model = HybridNode().build(learn_task(problem))
    shooting = MultipleShooting(model)
    shooting.calibrate(progress=0)
    loss = shooting.loss()
    loss.backward()
    model.offset.data += 1e-7
    difference = (shooting.loss() - loss).item() / 1e-7
    assert model.offset.grad.item() == pytest.approx(difference, rel=1e-2)
