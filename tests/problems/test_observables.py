"""Observables, unknown starts, noise and steady states, against closed forms."""

import re

import numpy as np
import pytest
import torch
from samples import holds, one_reaction, run_here
from scipy import stats

from harness.tracks.registry import TRACKS
from methods.contract import Method
from methods.parts.learn.simulator import Simulator
from methods.parts.learning.fitted_mechanism import FittedMechanism
from problems.data.observations import learn_task
from problems.errors import InputError
from problems.problem import load_problem
from problems.readers.toml import to_toml
from problems.tasks import Need

EXCHANGE = 'equation = "A <=> B", k = "k1", kr = "k2"'
PARAMETERS = '[parameters]\nk1 = 0.8\nk2 = 0.6\nscale = 1.0\ny = "scale * A + 0.1"\n'
EVERYTHING = """
sigma = { A = 0.5, y = "sd + 0.1 * y" }
noise_scale = { y = "log10" }
unknown = { k2 = { bounds = [0, 1], scale = "linear" }, sd = 0.2, other = 3, B1 = 1.5 }
[[learn.experiments]]
conditions = { B = "B1" }
preequilibration = { k1 = 0.3, A = 2 }
data.t = [inf, 1, 2, 2]
data.y = [0.9, 7.0, 3.0, nan]
data.scale = [nan, 10, "other", nan]
data.A = [nan, 1.1, nan, 1.0]
data."sigma(A)" = [nan, nan, nan, 0.2]
[[learn.experiments]]
data = { t = [0], A = [1.1] }
"""
DATA = "\ndata = { t = [1, 2], A = [0.7, 0.5] }"


def exchange(learn, tables="", top="t_end = 10"):
    rest = f"{tables}\n{PARAMETERS}[learn]\nholdout = 0\n{learn}"
    return one_reaction(EXCHANGE, top=top, rest=rest)


class Unfitted(Method):
    name, track = "unfitted", "learn"

    def build(self, task):
        return FittedMechanism(task)


class Coping(Unfitted):
    copes_with = frozenset(Need)


def test_the_likelihood_is_that_of_the_closed_form(problem_file):
    start = 2 * 0.5 / (0.3 + 0.5)
    end = (start + 1.5) * 0.5 / 1.3
    a = end + (start - end) * np.exp(-1.3 * np.array([1, 2, np.inf]))
    y = np.array([10, 3, 1]) * a + 0.1
    expected = -(
        stats.lognorm.logpdf([7, 3, 0.9], np.log(10) * (0.2 + 0.1 * y), scale=y).sum()
        + stats.norm.logpdf([1.1, 1.0, 1.1], [*a[:2], 1], [0.5, 0.2, 0.5]).sum()
    )
    path = problem_file(exchange(EVERYTHING))
    task = learn_task(load_problem(path))
    assert task.likelihood.negative_log(*Simulator(task)(task.guesses)) == pytest.approx(expected)
    path.write_text(to_toml(load_problem(path).definition))
    scores = run_here(path, Coping()).fields["scores"]
    assert scores["negative_log_likelihood"] == pytest.approx(expected)


def test_torch_gives_the_same_likelihood_and_its_gradient(problem_from):
    task = learn_task(problem_from(exchange(EVERYTHING)))

    def negative_log(x):
        setups = [task.setup(experiment, task.values_at(x)) for experiment in task.experiments]
        stack = torch.stack if torch.is_tensor(x) else np.stack
        initial, parameters = (
            stack(part)[task.experiment_of_row] for part in zip(*setups, strict=True)
        )
        return task.likelihood.negative_log(initial + initial[:, [1, 0]] / 3, parameters)

    x = torch.full((4,), 0.1, dtype=torch.float64, requires_grad=True)
    assert negative_log(x).item() == pytest.approx(negative_log(np.full(4, 0.1)))
    assert torch.autograd.gradcheck(negative_log, x)


def test_readings_without_a_sigma_share_the_likeliest(problem_from):
    task = learn_task(problem_from(exchange("unknown.k1 = 1" + DATA)))
    states, parameters = Simulator(task)(task.guesses)
    errors = states[:, 0] - [0.7, 0.5]
    expected = -stats.norm.logpdf(errors, 0, np.sqrt(np.mean(errors**2))).sum()
    assert task.likelihood.negative_log(states, parameters) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("learn", "need"),
    [
        ("unknown.k1 = 1\nsigma.A = 0.1" + DATA, None),
        ('unknown.k1 = 1\n[[learn.experiments]]\nconditions.A = "2 * k2"' + DATA, None),
        ("unknown.k1 = 1" + DATA.replace("A", "y"), Need.OBSERVABLES),
        ('unknown.k1 = 1\nobserved = ["y"]', Need.OBSERVABLES),
        ("unknown.A = 1" + DATA, Need.UNKNOWN_STARTS),
        ("unknown.k1 = 0" + DATA, Need.LINEAR_UNKNOWNS),
        (
            'unknown.a = 1\n[[learn.experiments]]\nconditions.k1 = "a"' + DATA,
            Need.LINKED_CONDITIONS,
        ),
        ('unknown.k1 = 1\nnoise_scale = "log"' + DATA, Need.NOISE_MODEL),
        ('unknown.k1 = 1\nsigma.A = "0.1 * A"' + DATA, Need.NOISE_MODEL),
        ("unknown.k1 = 1" + DATA.replace("A =", '"sigma(A)" = [1, 2], A ='), Need.NOISE_MODEL),
        ("unknown.k1 = 1" + DATA.replace("2]", "inf]"), Need.STEADY_STATES),
    ],
)
def test_a_method_is_skipped_on_what_it_does_not_cope_with(problem_from, learn, need):
    task = learn_task(problem_from(exchange(learn)))
    assert task.needs == ({need} if need else set())
    assert TRACKS["learn"].declines(Unfitted(), task) == (
        need and f"it does not handle {need.value}"
    )
    assert TRACKS["learn"].declines(Coping(), task) is None


def test_nominal_values_are_withheld_unless_asked_for(problem_file):
    path = problem_file(exchange("unknown.k1.bounds = [1e-4, 1]" + DATA))
    task = learn_task(load_problem(path))
    assert task.guesses == pytest.approx([1e-2])
    assert not holds(task, 0.8)
    assert learn_task(load_problem(path, {"learn.nominal": 1})).guesses == [0.8]


def test_a_sampled_link_does_not_hand_the_truth_to_the_surrogate(problem_file):
    learn = 'unknown.k2 = 2\ntimes = [1]\n[[learn.experiments]]\nconditions.B = "k2"'
    text = exchange(learn).replace('kr = "k2"', "kr = 1")
    assert not holds(learn_task(load_problem(problem_file(text))), 0.6)
    assert run_here(problem_file(text), Coping()).fields["scores"]["nrmse_major"] > 0.5


@pytest.mark.parametrize(("observed", "signed"), [("B", ()), ("A", ("A",))])
def test_only_the_readings_show_that_the_truth_goes_below_zero(problem_from, observed, signed):
    rest = f'[parameters]\nk = 2\n[learn]\nunknown.k = 0.5\nobserved = ["{observed}"]'
    problem = problem_from(one_reaction('equation = "A -> B", rate = "k"', rest=rest))
    assert (problem.model.signed, learn_task(problem).signed) == (("A",), signed)


@pytest.mark.parametrize(
    ("learn", "cause"),
    [
        ("unknown.k1.bounds = [1, inf]" + DATA, "a guess, or finite bounds"),
        ("unknown.scale = 1" + DATA, "no reading does"),
        ('unknown.A = { guess = 1, depends_on = "time" }' + DATA, "cannot depend on time"),
        ("unknown.k1.bounds = [1, 2]\nnominal = true" + DATA, "nominal value, 0.8"),
        ("unknown.k1 = 1\nnominal = true", "for measured data"),
        ("unknown.k1 = 1" + DATA.replace("A", "k2"), "k2 is a constant of the equations"),
        ("unknown.k1 = 1" + DATA.replace("A", "yy"), "Did you mean 'y'"),
        ("unknown.k1 = 1" + DATA.replace("0.7", '"k2"'), "expected numbers, not 'k2'"),
        ("unknown.k1 = 1" + DATA.replace("[1, 2]", "[0, 0]"), "a time after the start"),
        ('unknown.k1 = 1\nnoise_scale = "log"' + DATA.replace("0.7", "0"), "greater than 0"),
        ("unknown.k1 = 1\nsigma.A = 0" + DATA, "sigma: A: it must be greater than 0"),
        ("unknown.k1 = 1\nsigma.B = 1" + DATA, "A is observed; add it"),
        ('unknown.k1 = 1\n[[learn.experiments]]\nconditions.A = "-k2"' + DATA, "start at -0.6"),
        ('unknown.k1 = 1\n[[learn.experiments]]\nconditions.k2 = "2 * k2"' + DATA, "circular"),
    ],
)
def test_mistakes_are_named(problem_from, learn, cause):
    with pytest.raises(InputError, match=cause):
        learn_task(problem_from(exchange(learn)))


@pytest.mark.parametrize("rtol", [1e-5, 1e-9])
@pytest.mark.parametrize(("equation", "k"), [("2 A -> B", 1), ("A -> 0.5 B", 1e-6)])
def test_a_slow_approach_is_followed_to_the_steady_state(problem_from, equation, k, rtol):
    rest = f"[learn]\nholdout = 0\nunknown.k = {k}\ndata = {{ t = [inf], B = [2] }}"
    task = learn_task(problem_from(one_reaction(f'equation = "{equation}", k = "k"', rest=rest)))
    np.testing.assert_allclose(Simulator(task, rtol)(task.guesses)[0], [[0, 0.5]], atol=1e-7)


def test_a_model_that_never_settles_diverges(problem_file):
    rest = "[learn]\nholdout = 0\nunknown.k = 1\ndata = { t = [inf], A = [2] }"
    path = problem_file(one_reaction('equation = "-> A", k = "k"', rest=rest))
    assert run_here(path, Coping()).fields["reason"] == "it reaches no steady state"


def test_a_start_rule_follows_the_fit_into_predict_and_the_table(cli, problem_file, tmp_path):
    a = 3 * 0.6 / 1.4 + (2 - 3 * 0.6 / 1.4) * np.exp(-1.4 * np.array([0.5, 1, 2]))
    learn = (
        f"unknown.k2 = 1\nunknown.total = 1\ndata = {{ t = [0.5, 1, 2], y = {(a + 0.1).tolist()} }}"
    )
    rules = '[at_start]\nA = "2 * total / 3"\nB = "total / 3"'
    path = problem_file(exchange(learn, rules, 't_end = 2\ncolumns = ["B", "y"]'))
    result = cli(
        "run",
        "--problem",
        path,
        "--method",
        "least-squares",
        "--out",
        tmp_path / "out",
        "--no-figures",
    )
    assert "negative_log_likelihood" in result.out
    assert re.search(r"^total +3 \+/- ", result.out, re.MULTILINE)
    (run,) = (tmp_path / "out" / "runs").iterdir()
    assert cli("predict", run, "--times", "0").csv().iloc[0].tolist() == pytest.approx([0, 1, 2.1])
