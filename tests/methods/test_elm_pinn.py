from itertools import pairwise

import numpy as np
import pytest
from samples import CHAIN, SMALL_PROBLEMS, chain_solution, one_reaction, quiet_monitor, run_here
from scipy.stats import poisson

from methods.elm_pinn import ElmPinn
from methods.parts.solve.windows.window_steps import GaussNewtonStep
from problems.data.hints import solve_task
from problems.problem import load_problem
from problems.solvers.integrate import SOLVERS
from problems.tasks import SolveTask


@pytest.mark.parametrize("seed", [100, 101])
@pytest.mark.parametrize("problem", [n for n in SMALL_PROBLEMS if not n.endswith("-stirred")])
def test_one_set_of_defaults_solves_the_whole_catalog(problem, seed):
    assert run_here(problem, ElmPinn(), seed).fields["scores"]["nrmse_all"] < 1e-7


def test_it_matches_a_closed_form_anywhere_and_calls_no_solver(monkeypatch):
    task = solve_task(load_problem(CHAIN))
    for name in list(SOLVERS):
        monkeypatch.delitem(SOLVERS, name)
    times = np.sort(np.random.default_rng(0).uniform(0, 10, 500))
    predicted = ElmPinn().fit(task, quiet_monitor()).predict(times)
    np.testing.assert_allclose(predicted, chain_solution(times), atol=1e-8)


@pytest.mark.parametrize(
    ("reaction", "species", "t_end"),
    [
        ('equation = "A + B -> 2 B", k = 1', "A = 1\nB = 1e-15", 60),
        (
            'equation = "A -> B", k = "1e-5 * max(0, sin(2 * pi * t / 86400))"',
            "A = 1\nB = 0",
            259200,
        ),
        ('equation = "-> B", rate = "exp(-((t - 500) / 2)^2)"', "A = 1\nB = 0", 1000),
        ('equation = "A -> B", rate = "A / (1e-6 + A)"', "A = 1\nB = 0", 2),
        ('equation = "0.5 A -> B", k = 1', "A = 1\nB = 0", 10),
    ],
    ids=["tiny seed", "day and night", "pulse", "saturation", "fractional order"],
)
def test_awkward_kinetics(problem_file, reaction, species, t_end):
    path = problem_file(one_reaction(reaction, species, f"t_end = {t_end}"))
    fields = run_here(path, ElmPinn()).fields
    assert fields["status"] == "ok", fields["reason"]
    assert fields["scores"]["nrmse_all"] < 1e-5


def test_it_ends_at_its_work_cap():
    assert run_here("rober", ElmPinn(max_windows=3)).fields["status"] == "timeout"


def test_a_large_system_is_solved_without_the_matrix_of_all_weights(problem_from, monkeypatch):
    """A chain of equal steps, whose species follow Poisson's distribution."""
    names = [f"S{i}" for i in range(40)]
    steps = ", ".join(f'{{ equation = "{a} -> {b}", k = 1 }}' for a, b in pairwise(names))
    species = "\n".join(f"{name} = {int(name == 'S0')}" for name in names)
    model = problem_from(f"t_end = 5\nreactions = [{steps}]\n[species]\n{species}").model
    task = SolveTask(**vars(model), t_first=0.1, peak=np.ones(40), change=np.ones(40), qss=())
    monkeypatch.delattr(GaussNewtonStep, "linearised")
    times = np.linspace(0, 5, 20)
    predicted = ElmPinn(rtol=1e-5).fit(task, quiet_monitor()).predict(times)
    np.testing.assert_allclose(predicted, poisson.pmf(np.arange(40), times[:, None]), atol=1e-6)
