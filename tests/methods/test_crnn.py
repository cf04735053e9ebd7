"""crnn names missing reactions. The readings are from closed forms or from SciPy."""

import re

import numpy as np
import pytest
from samples import CHAIN, DATA, chain_solution, run_here
from scipy.integrate import solve_ivp

from methods.crnn import Crnn
from methods.parts.learn.crnn.network import Network
from problems.data.observations import learn_task

TIMES = np.linspace(0.25, 8, 24)
TWO_STEPS = Crnn(reactions=2)


def experiment(columns, conditions="", noise=0.02, times=TIMES):
    generator = np.random.default_rng(len(conditions))
    noisy = {n: c * (1 + noise * generator.standard_normal(len(c))) for n, c in columns.items()}
    data = ", ".join(
        f"{name} = {column.tolist()}" for name, column in {"t": times, **noisy}.items()
    )
    return f"[[learn.experiments]]\nconditions = {{ {conditions} }}\ndata = {{ {data} }}\n"


def species(states):
    return dict(zip("ABC", states.T, strict=True))


def problem(reactions, *experiments, learn="", top=""):
    return f"""t_end = 8
        {top}
        reactions = [{reactions}]
        species = {{ A = 1, B = 0, C = 0 }}
        [learn]
        missing_reactions = true
        {learn}
        """ + "".join(experiments)


def equations(outcome):
    assert outcome.fields["status"] == "ok", outcome.fields["reason"]
    return set(re.findall('equation = "(.*?)"', outcome.fields["notes"]["reactions"]))


FIRST, SECOND = '{ equation = "A -> B", k = 1 },', '{ equation = "B -> C", k = 0.5 },'


def test_it_names_robers_third_reaction_beside_an_unknown_constant(problem_file):
    def rober(t, y):
        first, second, third = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
        return third - first, first - second - third, second

    times = np.geomspace(1e-2, 1e4, 25)
    runs = [
        experiment(species(solution.y.T), f"A = {a}, C = {c}", times=times)
        for a, c in [(1, 0), (0.3, 0.3)]
        for solution in [
            solve_ivp(rober, (0, 1e4), [a, 0, c], "LSODA", times, rtol=1e-6, atol=1e-12)
        ]
    ]
    known = '{ equation = "A -> B", k = "k1" }, { equation = "2 B -> B + C", k = 3e7 }'
    text = problem(known, *runs, learn="unknown = { k1 = 0.01 }").replace("= 8", "= 1e4", 1)
    outcome = run_here(problem_file(text), TWO_STEPS)
    assert equations(outcome) == {"B + C -> A + C"}
    rows = [line.split(",")[1:] for line in outcome.files["parameters.csv"].decode().split("\n")]
    values, errors = np.array(rows[1:3], float).T
    assert (np.abs(values - [0.04, 1e4]) < 3 * errors).all()
    assert (errors < 0.03 * values).all()


def test_what_it_prints_can_be_pasted_and_predicts_the_same(cli, problem_file, tmp_path):
    """Both reactions are missing. One has a fractional order, and the other follows T."""

    def solved(temperature, start):
        def rates(t, y):
            first, second = 0.8 * max(y[0], 0) ** 1.5, np.exp(12 - 4000 / temperature) * y[1]
            return -first, first - second, second

        states = solve_ivp(rates, (0, 8), [start, 0, 0], t_eval=TIMES, rtol=1e-8).y.T
        return experiment(species(states), f"T = {temperature}, A = {start}", noise=0.01)

    top, nothing = "parameters = { T = 310 }", '{ equation = "C -> A", k = "0 * T" },'
    path = problem_file(problem(nothing, solved(300, 2), solved(325, 0.5), top=top))
    call = ("run", "--problem", path, "--method", "crnn", "--set", "reactions=2", "--no-figures")
    printed = re.search("reactions: (.*},)", cli(*call, "--out", tmp_path).out)[1]
    order = re.search(r'"A -> B", rate = "\S+ \* A\^([\d.]+)"', printed)[1]
    activation = re.search(r'"B -> C", rate = "\S+ \* B \* exp\((\S+) / T\)"', printed)[1]
    assert (float(order), float(activation)) == pytest.approx((1.5, -4000), rel=0.02)

    asked = ("--times", "1,3,8", "--param", "T=320")
    predicted = cli("predict", next(tmp_path.glob("runs/*")), *asked).csv()
    pasted = problem_file(problem(nothing + printed, top=top).partition("[learn]")[0])
    np.testing.assert_allclose(cli("reference", pasted, *asked).csv(), predicted, rtol=1e-3)


def test_it_adds_nothing_to_a_complete_mechanism(problem_file):
    path = problem_file(problem(FIRST + SECOND, experiment(species(chain_solution(TIMES)))))
    assert run_here(path, TWO_STEPS).fields["notes"] == {"reactions": "none found"}


def test_it_says_when_the_data_leave_the_product_open(problem_file):
    path = problem_file(problem(FIRST, experiment({"B": chain_solution(TIMES)[:, 1]})))
    outcome = run_here(path, TWO_STEPS)
    assert equations(outcome) == {"B ->"}
    assert "B -> C in place of B ->" in outcome.fields["notes"]["the data also allow"]


def test_it_copes_with_a_signal_an_unknown_start_and_an_unknown_sigma(problem_file):
    _, b, c = 2 * chain_solution(TIMES).T
    signal = b + 3 * c + 0.01 * np.random.default_rng(0).standard_normal(len(b))
    run = experiment({"B": b + signal[::-1] - (b + 3 * c)[::-1], "signal": signal}, noise=0)
    learn = 'unknown = { A = 1, sd = 1 }\nsigma = { B = "sd", signal = "sd" }'
    top = 'parameters = { signal = "B + 3 * C" }'
    outcome = run_here(problem_file(problem(FIRST, run, learn=learn, top=top)), TWO_STEPS)
    assert equations(outcome) == {"B -> C"}
    start, sigma = re.findall(r"\n(?:A|sd),(.*?),", outcome.files["parameters.csv"].decode())
    assert (float(start), float(sigma)) == (pytest.approx(2, 0.01), pytest.approx(0.01, 0.3))


def test_it_follows_a_dose(problem_file):
    states = chain_solution(TIMES) + (TIMES > 4)[:, None] * chain_solution(TIMES - 4)
    top = 'events = [{ at = [4], set = { A = "A + 1" } }]'
    path = problem_file(problem(FIRST, experiment(species(states)), top=top))
    assert equations(run_here(path, TWO_STEPS)) == {"B -> C"}


def test_names_with_charges_stay_names(problem_from):
    text = """t_end = 1
        reactions = [{ equation = "H+ + Br- -> HBr", k = 1 }, { equation = "HBr ->", k = 1 }]
        species = { "H+" = 1, "Br-" = 1, HBr = 0 }
        learn = { missing_reactions = true, data = { t = [1], HBr = [1] }, holdout = 0 }"""
    network = Network(learn_task(problem_from(text)), 1)
    step = network.step(0, np.array([1.5, 1, 0]), np.array([-1, -1, 1]))
    entry = '{ equation = "H+ + Br- -> HBr", rate = "1 * [H+]^1.5 * [Br-]" },'
    assert network.entry(step) == entry
    system = problem_from(text.replace("reactions = [", f"reactions = [{entry}", 1)).model.system
    assert system.rhs(0, np.array([4.0, 1, 0]))[2] == pytest.approx(8 + 4)


def test_it_declines_where_nothing_is_missing():
    assert run_here(CHAIN, Crnn()).fields["reason"] == "no reaction is missing"


def test_it_keeps_the_contract(cli):
    result = cli("check", "--method", "crnn", "--problem", DATA / "incomplete.toml")
    assert (result.code, result.out.count(" kept")) == (0, 4), result.out
