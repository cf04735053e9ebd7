"""Each learner's optimum, against that of the closed form under SciPy's densities."""

import numpy as np
import pytest
from samples import quiet_monitor
from scipy import optimize, stats

from methods.crnn import Crnn
from methods.hybrid_node import HybridNode
from methods.least_squares import LeastSquares
from methods.parts.learn.free_run_loss import AnchoredShooting
from problems.data.observations import learn_task
from problems.errors import InputError

TIMES = np.linspace(0.25, 3, 12)
READINGS = 2 * np.exp(-0.7 * TIMES) + 0.02 * np.random.default_rng(0).standard_normal(12)
READINGS[4] += 0.5
LAPLACE = 'noise_distribution = "laplace"\n'
#: The keys of [learn] beside k's and A's guesses; the noise; and the prior of k, A and sd.
CASES = {
    "laplace noise": (LAPLACE + "sigma.A = 0.02", stats.laplace, None),
    "laplace noise of unknown size": (LAPLACE, stats.laplace, None),
    "normal prior": (
        "unknown.k.prior = { mean = 0.9, sigma = 0.05 }",
        stats.norm,
        lambda k, a, sd: stats.norm(0.9, 0.05).logpdf(k),
    ),
    "log-normal prior on a sigma": (
        'sigma.A = "sd"\nunknown.sd = { guess = 0.1, prior = '
        '{ distribution = "log-normal", mean = -4, sigma = 0.5 } }',
        stats.norm,
        lambda k, a, sd: stats.lognorm(0.5, scale=np.exp(-4)).logpdf(sd),
    ),
    "log-laplace prior": (
        'unknown.A.prior = { distribution = "log-laplace", mean = 0, sigma = 0.2 }',
        stats.norm,
        lambda k, a, sd: stats.loglaplace(5).logpdf(a),
    ),
    "laplace prior that holds": (
        'unknown.k.prior = { distribution = "laplace", mean = 0.7, sigma = 0.01 }',
        stats.norm,
        lambda k, a, sd: stats.laplace(0.7, 0.01).logpdf(k),
    ),
}


def decay(learn):
    return f"""t_end = 3
        reactions = [{{ equation = "A ->", k = "k" }}]
        species = {{ A = 1 }}
        [learn]
        holdout = 0
        data = {{ t = {TIMES.tolist()}, A = {READINGS.tolist()} }}
        unknown.k.guess = 1.2
        unknown.A.guess = 1.5
        {learn}"""


def cost(name, values):
    """With the likeliest sigma, unless it is stated or among the values."""
    learn, noise, prior = CASES[name]
    k, a, *rest = values
    errors = a * np.exp(-k * TIMES) - READINGS
    sd = rest[0] if rest else 0.02 if "sigma.A" in learn else noise.fit(errors, floc=0)[1]
    return -noise.logpdf(errors, scale=sd).sum() - (prior(k, a, sd) if prior else 0)


def likeliest(name, task):
    start = [0.7, 2, 0.1][: len(task.unknowns)]
    options = {"xatol": 1e-6, "fatol": 1e-8}
    return optimize.minimize(
        lambda v: cost(name, v), start, method="Nelder-Mead", options=options
    ).x


@pytest.mark.parametrize("name", CASES)
def test_least_squares_finds_the_likeliest(problem_from, name):
    task = learn_task(problem_from(decay(CASES[name][0])))
    fitted = LeastSquares(starts=0).fit(task, quiet_monitor())
    np.testing.assert_allclose(fitted.values, likeliest(name, task), rtol=3e-4)


@pytest.mark.parametrize("name", list(CASES)[1:4])
def test_the_networks_descend_the_same_cost(problem_from, name):
    task = learn_task(problem_from(decay(CASES[name][0])))
    model = HybridNode().build(task)
    shooting = AnchoredShooting(model, grow_horizon=False)
    shooting.calibrate(progress=1)
    shooting.loss().backward()
    slopes = optimize.approx_fprime(0 * task.guesses, lambda x: cost(name, task.values_at(x)))
    np.testing.assert_allclose(model.offset.grad, 2 * slopes / len(TIMES), rtol=1e-2)


@pytest.mark.parametrize("name", ["normal prior", "laplace noise"])
def test_crnn_honours_priors_and_laplace_noise(problem_from, name):
    task = learn_task(problem_from(decay(CASES[name][0] + "\nmissing_reactions = true")))
    estimates = Crnn(reactions=1).fit(task, quiet_monitor()).estimates()
    np.testing.assert_allclose([v for v, _ in estimates.values()], likeliest(name, task), rtol=1e-3)


def test_a_prior_alone_gives_the_error_of_what_the_data_leave_open(problem_from):
    text = decay("sigma.A = 0.1\nunknown.j = { guess = 1, prior = { mean = 2, sigma = 0.1 } }")
    task = learn_task(problem_from(text.replace('k = "k"', 'k = "k * j"')))
    fitted = LeastSquares(starts=0).fit(task, quiet_monitor())
    assert fitted.estimates()["j"] == pytest.approx((2, 0.1), rel=1e-3)


def test_what_varies_has_no_prior(problem_from):
    text = decay('unknown.k.depends_on = "time"\n' + CASES["normal prior"][0])
    with pytest.raises(InputError, match="a prior is for a constant"):
        problem_from(text)
