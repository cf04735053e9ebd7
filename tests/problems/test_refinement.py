"""The times between the scored ones, for trajectories with closed forms."""

import numpy as np
import pytest
from samples import DECAY

from problems.cubics import cubic_terms
from problems.data import examples
from problems.data.examples import ExampleSets
from problems.data.refinement import TOLERANCE, times_between
from problems.problem import Problem, load_problem

LINEAR = np.linspace(0, 100, 51)
LOGARITHMIC = np.append(0, np.geomspace(1, 100, 50))
EVERYWHERE = np.union1d(np.geomspace(1e-12, 100, 3000), np.linspace(0, 100, 20_001))
#: Of the times, and a column of conditions between 0 and 1.
CURVES = {
    "fast start": lambda t, c: np.exp(-1e8 * (1 + c) * t),
    "moving front": lambda t, c: np.tanh((t - 20 - 10 * c) / 0.5),
    "kink": lambda t, c: (t - 33.3).clip(min=0) * (1 + c) / 133,
    "fast restart": lambda t, c: np.exp(-1e4 * (1 + c) * (t - 40).clip(min=0)),
    "in step with the grid": lambda t, c: np.sin(np.pi * t / 2) ** 2 * (1 + c) / 2,
}


def refined(curve, grid, most=2000, suspects=(), jumps=examples.NO_TIMES):
    tau, conditions = None if grid is LINEAR else 1.0, np.linspace(0, 1, 32)[:, None]

    def solve(t):
        return curve(t, conditions)[:, :, None]

    found = times_between(grid, tau, np.array(suspects), solve, lambda *_: np.ones(1), most, jumps)
    return found, tau


def largest_error(curve, knots, tau, t=EVERYWHERE):
    unseen = np.array([[0.013], [0.5], [0.987]])
    terms = cubic_terms(np, knots, t, tau)
    return np.abs(sum(curve(knots[i], unseen) * own for i, own in terms) - curve(t, unseen)).max()


@pytest.mark.parametrize("grid", [LINEAR, LOGARITHMIC], ids=["linear", "logarithmic"])
@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
def test_cubics_follow_other_trajectories_at_any_time(curve, grid):
    between, tau = refined(curve, grid)
    assert largest_error(curve, grid, tau) > 20 * TOLERANCE
    assert largest_error(curve, np.union1d(grid, between), tau) < 5 * TOLERANCE


@pytest.mark.parametrize("grid", [LINEAR, LOGARITHMIC], ids=["linear", "logarithmic"])
def test_no_cubic_crosses_a_jump_and_few_times_hold_it(grid):
    """Near the start, on a knot, a rounding error from one, close together, and at the end."""
    doses = np.array([0.3, 20, 30 + 2e-14, 33.3, 33.31, 100])

    def curve(t, c):
        return np.exp(-t / (50 + 50 * c)) * (1 + np.searchsorted(doses, t, "right")) / 7

    between, tau = refined(curve, grid, jumps=np.nextafter(doses, 0))
    t = np.concatenate([EVERYWHERE, doses, np.nextafter(doses, 0), doses[:-1] + 1e-12, [30]])
    assert largest_error(curve, np.union1d(grid, between), tau, t) < 5 * TOLERANCE
    assert len(between) < 70


def test_jumps_that_move_use_up_no_times():
    def curve(t, c):
        return CURVES["fast start"](t, c) + (t > 20 + 10 * c)

    between, tau = refined(curve, LINEAR, jumps=None)
    assert (
        largest_error(curve, np.union1d(LINEAR, between), tau, EVERYWHERE[:2000]) < 10 * TOLERANCE
    )
    assert (between > 19).sum() < 20


def test_a_smooth_trajectory_gets_few_times():
    assert len(refined(lambda t, c: np.exp(-t / (50 + 50 * c)), LINEAR)[0]) <= 3


def test_too_few_times_go_to_the_largest_errors():
    def curve(t, c):
        return CURVES["fast start"](t, c) + 0.01 * np.sin(40 * t)

    between, tau = refined(curve, LINEAR, most=100)
    assert len(between) == 100
    assert largest_error(curve, np.union1d(LINEAR, between), tau) < 0.05


def test_a_pulse_that_leaves_no_trace_is_found_by_its_switches(problem_from):
    problem = problem_from("""t_end = 100
        reactions = [
          { equation = "-> A", rate = "30 + r * step(t - 33.301) * step(33.302 - t)" },
          { equation = "A ->", k = 3000 },
          { equation = "B ->", k = 0.01 },
        ]
        species = { A = 0.01, B = 1 }
        parameters = { r = 3000 }
        emulate = { vary = { r = [2000, 4000] } }""")
    sets = ExampleSets(problem, is_smoke=True)
    task = sets.task()
    expected = 0.01 + task.train.values.max() / 3000 * (1 - np.exp(-3))
    assert task.peak[0] == pytest.approx(expected, rel=1e-2)


def test_each_example_gets_a_close_up_where_shared_times_are_too_few(problem_from, monkeypatch):
    problem = problem_from("""t_end = 100
        points = 20
        reactions = [{ equation = "A + B -> 2 B", k = "k" }]
        species = { A = 1, B = 1e-15 }
        parameters = { k = 1 }
        emulate = { vary = { k = [0.6, 2] } }""")
    assert ExampleSets(problem, is_smoke=True).task().train.close_up is None
    monkeypatch.setattr(examples, "MOST_BETWEEN", 10)
    task, t = ExampleSets(problem, is_smoke=True).task(), np.linspace(0, 100, 2000)
    for (k,), (knots, states) in zip(task.train.values, task.trajectories(task.train), strict=True):
        found = sum(states[i, 1] * share for i, share in cubic_terms(np, knots, t, None))
        np.testing.assert_allclose(found, 1 / (1 + 1e15 * np.exp(-k * t)), atol=5e-3)


def test_the_last_digits_of_the_reference_do_not_reach_the_examples(tmp_path, monkeypatch):
    """They differ with the number of threads."""
    exact, found = Problem.solution_at, []
    for factor in (1 - 1e-13, 1 + 1e-13):
        monkeypatch.setenv("STIFFBENCH_CACHE", str(tmp_path / str(factor)))
        monkeypatch.setattr(Problem, "solution_at", lambda *at, factor=factor: exact(*at) * factor)
        found.append(ExampleSets(load_problem(DECAY), is_smoke=True).generate("train").states)
    np.testing.assert_array_equal(*found)
