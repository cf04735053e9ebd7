"""The generated solver, against closed forms and the checked reference."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import CHAIN, chain_solution, hub_mechanism, one_reaction

from problems.problem import Problem, load_problem
from problems.schema.definition import Definition
from problems.solvers import reference
from problems.solvers.batches import TrajectoryError, TrajectorySolver
from problems.solvers.integrate import integrate
from problems.solvers.rosenbrock import jobs, machine_code, step
from problems.solvers.rosenbrock.sparse_lu import SparseLu, updated
from problems.solvers.settings import SolverSettings


def solved(model, times, rtol, atol, **varied):
    """By the generated solver alone."""
    times, atol = np.array(times, float), np.full(len(model.initial), atol)
    values = np.column_stack([np.empty((1, 0))] if not varied else list(varied.values()))
    starts = model.starts(list(varied), values)
    solve = TrajectorySolver(model, times, SolverSettings(rtol, atol))
    solve._by_cvode = lambda *start: pytest.fail(f"it could not finish from {start}")
    return solve(*starts)


def test_every_function_has_the_value_that_numpy_gives(problem_from):
    positive = np.array([5e-324, 1e-310, 1e-200, 0.3, 0.7071, 1, 1 + 1e-9, 1.4143, 2, 7e5, 1e300])
    wide = np.array([-800, -707.9, -30, -1e-9, 0, 0.3466, 0.35, 1, 88, 500, 700])
    small = np.linspace(-0.9, 0.9, 11)
    expected = {"log(p)": np.log(positive), "exp(w)": np.exp(wide), "p^0.3": positive**0.3}
    expected |= {"sqrt(p)": positive**0.5, "floor(w)": np.floor(wide), "abs(w)": np.abs(wide)}
    expected |= {
        "where(w, s, 2)": np.where(wide > 0, small, 2),
        "min(w, s)": np.minimum(wide, small),
    }
    for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "atanh"):
        expected[f"{name}(s)"] = getattr(np, name)(small)
    reactions = [f'{{ equation = "-> Y{i}", rate = "{f}" }}' for i, f in enumerate(expected)]
    species = ", ".join(f"Y{i} = 0" for i in range(len(expected)))
    model = problem_from(
        f"t_end = 1\nreactions = [{', '.join(reactions)}]\nspecies = {{ {species} }}\n"
        "parameters = { p = 1, w = 1, s = 0.5 }"
    ).model
    integrals = solved(model, [1], 1e-3, 1e-300, p=positive, w=wide, s=small)[:, 0]
    for column, (formula, values) in zip(integrals.T, expected.items(), strict=True):
        np.testing.assert_allclose(column, values, rtol=2e-13, atol=1e-310, err_msg=formula)


@pytest.mark.parametrize(
    ("rate", "step", "exact"),
    [
        ("A * (1 - A)", 0.05, lambda t: 1 / (1 + 9 * np.exp(-t))),
        ("200 * A * cos(200 * t)", 4e-4, lambda t: 0.1 * np.exp(np.sin(200 * t))),
    ],
)
def test_its_order_is_four_at_and_between_steps(problem_from, rate, step, exact):
    model = problem_from(one_reaction(f'equation = "-> A", rate = "{rate}"', "A = 0.1")).model
    times = np.linspace(0, 1, 998)
    coarse, fine = (
        np.abs(solved(replace(model, max_step=h), times, 0.9, 1e9)[0, :, 0] - exact(times)).max()
        for h in (step, step / 2)
    )
    assert np.log2(coarse / fine) == pytest.approx(4, abs=0.5)


def test_a_stiff_decay_is_damped_the_more_the_stiffer_it_is(problem_from):
    model = problem_from(
        one_reaction('equation = "A ->", k = "k"', "A = 1", rest="[parameters]\nk = 1")
    ).model
    rates = np.geomspace(1e-2, 1e14, 33)
    # The first step ends at the first time, and these tolerances accept every step.
    left = np.abs(solved(model, [1e-3, 1], 0.9, 1e9, k=1e3 * rates)[:, 0, 0])
    assert (left <= np.minimum(1, 20 / rates + 1e-14)).all()


@pytest.mark.parametrize(
    "name", ["rober", "pollu", "hires", "orego", "e5", "lotka-volterra", "h2-ignition"]
)
def test_it_agrees_with_the_reference_on_the_catalog(name):
    if name == "h2-ignition":
        pytest.importorskip("cantera")
    problem = load_problem(name)
    answer = problem.answer()
    states = solved(problem.model, problem.grid, 1e-10, 1e-16 * (answer.peak + 1e-30))[0]
    assert answer.worst_nrmse(states, answer.changing) < 1e-7


SIDES = st.lists(st.sampled_from("ABCDE"), min_size=1, max_size=2)


@settings(max_examples=8)
@given(st.lists(st.tuples(SIDES, SIDES, st.floats(-2, 6)), min_size=4, max_size=9))
def test_it_agrees_with_the_reference_on_random_mechanisms(steps):
    # No step makes more molecules than it takes, so nothing blows up.
    reactions = [
        {"equation": f"{' + '.join(left)} -> {' + '.join(right[: len(left)])}", "k": 10**power}
        for left, right, power in [(["A"], ["B"], 0), *steps]
    ]
    species = {"A": 1, "B": 0.1, "C": 0, "D": 0.5, "E": 0}
    problem = Problem(
        Definition(name="p", t_end=5, points=30, reactions=reactions, species=species)
    )
    states = solved(problem.model, problem.grid, 1e-9, 1e-13)[0]
    np.testing.assert_allclose(states, problem.solution_at(problem.grid), atol=1e-7)


def test_lanes_do_not_disturb_each_other():
    model, times, rates = load_problem(CHAIN).model, np.linspace(0, 5, 40), np.geomspace(1, 1e6, 37)
    states = solved(model, times, 1e-8, 1e-12, k1=rates)
    np.testing.assert_allclose(states, [chain_solution(times, k) for k in rates], atol=1e-7)
    np.testing.assert_array_equal(states[20], solved(model, times, 1e-8, 1e-12, k1=rates[20:21])[0])


def test_two_tables_of_lanes_give_what_one_does(monkeypatch):
    model, times, rates = load_problem(CHAIN).model, np.linspace(0, 5, 9), np.geomspace(1, 1e6, 150)
    in_one = solved(model, times, 1e-6, 1e-9, k1=rates)
    monkeypatch.setattr(machine_code, "LONG_STEP", 0)
    monkeypatch.setattr(machine_code, "_KNOWN", {})
    monkeypatch.setattr(machine_code, "_machine_code", machine_code.MachineCode)
    np.testing.assert_array_equal(solved(model, times, 1e-6, 1e-9, k1=rates), in_one)


def test_each_trajectory_gets_its_own_doses_at_a_late_start(problem_from):
    dose = 'equation = "-> A", rate = "100 * step(t - when) * step(when + 0.01 - t)"'
    top, rest = "t_start = 43200\nt_end = 43300", "[parameters]\nwhen = 43210"
    model = problem_from(one_reaction(dose, "A = 0", top, rest)).model
    amounts = solved(model, [43220, 43300], 1e-6, 1e-9, when=np.array([43210, 43250.5, 5e4]))
    np.testing.assert_allclose(amounts[..., 0], [[1, 1], [0, 1], [0, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("rate", "only_jumps"),
    [
        ("A * step(t - 0.5) + where(sin(t), A, 2) + floor(t)", True),
        ("where(t - 0.5, t, 1)", False),
        ("step(t - B)", False),
        ("mod(t, 0.3)", False),
    ],
)
def test_steps_are_unbounded_only_where_time_acts_by_known_jumps(problem_from, rate, only_jumps):
    system = problem_from(one_reaction(f'equation = "-> B", rate = "{rate}"')).model.system
    assert system.switches.drifts != only_jumps


def test_what_it_cannot_finish_goes_to_cvode(monkeypatch, problem_from):
    model, times = load_problem(CHAIN).model, np.linspace(0, 5, 6)
    starts, tolerances = model.starts(["k1"], np.array([[1.0], [3.0]])), (1e-9, np.full(3, 1e-12))
    monkeypatch.setattr(jobs, "MAX_STEPS", 1)
    solve = TrajectorySolver(model, times, SolverSettings(*tolerances, is_single=True))
    assert solve.first_try(*starts)[1] == [0, 1]
    np.testing.assert_allclose(solve(*starts)[1], chain_solution(times, 3.0), atol=1e-6)

    monkeypatch.undo()
    explosive = problem_from(one_reaction('equation = "2 A -> 3 A", k = 1', "A = 0.5")).model
    solve = TrajectorySolver(explosive, np.ones(1), SolverSettings(1e-6, np.full(1, 1e-9)))
    with pytest.raises(TrajectoryError) as failure:
        solve(np.array([[0.5], [2.0]]), np.empty((2, 0)))
    assert failure.value.row == 1


def test_an_lu_from_a_table_serves_the_reference_of_a_larger_mechanism(monkeypatch, problem_from):
    monkeypatch.setattr(step, "MOST_UNROLLED", 0)
    monkeypatch.setattr(reference, "_solve_twice", None)
    model, times = problem_from(hub_mechanism(32, 70)).model, np.geomspace(1e-4, 100, 7)
    truth = integrate(model, times, "LSODA", 1e-9, 1e-14)
    np.testing.assert_allclose(reference.checked_solution(model, times), truth, atol=1e-7)


def test_its_code_comes_from_the_cache(monkeypatch):
    first = solved(load_problem(CHAIN).model, [1], 1e-6, 1e-9)
    machine_code._machine_code.cache_clear()
    monkeypatch.setattr(machine_code, "_compile", None)
    np.testing.assert_array_equal(solved(load_problem(CHAIN).model, [1], 1e-6, 1e-9), first)


@given(st.integers(0, 1000))
def test_the_sparse_factors_solve_as_lapack_does(seed):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(9, 9)) * (random.random((9, 9)) < 0.3) + 9 * np.eye(9)
    entries = {entry: matrix[entry] for entry in map(tuple, np.argwhere(matrix).tolist())}
    lu, side = SparseLu(9, entries), random.normal(size=9)
    factors = updated(lu.factorisation(), [entries.get(entry, 0.0) for entry in lu.entries])
    np.testing.assert_allclose(
        updated(lu.substitution(), side, factors), np.linalg.solve(matrix, side)
    )


def test_a_full_row_and_column_come_last_and_fill_nothing_in():
    arrow = [(0, i) for i in range(30)] + [(i, 0) for i in range(30)]
    assert len(SparseLu(30, arrow).entries) == 30 + 2 * 29
