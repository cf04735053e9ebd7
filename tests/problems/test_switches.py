import math
import re

import numpy as np
import pytest
import torch
from samples import one_reaction, run_here

from methods.dopri5 import Dopri5
from methods.registry import find_method
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.kinetics.symbolic import Linearised
from problems.qssa.reduced_system import reduced_model
from problems.qssa.reduction import Reduction
from problems.solvers.batches import TrajectorySolver
from problems.solvers.compiled import compiled_solver
from problems.solvers.integrate import integrate
from problems.solvers.settings import CVODE, SolverSettings

WORD_T = r"\bt\b"
ROOT_PI = math.sqrt(math.pi)
#: Each rate, and its integral from 0 to 1000 with A = 1 and t0 = 333.3.
PULSES = {
    "exp(-((t - t0) / 1e-4)^2)": 1e-4 * ROOT_PI,
    "exp(-(t^2 - 2 * t0 * t + t0^2) / 0.01)": 0.1 * ROOT_PI,
    "exp(1 - A - (t - t0)^2 / 1e-4)": 0.01 * ROOT_PI,
    "exp(-(log(max(t, 1) / t0) / 1e-5)^2)": 333.3e-5 * ROOT_PI,
    "exp(-((mod(t, 100) - 7) / 0.01)^2)": 0.1 * ROOT_PI,
    "1 / (1 + ((t - t0) / 1e-4)^2)": 1e-4 * (math.atan(333.3e4) + math.atan(666.7e4)),
    "A / cosh((t - t0) / 0.01)^2": 0.02,
    "tanh((t - t0) / 1e-3) - tanh((t - t0 - 0.05) / 1e-3)": 0.1,
    "1 / (1 + exp((333.3 - t) / 0.5)) - 1 / (1 + exp((333.4 - t) / 0.5))": 0.1,
    "sin(pi * t / 10)^200": 1000 * math.comb(200, 100) / 2**200,
    "max(0, 1 - abs(t - t0) / 0.01)": 0.01,
    "max(0, (t - t0) * (t0 + 0.01 - t))": 1e-6 / 6,
    "where(min(t - t0, t0 + 0.01 - t), A, 0)": 0.01,
    "where(step(t - t0) * (1 - step(t - t0 - 0.01)), 1, 0)": 0.01,
    "step(t - t0) * step(t0 + 0.01 - t) * sin(pi * (t - t0) / 0.01)": 0.02 / math.pi,
    "where((t - t0) * (t0 + 0.01 - t), sin(pi * (t - t0) / 0.01)^2, 0)": 0.005,
    "step(t - t0) * exp(-(t - t0) / 1e-3) * (t - t0)": 1e-6,
    "2 * step(t - t0) * exp((t0 - t) / 0.002) - step(t - t0) * exp((t0 - t) / 0.001)": 0.003,
    "exp(-((t - t0) / 0.01)^20)": 0.02 * math.gamma(1.05),
    "step(cos(2 * pi * (t - 3) / 100) - cos(2 * pi * 1e-4))": 0.2,
    "step(exp(-((t - t0) / 0.01)^2) - exp(-1))": 0.02,
    "step(A * (t - t0) * (t0 + 0.01 - t))": 0.01,
    "step(0.01 - mod(t + 50, 100))": 0.1,
}


def fed_at(rate):
    text = one_reaction(f'equation = "-> B", rate = "{rate}"', top="t_end = 1000")
    return text + "[parameters]\nt0 = 333.3\n"


@pytest.mark.parametrize("rate", PULSES)
def test_a_pulse_of_any_form_is_taken_whole(problem_from, rate):
    model, times = problem_from(fed_at(rate)).model, np.array([0, 1000.0])
    atol = np.full(2, 1e-10 * PULSES[rate])
    compiled = compiled_solver(model.system, times, 1e-8, atol, model.step_bound)
    for states in (
        integrate(model, times, "LSODA", 1e-8, atol),
        compiled(model.initial, model.system.parameter_values),
    ):
        assert states[-1, 1] == pytest.approx(PULSES[rate], rel=2e-5)


def on_a_clock(rate):
    """The clock is fed by a species."""
    return f"""t_end = 1000
reactions = [
  {{ equation = "-> B", rate = "{re.sub(WORD_T, "c", rate)}" }},
  {{ equation = "A -> A + c", k = 1 }},
]
species = {{ A = 1, B = 0, c = 0 }}
parameters = {{ t0 = 333.3 }}
"""


@pytest.mark.parametrize("rate", [rate for rate in PULSES if "^200" not in rate])
def test_a_pulse_of_any_form_is_taken_whole_when_a_species_brings_it_on(problem_from, rate):
    model = problem_from(on_a_clock(rate)).declared
    states = integrate(model, np.array([1000.0]), "LSODA", 1e-8, 1e-10 * PULSES[rate])
    assert states[-1, 1] == pytest.approx(PULSES[rate], rel=2e-5)


def on_a_ramp(k):
    return f"""t_end = 1000
reactions = [{{ equation = "-> T", rate = "beta" }}, {{ equation = "A -> B", k = "{k}" }}]
events = [{{ at = 800, set.beta = 0 }}]
species = {{ T = 300, A = 1, B = 0 }}
parameters = {{ beta = 1 }}
"""


@pytest.mark.parametrize(
    "k",
    ["0.01 * step(T - 600) * step(700 - T)", "exp(-((T - 650) / 5)^2) / (5 * sqrt(pi))"],
)
def test_the_reference_sees_what_a_ramp_switches_on(cli, problem_file, k):
    table = cli("reference", problem_file(on_a_ramp(k)), "--times", 1000).csv()
    assert list(table.A) == pytest.approx([math.exp(-1)], rel=1e-8)


def test_every_solver_and_each_lane_sees_a_narrow_peak_in_a_decaying_species(problem_from):
    model = problem_from("""t_end = 100
reactions = [
  { equation = "A ->", k = 1 },
  { equation = "-> B", rate = "A * 1e4 * max(0, 1 - 1e4 * abs(A - level))" },
]
species = { A = 1, B = 0 }
parameters = { level = 0.3 }
""").model
    times, atol = np.array([0.1, 50, 100]), np.full(2, 1e-9)
    starts = model.starts(["level"], np.array([[0.3], [2], [0.01]]))
    generated, failed = TrajectorySolver(model, times, SolverSettings(1e-7, atol)).first_try(
        *starts
    )
    assert not failed
    for states in (
        generated,
        TrajectorySolver(model, times, SolverSettings(1e-7, atol, CVODE))(*starts),
    ):
        np.testing.assert_allclose(states[..., 1], [[0, 1, 1], [0, 0, 0], [0, 1, 1]], atol=1e-4)
    for states in (
        integrate(model, times, "Radau", 1e-7, atol),
        Dopri5(rtol=1e-7)._integrate(model, times, atol),
    ):
        np.testing.assert_allclose(states[:, 1], [0, 1, 1], atol=1e-4)


def test_a_march_of_windows_crosses_a_narrow_window_in_a_ramp(problem_file):
    path = problem_file(on_a_ramp("10 * step(T - 600) * step(600.1 - T)"))
    assert run_here(path, find_method("elm-pinn")()).fields["scores"]["nrmse_major"] < 1e-5


def test_each_cell_sees_a_window_within_its_own_step(problem_from):
    text = on_a_ramp("10 * step(T - 600) * step(600.1 - T)")
    model = problem_from(text.replace("events", "# events")).model
    states, dt = np.tile(model.initial, (3, 1)), np.array([100, 300.05, 900])
    after = CellSolver(model, (), SolverSettings(1e-7, np.full(3, 1e-10)))(
        Cells(states=states, dt=dt, values=np.empty((3, 0)))
    )
    np.testing.assert_allclose(after[:, 1], np.exp([0, -0.5, -1]), rtol=1e-4)


def test_a_reduced_system_sees_a_window_in_a_slow_species(problem_from):
    model = problem_from("""t_end = 1000
reactions = [
  { equation = "-> T", k = 1 },
  { equation = "A -> X", k = "10 * step(T - on) * step(on + 0.1 - T)" },
  { equation = "X -> B", k = 1e6 },
]
species = { T = 300, A = 1, X = 0, B = 0 }
parameters = { on = 600 }
""").model
    states = integrate(reduced_model(Reduction(model, ["X"])), np.array([1e3]), "LSODA", 1e-7, 1e-9)
    assert states[0, 1] == pytest.approx(math.exp(-1), rel=1e-4)


def test_a_species_that_rests_on_a_threshold_does_not_stop_a_solver_again_and_again(problem_from):
    model = problem_from("""t_end = 200
signed = ["x", "v"]
reactions = [
  { equation = "-> x", rate = "v" },
  { equation = "v ->", rate = "25 * (x - 1) + v" },
  { equation = "-> B", rate = "max(0, x - 1)" },
]
species = { x = 2, v = 0, B = 0 }
""").model
    # It passes 1 about 300 times, and 21 times by more than the tolerance.
    assert (
        15
        < TrajectorySolver(model, np.array([200.0]), SolverSettings(1e-4, np.full(3, 1e-6))).turns()
        < 30
    )


@pytest.mark.parametrize("k", ["exp(-5000 / A)", "A^2 / (t0 + A + A^2 / 3)", "2 + sin(A)"])
def test_a_rate_that_cannot_pulse_is_not_watched(problem_from, k):
    text = one_reaction(f'equation = "A -> B", k = "{k}"', rest="[parameters]\nt0 = 1")
    assert not problem_from(text).declared.system.watched


#: Each is 0 at T = 100 and 1 at T = 3000, with a slope of 0.
SIGMOIDS = [
    "1 / (1 + exp(1100 - T))",
    "exp(T - 1100) / (1 + exp(T - 1100))",
    "exp(T) / (exp(T) + exp(K))",
    "1 / (1 + 10^(K - T))",
    "(1 + sinh(T - K) / cosh(T - K)) / 2",
    "log(1 + exp(T - K)) - log(1 + exp(T - K - 1))",
    "T^n / (K^n + T^n)",
    "1 / (1 + (K / T)^n)",
    "1 / (1 + (1e-3 / Z)^4) + step(T - K) * (1 - exp(K - T))",
]


@pytest.mark.parametrize("rate", SIGMOIDS)
def test_a_sigmoid_does_not_overflow(problem_from, rate):
    system = problem_from(f"""t_end = 1
reactions = [{{ equation = "-> B", rate = "{rate}" }}, {{ equation = "Z -> T", k = 0 }}]
species = {{ B = 0, T = 100, Z = 0 }}
parameters = {{ K = 1100, n = 2000 }}
""").declared.system
    y, values = np.array([[0, 100.0, 0], [0, 3000, 0]]), system.parameter_values
    for states in (y, torch.tensor(y)):
        np.testing.assert_allclose(system.rhs(0.0, states)[:, 0], [0, 1], atol=1e-10)
        np.testing.assert_allclose(system.jacobian(0.0, states), 0, atol=1e-10)
    for state, right in zip(y, (0, 1), strict=True):
        rates, _, slopes = Linearised(system).with_jacobian(0, state, values)
        np.testing.assert_allclose(
            [float(x) for x in (rates[0], *slopes.values())],
            [right] + [0] * len(slopes),
            atol=1e-10,
        )


def test_a_steep_sigmoid_has_a_reference(cli, problem_file):
    text = on_a_ramp("0.01 / (1 + exp(10 * (900 - T)))")
    table = cli("reference", problem_file(text), "--times", 800).csv()
    assert list(table.A) == pytest.approx([math.exp(-2)], rel=1e-7)


def test_cvode_gets_up_the_far_flank_of_a_sigmoid(problem_from):
    reaction = 'equation = "A -> B", k = "1 / (1 + exp(800 - 100 * t))"'
    model = problem_from(one_reaction(reaction, top="t_end = 10")).model
    solve = compiled_solver(model.system, np.array([0, 10.0]), 1e-7, np.full(2, 1e-10), 0.02)
    assert solve(model.initial, np.empty(0))[-1, 0] == pytest.approx(math.exp(-2), rel=1e-5)


def test_jumps_and_kinks_in_time_are_found(problem_from):
    rate = "step(t - 0.25) + max(0, t - 0.5) + mod(t, 0.4) + step(A - 0.5)"
    model = problem_from(fed_at(rate).replace("t_end = 1000", "t_end = 1")).model
    np.testing.assert_allclose(model.switches_until(1), [0.25, 0.4, 0.5, 0.8], rtol=1e-14)


def test_a_slow_forcing_needs_no_restart(problem_from):
    model = problem_from(fed_at("2 + sin(t / 10) * exp(-t / 100) + sqrt(t)")).model
    assert len(model.switches_until(1000)) == 0


def test_every_one_of_many_periods_is_found_and_too_many_are_refused(
    cli, problem_file, problem_from
):
    model = problem_from(fed_at("step(0.001 - mod(t, 0.125))")).model
    assert len(model.switches_until(1000)) == 15_999
    path = problem_file(fed_at("step(1e-7 - mod(t, 1e-6))"))
    assert "over 100,000 times" in cli("reference", path, "--times", "1000").refusal()
