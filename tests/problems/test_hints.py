import numpy as np
import pytest
from samples import AWKWARD, one_reaction

from problems.data.hints import solve_task
from problems.problem import load_problem
from problems.qssa.choice import short_lived
from problems.tasks.sizes import nearest_power_of_ten

#: X is a true trace, and so is Y, which only X makes. Nothing makes Z. P and Q are in equilibrium.
TEXT = """
t_end = 10
reactions = [
  { equation = "A + K -> B + K", k = 1 },
  { equation = "A -> X", k = 3e-15 },
  { equation = "X -> X + Y", k = 1e-6 },
  { equation = "Z -> B", k = 1e4 },
  { equation = "P -> Q", k = 1e3 },
  { equation = "Q -> P", k = 3e3 },
]
[species]
A = 3.1622776601683795
B = 0
K = 10
X = 0
Y = 0
Z = 0
P = 0.3
Q = 0.1
"""


def test_hints_are_the_powers_of_ten_as_written_to_the_last_bit():
    written = np.array([0.0, *(float(f"1e{n}") for n in range(-300, 300))])
    for factor in (0.4, 1, 3):
        assert nearest_power_of_ten(factor * written).tobytes() == written.tobytes()


@pytest.mark.parametrize("noise", [0, 1e-15, -1e-15])
def test_no_hint_or_candidate_flips_with_noise_in_the_reference(problem_from, monkeypatch, noise):
    problem = problem_from(TEXT)
    exact = problem.solution_at
    monkeypatch.setattr(problem, "solution_at", lambda t: exact(t) * (1 + noise) + 1e-10 * noise)
    task = solve_task(problem)
    assert task.peak.tolist() == [10, 10, 10, 1e-15, 1e-20, 0, 0.1, 0.1]
    assert task.change.tolist() == [10, 10, 0, 1e-15, 1e-20, 0, 0, 0]
    assert short_lived(problem.answer()) == ["A"]


NO_HINTS = {"solve.hints": 0}


@pytest.mark.parametrize("source", ["pollu", AWKWARD / "below-zero.toml"])
def test_a_task_without_hints_needs_no_solve(source, monkeypatch):
    problem = load_problem(source, NO_HINTS)
    for name in ("with_true_signs", "reference_solution", "choose_qss"):
        monkeypatch.delattr(f"problems.problem.{name}")
    task = solve_task(problem, with_auto_qss=True)
    assert (task.has_hints, task.auto_qss, task.signed) == (False, (), ())


def test_sizes_without_hints_follow_units_and_conserved_totals(problem_from):
    text = """
    t_end = 1
    temperature = "T"
    fixed = ["M"]
    reactions = [
      { equation = "E + S -> ES", k = 1, heat = 1 },
      { equation = "ES + M -> E + P + M", k = 1 },
      { equation = "-> P", k = 1 },
    ]
    species = { S = 2, E = 1e-3, ES = 0, P = 0, M = 1e9, T = 900 }
    solve = { hints = false }
    """
    task = solve_task(problem_from(text))
    assert task.peak.tolist() == [1, 1e-3, 1e-3, 1, 1e9, 1e3]
    assert task.change.tolist() == [1, 1e-3, 1e-3, 1, 0, 1e3]


def test_hints_part_only_the_hash_of_the_solve_track():
    usual, same, without = (
        load_problem("rober", changes).definition for changes in ({}, {"solve.hints": 1}, NO_HINTS)
    )
    assert usual.hash_on("solve") == same.hash_on("solve") == "b86cf2fad980906e"
    assert without.hash_on("solve") != usual.hash_on("solve")
    assert without.hash_on("learn") == usual.hash_on("learn")


def test_a_run_without_hints_is_stored_and_predicts(cli, tmp_path):
    call = ("run", "--problem", "rober", "--method", "pinn", "--profile", "smoke", "--no-figures")
    assert cli(*call, "--param", "solve.hints=0,1", "--jobs", 1, "--out", tmp_path).code == 0
    stored = []
    for folder in (tmp_path / "runs").iterdir():
        stored.append(np.load(folder / "predictions.npz")["predicted"])
        np.testing.assert_allclose(cli("predict", folder).csv().iloc[:, 1:], stored[-1], rtol=1e-6)
    assert not np.allclose(*stored)
    assert "1 for hints or 0" in cli(*call, "--param", "solve.hints=2").refusal()


def test_a_sign_that_changes_the_rates_must_be_stated_to_go_without_hints(cli, problem_file):
    reactions = 'equation = "A ->", rate = 1 }, { equation = "-> B", rate = "exp(A)"'
    path = problem_file(one_reaction(reactions, top="t_end = 3"))
    result = cli("run", "--problem", path, "--method", "constant", "--param", "solve.hints=0")
    assert "To run without hints, add that to `signed`" in result.err
