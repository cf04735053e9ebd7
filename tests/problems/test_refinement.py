"""The times between the scored ones, for trajectories with closed forms."""

import numpy as np
import pytest

from problems.cubics import cubic_terms
from problems.data.examples import ExampleSets
from problems.data.refinement import TOLERANCE, times_between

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


def refined(curve, grid, most=2000, suspects=()):
    tau, conditions = None if grid is LINEAR else 1.0, np.linspace(0, 1, 32)[:, None]

    def solve(t):
        return curve(t, conditions)[:, :, None]

    return times_between(grid, tau, np.array(suspects), solve, lambda *_: np.ones(1), most), tau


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
    sets = ExampleSets(problem, few=True)
    task = sets.task()
    expected = 0.01 + task.train.values.max() / 3000 * (1 - np.exp(-3))
    assert task.peak[0] == pytest.approx(expected, rel=1e-2)
