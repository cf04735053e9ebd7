import pickle
import tomllib

import numpy as np
import pytest
from samples import AWKWARD, CHAIN, DATA, chain_solution, one_reaction

from problems.data.hints import solve_task
from problems.problem import _say_signed, load_problem
from problems.solvers import reference

PUBLISHED = tomllib.loads((DATA / "published_solutions.toml").read_text())


@pytest.mark.parametrize("name", PUBLISHED)
def test_every_species_matches_the_published_solution_to_8_digits(cli, name):
    table = cli("reference", name, "--times", ",".join(PUBLISHED[name])).csv()
    np.testing.assert_allclose(table.iloc[:, 1:], list(PUBLISHED[name].values()), rtol=1e-8, atol=0)


def test_lotka_volterra_keeps_its_invariant_and_its_orbit_runs_twice_as_fast_after_t_10(cli):
    doubled = cli("reference", "lotka-volterra", "--times", "0,5,10,15,20").csv()
    x, y = doubled["x"], doubled["y"]
    assert np.ptp(x - np.log(x) + 4 / 3 * y - 2 / 3 * np.log(y)) < 1e-9
    constants = [f"--param=p{i}={p}" for i, p in enumerate([2 / 3, 4 / 3, 1, 1], 1)]
    steady = cli("reference", "lotka-volterra", "--times", "0,5,10,20,30", *constants).csv()
    np.testing.assert_allclose(doubled[["x", "y"]], steady[["x", "y"]], rtol=1e-8)


def test_times_come_back_in_the_order_given_with_changed_parameters(cli):
    table = cli("reference", CHAIN, "--times", "3, 0,1,3", "--param", "k2=4").csv()
    assert list(table.columns) == ["t", "A", "B", "C"]
    expected = chain_solution(np.array([3.0, 0, 1, 3]), k2=4)
    np.testing.assert_allclose(table[["A", "B", "C"]], expected, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("daily-push", "--times 24,2160", {"X": [10, 900]}),
        ("noon", "--times 43300", {"A": [3.678794e11], "C": [5.966200e11]}),
        ("saturated", "--times 300 --param Km=1e-12", {"B": [0]}),
        ("zero-order", "--times 25,300", {"B": [0.5, 0]}),
        (
            "fractional-orders",
            "--times 25",
            {"W": [1.139992e-12], "N": [4.03031e-17], "V": [2.61122e-27]},
        ),
    ],
)
def test_awkward_problems_have_their_known_values(cli, name, options, expected):
    result = cli("reference", AWKWARD / f"{name}.toml", *options.split())
    for species, values in expected.items():
        np.testing.assert_allclose(result.csv()[species], values, rtol=2e-6, atol=1e-35)


@pytest.mark.parametrize("name", ["square-pulse", "smooth-pulse"])
def test_a_short_pulse_is_not_stepped_over(cli, name):
    table = cli("reference", AWKWARD / f"{name}.toml", "--times", "1000").csv()
    assert (table.A + table.B)[0] == pytest.approx(1, rel=1e-8)


@pytest.mark.parametrize(
    ("inflow", "outflow", "expected"),
    [
        ("0.005", "0.02 * step(B - 0.3)", [0.7, 0.3, 0.3]),
        ("0.005", "where(step(B) * step(A), 0.02, 0)", [0.7, 0, 0]),
        ("1e-4 * t", "0.02 * step(B)", [0.62, 0, 0.5]),
    ],
)
def test_a_species_slides_along_its_switch_while_both_sides_lead_there(
    cli, problem_file, inflow, outflow, expected
):
    both = f'equation = "-> B", rate = "{inflow}" }}, {{ equation = "B ->", rate = "{outflow}"'
    path = problem_file(one_reaction(both, "A = 1\nB = 1", "t_end = 300"))
    table = cli("reference", path, "--times", "20,150,300").csv()
    np.testing.assert_allclose(table.B, expected, rtol=1e-7, atol=1e-20)


def test_a_species_that_the_equations_take_below_zero_is_signed_and_keeps_its_rates(problem_from):
    both = 'equation = "A ->", rate = "0.1" }, { equation = "-> B", rate = "1 / (1 + A^2)"'
    problem = problem_from(one_reaction(both, top="t_end = 20"))
    assert solve_task(problem).signed == ("A",)
    np.testing.assert_allclose(problem.reference(np.array([20.0])), [[-1, 5 * np.pi]], rtol=1e-8)

    early = problem.changed({"t_end": 5})
    assert early.model.signed == ()
    np.testing.assert_allclose(early.reference(np.array([20.0])), [[-1, 5 * np.pi]], rtol=1e-8)
    assert load_problem(AWKWARD / "saturated.toml").model.signed == ()


def test_a_species_below_zero_in_a_corner_of_the_range_is_signed(problem_from):
    text = one_reaction('equation = "A -> B", rate = "0.1"', top="t_end = 5")
    assert problem_from(text + "[emulate]\nvary = { A = [0.3, 1] }").model.signed == ("A",)


def test_a_signed_species_is_named_once_and_before_a_worker_gets_the_problem(caplog):
    _say_signed.cache_clear()  # another test may have loaded it in this process
    sent = [pickle.dumps(load_problem(AWKWARD / "below-zero.toml")) for _ in range(2)]
    assert caplog.text.count("take A below zero") == 1
    assert vars(pickle.loads(sent[0]))["model"].signed == ("A",)


@pytest.mark.parametrize(("rate", "amount"), [("step(t)", 1), ("abs(t)", 0.5), ("step(t^2)", 1)])
def test_a_switch_at_the_very_start(problem_from, rate, amount):
    problem = problem_from(one_reaction(f'equation = "-> B", rate = "{rate}"'))
    assert problem.reference(np.ones(1))[0, 1] == pytest.approx(amount)


@pytest.mark.parametrize(
    ("seeding", "start", "most_species"),
    [("", 1e-30, 30), ("", 1e-30, 1), ('}, { equation = "A -> B", k = 1e-30', 0.0, 1)],
)
def test_growth_from_a_trace(problem_from, monkeypatch, seeding, start, most_species):
    monkeypatch.setattr(reference, "MOST_SPECIES", most_species)
    reactions = f'equation = "A + B -> 2 B", k = 1 {seeding}'
    model = problem_from(one_reaction(reactions, f"A = 1\nB = {start}", "t_end = 100")).model
    times = np.array([60.0, 70])
    states = reference.checked_solution(model, times)
    np.testing.assert_allclose(states[:, 1], 1 / (1 + 1e30 * np.exp(-times)), rtol=1e-6)


@pytest.mark.parametrize(
    ("events", "killing", "most_species"),
    [('{ at = 5, set.X = "X * exp(-46)" }', "0", 30), ("", "47 * step(t - 4) * step(5 - t)", 0)],
)
def test_growth_from_a_later_trace(problem_from, monkeypatch, events, killing, most_species):
    monkeypatch.setattr(reference, "MOST_SPECIES", most_species)
    problem = problem_from(f"""t_end = 100
reactions = [
  {{ equation = "X -> 2 X", k = 1 }},
  {{ equation = "2 X -> X", k = 1 }},
  {{ equation = "X ->", k = "{killing}" }},
]
species = {{ X = 1 }}
events = [{events}]
""")
    late, trough = problem.grid > 5, np.exp(-46) * (1 if events else 46 / 47)
    exact = 1 / (1 + np.exp(5 - problem.grid[late]) / trough)
    np.testing.assert_allclose(problem.reference(problem.grid)[late, 0], exact, rtol=1e-6)


def test_two_traces_that_feed_each_other_grow_back_beside_one_that_dies_out(problem_from):
    problem = problem_from("""t_end = 150
reactions = [
  { equation = "X -> X + Y", k = 2 },
  { equation = "Y -> X", k = 1 },
  { equation = "2 X -> X", k = 2 },
  { equation = "D ->", k = 30 },
]
species = { X = 1, Y = 2, D = 1 }
events = [{ at = 5, set = { X = "X * 1e-40", Y = "Y * 1e-40" } }]
""")
    np.testing.assert_allclose(problem.reference(np.array([150.0]))[0], [1, 2, 0], atol=1e-8)


def test_once_the_budget_is_spent_compiled_solvers_take_over(monkeypatch):
    times, model = np.array([0, 360.0]), load_problem("orego").model
    usual = load_problem("orego").solution_at(times)
    monkeypatch.setattr(reference, "MOST_EVALUATIONS", 1000)
    rhs, calls = model.system.precise_rhs, []
    monkeypatch.setattr(model.system, "precise_rhs", lambda *a: calls.append(1) or rhs(*a))
    np.testing.assert_allclose(reference.checked_solution(model, times), usual, rtol=1e-8)
    assert len(calls) == 1000


def test_chaos_has_no_reference(problem_from, monkeypatch):
    monkeypatch.setattr(reference, "MOST_EVALUATIONS", 1000)
    lorenz = problem_from("""t_end = 200
        signed = ["x", "y", "z"]
        species = { x = 1, y = 1, z = 1 }
        reactions = [
          { equation = "-> x", rate = "10 * (y - x)" },
          { equation = "-> y", rate = "x * (28 - z) - y" },
          { equation = "-> z", rate = "x * y - 8 / 3 * z" },
        ]""")
    with pytest.raises(reference.NoReferenceError, match=r"1,000 evaluations.*may be chaotic"):
        lorenz.reference(np.array([200.0]))


def test_a_solution_that_blows_up_is_refused_before_any_run(cli, problem_file, tmp_path):
    path = problem_file(one_reaction('equation = "2 A -> 3 A", k = 1', top="t_end = 2"))
    message = cli("run", "--problem", path, "--out", tmp_path / "out").refusal()
    assert "no reference solution" in message
    assert "blows up" in message
    assert " 0.9999" in message or "t = 1 " in message
    assert not (tmp_path / "out").exists()


def test_solvers_that_disagree_give_no_reference(monkeypatch):
    integrate = reference.integrate

    def biased(model, times, solver, *rest):
        return integrate(model, times, solver, *rest) * (1.0001 if solver == "Radau" else 1)

    monkeypatch.setattr(reference, "integrate", biased)
    with pytest.raises(reference.NoReferenceError, match="disagree"):
        load_problem(CHAIN).reference(np.array([0.123]))


def test_the_cache_serves_only_the_same_problem_and_survives_damage(monkeypatch, tmp_path):
    monkeypatch.setenv("STIFFBENCH_CACHE", str(tmp_path))
    solves, solve = [], reference.checked_solution
    monkeypatch.setattr(reference, "checked_solution", lambda *a: solves.append(1) or solve(*a))
    times = np.array([1.0])

    first = load_problem(CHAIN).reference(times)
    np.testing.assert_array_equal(load_problem(CHAIN).reference(times), first)
    assert len(solves) == 1
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    zeroed = whole.replace(first.tobytes(), bytes(first.nbytes))
    for damaged in (b"", zeroed, whole.replace(b"'shape'", b"(shape'"), whole[:-40] + bytes(40)):
        path.write_bytes(damaged)
        np.testing.assert_array_equal(load_problem(CHAIN).reference(times), first)
    assert len(solves) == 5
    changed = load_problem(CHAIN, {"k1": 2}).reference(times)
    np.testing.assert_allclose(changed, chain_solution(times, k1=2), rtol=1e-9)
