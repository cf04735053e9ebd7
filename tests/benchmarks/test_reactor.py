"""Our reactor's right-hand side against a loop over Cantera, and its reference solution."""

import numpy as np
import pytest

from problems.solvers.reference import checked_solution

cantera = pytest.importorskip("cantera")


def reactor(mechanism, fuel):
    return f"""t_end = 0.01
        [cantera]
        mechanism = "{mechanism}"
        temperature = 1400
        pressure = 101325
        fuel = "{fuel}"
        oxidizer = "O2:1, N2:3.76"
        phi = 1"""


@pytest.mark.parametrize("side", ["ours", "a loop over Cantera"])
@pytest.mark.parametrize("mechanism", ["h2o2.yaml", "gri30.yaml"])
def test_right_hand_side(timed, problem_from, mechanism, side):
    system, gas = problem_from(reactor(mechanism, "H2")).model.system, cantera.Solution(mechanism)
    random = np.random.default_rng(0)
    fractions = random.dirichlet(np.ones(gas.n_species), 10_000)
    states = np.column_stack([random.uniform(800, 2800, 10_000), fractions])

    def loop():  # production rates only, which is less than ours does
        rates = np.empty_like(fractions)
        for row, y in enumerate(states):
            gas.TPY = y[0], 101325, y[1:]
            rates[row] = gas.net_production_rates
        return rates

    function = (lambda: system.rhs(0, states)) if side == "ours" else loop
    assert np.isfinite(
        timed(f"Rates of 10,000 states of {mechanism}", side, function, rounds=5)
    ).all()


def test_reference_of_methane(timed, problem_from):
    problem = problem_from(reactor("gri30.yaml", "CH4"))
    group, case = "Reference solution with its check, uncached", "gri30.yaml, methane at 1400 K"
    states = timed(group, case, lambda: checked_solution(problem.model, problem.grid), rounds=1)
    assert states[-1, 0] > 2500
