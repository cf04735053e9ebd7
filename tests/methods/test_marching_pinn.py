from dataclasses import replace

import numpy as np
import pytest
from samples import (
    CHAIN,
    chain_solution,
    hub_mechanism,
    one_reaction,
    quiet_monitor,
    run_here,
)

from harness.runs.run import seed_everything
from methods.collocation import PolynomialCollocation
from methods.marching_pinn import MarchingPinn
from methods.parts.solve.windows.bases import Polynomials, RandomLayer
from methods.parts.solve.windows.layers import Layers, Pass
from methods.registry import all_methods
from problems.data.hints import solve_task
from problems.problem import load_problem
from problems.solvers.integrate import SOLVERS

either_basis = pytest.mark.parametrize("kind", [MarchingPinn, PolynomialCollocation])


def predicted(method, task, times):
    seed_everything(0)
    return method.fit(task, quiet_monitor()).predict(times)


@pytest.mark.parametrize("problem", ["rober", "e5", "lotka-volterra"])
def test_one_set_of_defaults_solves_stiff_and_oscillating_problems(problem):
    assert run_here(problem, MarchingPinn()).fields["scores"]["nrmse_all"] < 1e-6


@either_basis
def test_it_matches_a_closed_form_anywhere_and_calls_no_solver(kind, monkeypatch):
    for name in list(SOLVERS):
        monkeypatch.delitem(SOLVERS, name)
    task = solve_task(load_problem(CHAIN, {"solve.hints": 0}))
    times = np.sort(np.random.default_rng(0).uniform(0, 10, 500))
    found = predicted(kind(), task, times)
    np.testing.assert_allclose(found, chain_solution(times), atol=1e-7)


@either_basis
def test_it_stops_where_a_trigger_turns(kind, problem_from):
    top = 't_end = 2\nevents = [{ when = "0.5 - A", set = { A = 1 } }]'
    task = solve_task(problem_from(one_reaction('equation = "A -> B", k = 1', top=top)))
    times = np.linspace(0, 2, 50)
    found = predicted(kind(), task, times)[:, 0]
    np.testing.assert_allclose(found, np.exp(-(times % np.log(2))), atol=1e-7)


@pytest.mark.parametrize(
    "switches",
    [{}, {"windows": False, "steps": 5}, {"windows": False, "steps": 5, "optimiser": "adam"}],
    ids=str,
)
@pytest.mark.parametrize("frozen", [False, True])
def test_every_hidden_weight_is_trained_unless_frozen(switches, frozen):
    method = MarchingPinn(**switches, frozen=frozen)
    surrogate = method.fit(solve_task(load_problem(CHAIN)), quiet_monitor())
    drawn = method.basis().draw(np.random.default_rng(0))
    assert set(surrogate.hidden.numpy()[-1] == drawn) == {frozen}
    trained = surrogate.parameter_count() - surrogate.output_weights.numel()
    assert trained == (0 if frozen else surrogate.hidden.numel())


@pytest.mark.parametrize("basis", [Polynomials(6), RandomLayer(5), Layers([3, 4, 2], 2.0)])
def test_a_basis_starts_at_zero_and_its_slopes_match_differences(basis):
    weights, x = basis.draw(np.random.default_rng(0)), np.linspace(-1, 1, 7)
    at, later, earlier = (basis.at(weights, x + shift) for shift in (0, 1e-6, -1e-6))
    np.testing.assert_allclose(at.slopes, (later.values - earlier.values) / 2e-6, atol=1e-7)
    assert at.values.shape == (7, basis.count)
    np.testing.assert_allclose(at.values[0], 0, atol=1e-90)


def test_the_derivatives_by_hand_match_differences():
    random, layers, x = np.random.default_rng(0), Layers([3, 4, 2], 2.0), np.linspace(-1, 1, 5)
    weights, outer = layers.draw(random), random.normal(size=(3, 2))
    at, nudge = Pass(layers, weights, x), 1e-6 * random.normal(size=layers.trained)
    up, down = (Pass(layers, weights + own / 2, x) for own in (nudge, -nudge))
    changes = np.array([up.values - down.values, up.slopes - down.slopes])
    np.testing.assert_allclose(at.sensitivities(outer) @ nudge, changes @ outer, atol=1e-13)
    pulls = random.normal(size=changes.shape)
    assert at.gradient(*pulls) @ nudge == pytest.approx((pulls * changes).sum(), rel=1e-6)


@pytest.mark.parametrize(
    ("switches", "most_error"),
    [
        ({"optimiser": "adam"}, 1e-2),
        ({"precondition": False}, 1e-4),
        ({"hints": True}, 1e-6),
        ({"windows": False, "steps": 40}, 1e-3),
        ({"windows": False, "optimiser": "adam", "precondition": False, "steps": 600}, 3e-2),
    ],
    ids=str,
)
def test_each_side_of_a_switch_solves_an_easy_problem(switches, most_error):
    assert run_here(CHAIN, MarchingPinn(**switches)).fields["scores"]["nrmse_major"] < most_error


def test_on_a_reduced_system_it_reaches_the_floor():
    scores = run_here("rober", MarchingPinn(qss="listed")).fields["scores"]
    assert scores["nrmse_major"] == pytest.approx(scores["qss_floor"], rel=0.01)


def test_an_unfinished_run_is_a_timeout_unless_its_last_state_is_held():
    assert run_here("rober", MarchingPinn(steps=20)).fields["status"] == "timeout"
    assert run_here("rober", MarchingPinn(max_work=1e6)).fields["status"] == "timeout"
    held = run_here("rober", MarchingPinn(steps=20, hold=True)).fields
    assert 0.1 < held["scores"]["nrmse_major"] < 1
    assert "ended at t =" in held["notes"]["held"]


def test_it_declines_a_network_that_is_too_large(problem_from):
    task = solve_task(problem_from(hub_mechanism(30, 30)).changed({"solve.hints": 0}))
    assert MarchingPinn().declines(task) is None
    assert "too many for one window" in MarchingPinn(hidden="64x2").declines(task)


SMOKE = [
    kind(**kind.profiles.get("smoke", {}))
    for name, kind in all_methods().items()
    if name in ("marching-pinn", "collocation", "elm-pinn", "pinn", "scipy-bdf", "constant")
]


@pytest.mark.parametrize(
    "method",
    [*SMOKE, MarchingPinn(), MarchingPinn(hints=True), MarchingPinn(qss="listed", rtol=1e-3)],
    ids=lambda method: method.name,
)
def test_a_method_says_truly_whether_it_uses_hints(method):
    problem = load_problem("rober")
    task, without = solve_task(problem), solve_task(problem.changed({"solve.hints": 0}))
    misled = replace(task, peak=task.peak / 100, change=task.change / 100, auto_qss=("A",))
    pair = (predicted(method, own, problem.grid) for own in (misled, without))
    assert np.array_equal(*pair) != method.uses_hints(task)
    assert not method.uses_hints(without)
