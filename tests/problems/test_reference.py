import tomllib

import numpy as np
import pytest
from samples import CHAIN, DATA, chain_solution, one_reaction

from problems.problem import load_problem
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
    ("pulse", "area"),
    [("step(t - 500) * step(500.001 - t)", 0.001), ("exp(-((t - 500) / 2)^2)", 2 * np.pi**0.5)],
)
def test_a_short_pulse_is_not_stepped_over(cli, problem_file, pulse, area):
    path = problem_file(one_reaction(f'equation = "-> B", rate = "{pulse}"', top="t_end = 1000"))
    assert cli("reference", path, "--times", "1000").csv()["B"][0] == pytest.approx(area, rel=1e-8)


def test_a_solution_that_blows_up_is_refused_before_any_run(cli, problem_file, tmp_path):
    path = problem_file(one_reaction('equation = "2 A -> 3 A", k = 1', top="t_end = 2"))
    message = cli("run", "--problem", path, "--out", tmp_path / "out").refusal()
    assert "no reference solution" in message
    assert "t = 0.9999" in message or "t = 1 " in message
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
    next(tmp_path.iterdir()).write_bytes(b"")
    np.testing.assert_array_equal(load_problem(CHAIN).reference(times), first)
    changed = load_problem(CHAIN, {"k1": 2}).reference(times)
    np.testing.assert_allclose(changed, chain_solution(times, k1=2), rtol=1e-9)
