"""least-squares on instruments' signals, against fits to closed forms."""

import io
from itertools import count

import numpy as np
import pandas as pd
import pytest
from samples import ROOT, one_reaction, run_here
from scipy import optimize, stats

from harness.store import run_folders
from methods.least_squares import LeastSquares
from methods.parts.learn.constants_fit import ConstantsFit
from methods.parts.learn.simulator import Simulator
from problems.data.observations import learn_task

DECAY = 'equation = "A -> B", k = "k"'
TIMES = np.linspace(0.25, 5, 20)
NOISE = np.random.default_rng(0).standard_normal(len(TIMES))


def data(**columns):
    lists = (f"{name} = {np.asarray(column).tolist()}" for name, column in columns.items())
    return f"data = {{ {', '.join(lists)} }}\n"


def decay(parameters, learn, top="t_end = 5"):
    rest = f"[parameters]\n{parameters}\n[learn]\nholdout = 0\n{learn}"
    return one_reaction(DECAY, top=top, rest=rest)


@pytest.fixture
def fit(problem_file):
    def run(text):
        outcome = run_here(problem_file(text), LeastSquares(starts=8))
        assert outcome.fields["status"] == "ok", outcome.fields["reason"]
        constants = pd.read_csv(io.BytesIO(outcome.files[run_folders.PARAMETERS])).set_index("name")
        return constants, outcome.fields

    return run


@pytest.mark.parametrize(("size", "guess"), [(1.0, 0.1), (1e6, 0), (1e-6, 0)])
def test_a_scale_and_a_negative_offset_in_any_unit(fit, size, guess):
    def signal(t, k, scale, offset):
        return size * (scale * np.exp(-k * t) + offset)

    readings = signal(TIMES, 0.7, 30, -4) + 0.2 * size * NOISE
    learn = f"unknown = {{ k = 0.1, scale = 1, offset = {guess} }}\n" + data(t=TIMES, y=readings)
    ours, fields = fit(decay('y = "scale * A + offset"', learn))
    values, covariance = optimize.curve_fit(signal, TIMES, readings, [1, 20, -1], [size] * 20)
    units = np.array([1, size, size])
    np.testing.assert_allclose(ours.value, values * units, rtol=1e-4)
    np.testing.assert_allclose(ours.std_error, covariance.diagonal() ** 0.5 * units, rtol=1e-2)
    assert fields["notes"] == {}


@pytest.mark.parametrize(
    ("keys", "density"),
    [
        ('sigma.A = "s"', lambda y, a, s: stats.norm.logpdf(y, a, s)),
        ('sigma.A = "0.005 + s * A"', lambda y, a, s: stats.norm.logpdf(y, a, 0.005 + s * a)),
        ('sigma.A = "s"\nnoise_scale = "log"', lambda y, a, s: stats.lognorm.logpdf(y, s, scale=a)),
    ],
)
def test_estimated_noise_and_an_unknown_start_are_the_likeliest(fit, keys, density):
    readings = 2 * np.exp(-0.7 * TIMES) * (1 + 0.1 * NOISE)
    learn = f"unknown = {{ k = 0.1, A = 1, s = 1e-4 }}\n{keys}\n" + data(t=TIMES, A=readings)
    ours, fields = fit(decay("", learn))
    best = optimize.minimize(
        lambda v: -density(readings, v[1] * np.exp(-v[0] * TIMES), v[2]).sum(),
        [0.7, 2, 0.1],
        method="Nelder-Mead",
        tol=1e-8,
    )
    np.testing.assert_allclose(ours.value, best.x, rtol=1e-3)
    assert fields["scores"]["negative_log_likelihood"] == pytest.approx(best.fun, abs=1e-5)
    assert fields["scores"]["conservation_error"] < 1e-9


def test_it_names_what_the_data_leave_open(fit):
    unknown = "{ k = 1, A = 1, scale = 1, idle = 1, c = { guess = 1, bounds = [0.5, 2] } }"
    readings = 2 * np.exp(-0.7 * TIMES) + 0.4 + 0.01 * NOISE
    signal = 'y = "scale * A + c + idle * step(t - 9)"'
    ours, fields = fit(decay(signal, f"unknown = {unknown}\n" + data(t=TIMES, y=readings)))
    assert fields["notes"] == {
        "not determined by the data": "idle",
        "determined only in combination": "A with scale",
        "at a bound": "c",
    }
    assert np.isinf(ours.std_error[["A", "scale", "idle"]]).all()
    assert ours.std_error.k < 0.1


def test_the_example_in_the_docs(fit):
    page = (ROOT / "docs" / "learning.md").read_text(encoding="utf-8")
    ours, _ = fit(page.split("```toml")[2].partition("```")[0])
    np.testing.assert_allclose(ours.value[:3], [0.7, 2, -0.1], atol=0.06)


def test_a_sampled_ratio_that_starts_infinite(fit):
    ours, _ = fit(decay('k = 0.7\ny = "A / B"', 'unknown.k = 1\nobserved = ["y"]'))
    assert ours.value.k == pytest.approx(0.7, rel=1e-5)


def test_an_offset_of_zero_is_determined_beside_large_readings(fit):
    learn = "unknown = { k = 1, offset = 0 }\n" + data(t=TIMES, y=1e9 * np.exp(-0.7 * TIMES))
    _, fields = fit(decay('y = "1e9 * A + offset"', learn))
    assert fields["notes"] == {}


def test_an_unknown_dose(fit):
    amount = np.exp(-0.7 * TIMES) + 3 * np.exp(-0.7 * (TIMES - 2.1)) * (TIMES > 2.1)
    top = 't_end = 5\nevents = [{ at = [2.1], set = { A = "A + dose" } }]'
    ours, _ = fit(decay("", "unknown = { k = 0.1, dose = 1 }\n" + data(t=TIMES, A=amount), top))
    np.testing.assert_allclose(ours.value, [0.7, 3], rtol=1e-5)


def test_many_starts_find_the_frequency_that_the_guess_misses(problem_from):
    readings = np.sin(7 * TIMES) * np.exp(-0.2 * TIMES) + 0.01 * NOISE
    learn = "unknown.w = { guess = 2, bounds = [1, 10] }\n" + data(t=TIMES, y=readings)
    task = learn_task(problem_from(decay('k = 0.2\ny = "A * sin(w * t)"', learn)))
    search = ConstantsFit(task, count())
    assert task.values_at(search.descend(np.zeros(1)))[0] < 5
    search.search()
    assert task.values_at(search.best)[0] == pytest.approx(7, rel=1e-2)


@pytest.mark.parametrize(
    ("rate", "total"),
    [
        ("k * exp(-k * t)", lambda k: 1.0),
        ("2 * k * (exp(-k * t) - exp(-2 * k * t))", lambda k: 1.0),
        ("exp(-(k * (t - 3.3))^2)", lambda k: np.pi**0.5 / k),
    ],
)
def test_a_batch_misses_no_short_input(problem_from, rate, total):
    rest = "[learn]\nholdout = 0\nunknown.k = 1\n" + data(t=[5], A=[1])
    text = one_reaction(f'equation = "-> A", rate = "{rate}"', "A = 0", "t_end = 5", rest)
    k = np.array([[10.0], [1e3], [1e7]])
    states, _ = Simulator(learn_task(problem_from(text)), 1e-6)(k)
    np.testing.assert_allclose(states[:, 0], total(k), rtol=1e-4)
