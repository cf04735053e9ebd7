"""Chemistry as people write it, against closed forms and balances."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import ENZYME, one_reaction

from problems.errors import InputError
from problems.formulas.equations import parse_equation
from problems.problem import load_problem

NAMES = ["A", "B", "H+", "Br-", "OH-", "O(1D)", "O3", "1O2"]


@pytest.mark.parametrize(
    ("text", "reactants", "products"),
    [
        ("2B=>A", {"B": 2}, {"A": 1}),
        ("2 B → 0.5 A + B", {"B": 2}, {"A": 0.5, "B": 1}),
        ("A-->B", {"A": 1}, {"B": 1}),
        ("O3 + hv -> O(1D)", {"O3": 1}, {"O(1D)": 1}),
        ("H+ + Br- -> A", {"H+": 1, "Br-": 1}, {"A": 1}),
        ("2H++OH-->Br-", {"H+": 2, "OH-": 1}, {"Br-": 1}),
        ("1O2 ->", {"1O2": 1}, {}),
    ],
)
def test_equations(text, reactants, products):
    equation = parse_equation(text, NAMES)
    assert (equation.reactants, equation.products) == (reactants, products)


@given(st.lists(st.sampled_from([*NAMES, *" +-=<>.2(", "->", "<=>", "hv", "1e9"]), max_size=12))
def test_any_equation_is_read_or_refused(pieces):
    with contextlib.suppress(InputError):
        equation = parse_equation("".join(pieces), NAMES)
        terms = equation.reactants | equation.products
        assert terms.keys() <= set(NAMES)
        assert min(terms.values()) > 0


@given(st.data())
def test_any_damaged_problem_file_is_read_or_refused(tmp_path_factory, data):
    text, path = ENZYME.read_text(), tmp_path_factory.getbasetemp() / "fuzzed.toml"
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.sampled_from(["", "-", '"', "[]", "{}", "0", "true", "nan", "t", "\n"]))
    path.write_text(text[:start] + patch + text[start + data.draw(st.integers(0, 6)) :])
    with contextlib.suppress(InputError):
        assert np.isfinite(load_problem(path).grid).all()


def test_a_reversible_step_with_a_fixed_species_from_a_late_start(cli, problem_file):
    reaction = 'equation = "A + H+ <=> B", k = "1.0D-3 * 1000", kr = 3'
    top = 't_start = 5\nt_end = 6\nfixed = ["H+"]'
    path = problem_file(one_reaction(reaction, "A = 1\nH+ = 2\nB = 0", top))
    row = cli("reference", path, "--times", "5.5").csv().iloc[0]
    assert [row.A, row["H+"]] == pytest.approx([0.6 + 0.4 * np.exp(-2.5), 2], rel=1e-8)


def test_temperature_follows_the_heat_released_and_is_always_major(problem_from):
    reaction = 'equation = "A -> B", k = "1e6 * exp(-5000 / T)", heat = 5e4'
    problem = problem_from(one_reaction(reaction, "A = 1e-3\nB = 0\nT = 300", "t_end = 100"))
    answer = problem.answer()
    np.testing.assert_allclose(answer.states[:, 2], 300 + 5e4 * answer.states[:, 1], rtol=1e-9)
    assert answer.states[-1, 2] == pytest.approx(350)
    assert answer.major.all()
    assert list(answer.is_amount) == [True, True, False]


@pytest.mark.parametrize(
    "light", ["max(0, sin(2 * pi * (t - 21600) / 86400))", "step(mod(t, 86400) - 43200) * 2 / pi"]
)
def test_the_reference_steps_over_no_day(cli, problem_file, light):
    reaction = f'equation = "A + hv -> B", k = "2e-5 * {light}"'
    path = problem_file(one_reaction(reaction, top='t_end = "3 * 86400"'))
    left = cli("reference", path, "--times", "86400,259200").csv().A
    np.testing.assert_allclose(left, np.exp(-2e-5 * 86400 / np.pi * np.array([1, 3])), rtol=1e-7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (one_reaction('equation = "A <=> B", k = 1'), "needs kr"),
        (one_reaction('equation = "A -> B", k = 1, kr = 1'), "kr belongs"),
        (one_reaction('equation = "A -> B", k = 1, heat = 1'), "heat needs a temperature"),
        (one_reaction('equation = "A -> B", k = 1', "A = 1\nB = 0\nA = 2"), "repeated"),
        (one_reaction('equation = "2 A -> 3 A", k = 2'), "blows up"),
        pytest.param("x = " + "[" * 5000, "nest too deeply", id="deep"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(cli, problem_file, text, cause):
    message = cli("reference", problem_file(text), "--times", "1").refusal()
    assert "mine.toml" in message
    assert cause in message
