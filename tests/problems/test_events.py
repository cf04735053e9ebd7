"""Jumps in the state, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from samples import run_here

from methods.registry import find_method
from problems.solvers import event_walk, reference
from problems.solvers.batches import TrajectorySolver, solve_one
from problems.solvers.integrate import has_assimulo, integrate
from problems.solvers.reference import NoReferenceError
from problems.solvers.settings import CVODE, SolverSettings
from problems.solvers.work import SolverError

DOSES = """
t_end = 48
points = 49
reactions = [{ equation = "Depot -> Blood", k = 0.3 }]
events = [{ at = [0, "gap", 24, 48], set = { Depot = "Depot + dose" } }]
species = { Depot = 0, Blood = 0 }
parameters = { gap = 12, dose = 100 }
"""
THERMOSTAT = """
t_end = 10
reactions = [{ equation = "-> X", rate = "heater - X" }]
events = [{ when = "X - top", set = { heater = 0 } }, { when = "1 - X", set = { heater = 3 } }]
species = { X = 1 }
parameters = { heater = 3, top = 2 }
"""
#: Without its event it blows up at t = 1.
SPIKES = """
t_end = 5
reactions = [{ equation = "-> V", rate = "V^2" }]
events = [{ when = "V - 7", set = { V = 1, count = "count + 1" } }]
species = { V = 1 }
parameters = { count = 0 }
"""
#: The event moves a short pulse, and its trigger stays at zero, where rounding could turn it again.
ALARM = """
t_end = 100
reactions = [{ equation = "A ->", k = 0.1 }, { equation = "-> B", rate = "pulse" }]
events = [{ when = "0.5 - A", set = { since = "t", count = "count + 1" } }]
species = { A = 1, B = 0 }
[parameters]
pulse = "exp(-((t - since - 30) / 1e-3)^2) / (1e-3 * sqrt(pi))"
since = 1000
count = 0
"""
#: Once A has passed 0.5, B is above 0.3 for 2e-5 of the span.
FLASH = """
t_end = 100
reactions = [
  { equation = "A ->", k = 0.1 },
  { equation = "F -> B", rate = "k * F" },
  { equation = "B ->", rate = "k * B" },
]
events = [{ when = "B - 0.3", set = { count = "count + 1" } }]
species = { A = 1, F = 1, B = 0 }
parameters = { count = 0, k = "1e3 * exp(min(0, 1e5 * (0.5 - A)))" }
"""
#: Unless the flash of H atoms cools it, it ends at 2,660 K.
IGNITION = """
t_end = 10
events = [{ when = "H - 2e-3", set = { T = 300 } }]
[cantera]
mechanism = "h2o2.yaml"
temperature = 920.0
pressure = 101325.0
mole_fractions = "H2:2, O2:1, N2:3.76"
"""


def doses(t, gap=12):
    given = t[:, None] >= (at := np.array([0, gap, 24, 48]))
    depot = 100 * (given * np.exp(-0.3 * (t[:, None] - at))).sum(axis=1)
    return np.column_stack([depot, 100 * given.sum(axis=1) - depot])


def thermostat(t, top=2):
    rise = np.log(2 / (3 - top))
    is_on = (phase := t % (rise + np.log(top))) < rise
    x = np.where(is_on, 3 - 2 * np.exp(-phase), top * np.exp(rise - phase))
    return np.column_stack([x, 3 * is_on])


def spikes(t):
    return np.column_stack([1 / (1 - t % (6 / 7)), t // (6 / 7)])


def alarm(t):
    has_rung = t > (half := 10 * np.log(2))
    return np.column_stack(
        [np.exp(-t / 10), t > half + 30, has_rung, np.where(has_rung, half, 1e3)]
    )


CASES = {
    "doses": (DOSES, doses),
    "thermostat": (THERMOSTAT, thermostat),
    "spikes": (SPIKES, spikes),
    "alarm": (ALARM, alarm),
}


def assert_follows(states, truth, share):
    assert (np.abs(states - truth) / np.abs(truth).max(axis=0)).max() < share


@pytest.mark.parametrize("case", CASES)
def test_every_solver_follows_the_closed_form(problem_from, case):
    text, truth = CASES[case]
    problem = problem_from(text)
    model, times = problem.model, problem.grid
    atol = np.full(len(model.species), 1e-12)
    assert_follows(problem.reference(times), truth(times), 1e-7)
    for scheme in ("rodas", "ros3", CVODE):
        solve = TrajectorySolver(model, times, SolverSettings(1e-10, atol, scheme))
        states = solve(*model.starts([], np.empty((1, 0))))
        assert_follows(states[0], truth(times), 1e-5)


@pytest.mark.skipif(not has_assimulo(), reason="needs Assimulo")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("solver", ["CVode", "Radau5ODE"])
def test_assimulo_follows_the_closed_form(problem_from, case, solver):
    problem = problem_from(CASES[case][0])
    states = integrate(problem.model, problem.grid, solver, 1e-9, 1e-12)
    assert_follows(states, CASES[case][1](problem.grid), 1e-5)


@pytest.mark.parametrize(
    ("case", "name", "values"), [("doses", "gap", (0, 30)), ("thermostat", "top", (1.3, 2.9))]
)
def test_each_lane_has_its_own_events(problem_from, case, name, values):
    text, truth = CASES[case]
    problem, values = problem_from(text), np.linspace(*values, 21)
    solver = TrajectorySolver(problem.model, problem.grid, SolverSettings(1e-9, np.full(2, 1e-12)))
    states, failed = solver.first_try(*problem.model.starts([name], values[:, None]))
    assert not failed
    for own, value in zip(states, values, strict=True):
        assert_follows(own, truth(problem.grid, value), 1e-6)


@pytest.mark.parametrize(
    ("method", "case"), [("elm-pinn", "doses"), ("elm-pinn", "thermostat"), ("dopri5", "doses")]
)
def test_methods_honour_events(problem_file, case, method):
    outcome = run_here(problem_file(CASES[case][0]), find_method(method)())
    assert outcome.fields["scores"]["nrmse_major"] < 1e-5


def test_compiled_cvode_sees_a_trigger_that_holds_briefly(problem_from):
    model = problem_from(FLASH).model
    solve = TrajectorySolver(
        model, np.array([100.0]), SolverSettings(1e-7, np.full(4, 1e-10), CVODE)
    )
    assert solve(*model.starts([], np.empty((1, 0))))[0, 0, -1] == 1


def test_dopri5_sees_a_trigger_that_holds_briefly(problem_from):
    model = problem_from(FLASH).model
    states = find_method("dopri5")(rtol=1e-4)._integrate(model, np.array([6.94]), np.full(4, 1e-6))
    assert states[0, -1] == 1


def test_canteras_reactor_sees_a_trigger_that_holds_briefly(problem_from):
    pytest.importorskip("cantera")
    model = problem_from(IGNITION).model
    states = integrate(model, np.array([model.t_end]), model.system.own_solver, 1e-7, 1e-15)
    assert states[0, 0] < 2400


@pytest.mark.parametrize(
    "when",
    ["min(A - 2.5, 2.5 + 1e-6 - A)", "1e-6 - abs(A - 2.5)", "step(A - 2.5) * step(6.25001 - A^2)"],
)
def test_two_conditions_that_hold_together_only_briefly(problem_from, when):
    problem = problem_from(with_events(f'{{ when = "{when}", set.B = "B + 1" }}', "1 + A / 7"))
    model, end = problem.model, np.array([4.0])
    assert problem.reference(end)[0, 1] == 2
    for scheme in ("rodas", "ros3", CVODE):
        solve = TrajectorySolver(model, end, SolverSettings(1e-7, np.full(2, 1e-10), scheme))
        states = solve(*model.starts([], np.empty((1, 0))))
        assert states[0, 0, 1] == pytest.approx(2)


def test_a_method_that_cannot_is_skipped(cli, problem_file, tmp_path):
    call = ("run", "--problem", problem_file(DOSES), "--method", "pinn", "--no-figures")
    assert cli(*call, "--jobs", 1, "--out", tmp_path).code == 0
    (row,) = pd.read_csv(tmp_path / "runs.csv").itertuples()
    assert row.status == "skipped" and "events" in row.reason


def with_events(events, rate="1"):
    return f"""t_end = 4
reactions = [{{ equation = "-> A", rate = "{rate}" }}]
events = [{events}]
species = {{ A = 0, B = 1 }}
parameters = {{ k = 2, twice = "2 * k" }}
"""


@pytest.mark.parametrize(
    ("events", "b"),
    [
        ('{ at = 1, set.B = "B + 1" }, { at = 1, set.B = "3 * B" }', [1, 6, 6, 6, 6]),
        ('{ at = 1, set.B = "B + 1" }, { when = "B - 1.5", set.B = "-B + 9" }', [1, 7, 7, 7, 7]),
        ('{ when = "t - 2", set.B = 5 }', [1, 1, 1, 5, 5]),
        ('{ when = "1 - step(4 - t)", set.B = 5 }', [1, 1, 1, 1, 5]),
        ('{ when = "1 - step(abs(t - 2))", set.B = 5 }', [1, 1, 5, 5, 5]),
        ('{ when = "1e-6 - abs(t - 2.5)", set.B = 5 }', [1, 1, 1, 5, 5]),
        ('{ when = "B", set.B = 5 }', [1, 1, 1, 1, 1]),
        ('{ when = "B", set.B = 5, also_at_start = true }', [5, 5, 5, 5, 5]),
        ('{ when = "A - 1", set = { A = 0, B = "B + A" } }', [1, 1, 2, 3, 4]),
        ('{ at = [-1, 2, 9], set.B = "B - 2" }', [1, 1, -1, -1, -1]),
        (
            '{ at = 1, set.B = 4 }, { at = 1, set.B = "3 * B", values_when_triggered = true }',
            [1, 3, 3, 3, 3],
        ),
        (
            '{ when = "A - 1.5", set.A = -9 }, { when = "A - 1.5", set.B = 2, persistent = false }',
            [1, 1, 1, 1, 1],
        ),
    ],
)
def test_what_fires_when(cli, problem_file, events, b):
    table = cli("reference", problem_file(with_events(events)), "--times", "0,1,2,3,4").csv()
    assert list(table.B) == pytest.approx(b)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ("{ set.B = 1 }", "either at"),
        ('{ when = "A > 1", set.B = 1 }', "turns positive"),
        ("{ at = 1, set.b = 1 }", "Did you mean 'B'"),
        ("{ at = 1, set.twice = 1 }", "twice is a formula"),
        ('{ at = "A", set.B = 1 }', "use when"),
        ('{ when = "1 - step(abs(A - 1))", set.B = 2 }', "exactly"),
        ('{ at = 1, set.B = "1 / (B - 1)" }', "event 1 gives a value that is not finite at t = 1"),
        ('{ when = "A - 1", set.A = 1 }', "again and again at t = 1"),
        (
            '{ at = 1, set.B = 3 }, { when = "B - 2", set.B = 0 }, { when = "1 - B", set.B = 3 }',
            "without end",
        ),
    ],
)
def test_refusals(cli, problem_file, events, cause):
    assert cause in cli("reference", problem_file(with_events(events)), "--times", 4).refusal()


def test_no_total_that_a_dose_changes_counts_as_conserved(problem_from):
    assert len(problem_from(DOSES).model.system.conservation_laws) == 0


@pytest.mark.parametrize(
    "when",
    ["0.001 - mod(c, 12)", "mod(c, 12) - 11.99999", "1e-12 - (c - 12)^2 * (c - 24)^2 * (c - 36)^2"],
)
def test_a_brief_trigger_on_a_clock_that_something_feeds(cli, problem_file, when):
    text = f"""t_end = 47
reactions = [{{ equation = "A ->", k = 0.1 }}, {{ equation = "-> c", k = 1 }}]
species = {{ A = 0, c = 0 }}
events = [{{ when = "{when}", set.A = "A + 1" }}]
"""
    table = cli("reference", problem_file(text), "--times", 47).csv()
    assert list(table.A) == pytest.approx([np.exp([-3.5, -2.3, -1.1]).sum()], rel=1e-5)


@pytest.mark.parametrize("kept", [0.8, 0.02, 0.002])
def test_a_ball_bounces_until_its_bounces_pile_up(problem_from, kept):
    problem = problem_from(f"""t_end = 10
signed = ["v", "h"]
reactions = [{{ equation = "-> h", rate = "v" }}, {{ equation = "v ->", rate = 9.81 }}]
species = {{ h = 1, v = 0 }}
events = [{{ when = "-h", set.v = "-{kept} * v" }}]
""")
    fall = np.sqrt(2 / 9.81)
    rest = f"piles up at t = {fall * (1 + kept) / (1 - kept):.6f}"[:-3]
    with pytest.raises(NoReferenceError, match=rest):
        problem.reference(np.array([10.0]))
    with pytest.raises(SolverError, match=rest):
        solve_one(problem.model, np.array([10.0]), 1e-6, np.full(2, 1e-9))


REFILL = """t_end = 48
reactions = [{ equation = "C ->", k = "ke" }]
species = { C = 1 }
parameters = { ke = 0.2 }
events = [{ when = "0.2 - C", set.C = 1 }]
"""


def test_too_many_turns_are_counted_by_the_generated_solver(cli, problem_file, monkeypatch):
    monkeypatch.setattr(event_walk, "MOST_TURNS", 300)
    monkeypatch.setattr(reference, "_solve_twice", None)
    path = problem_file(REFILL.replace("48", "1e6"))
    assert "turn over 300 times by t = 2422" in cli("reference", path).refusal()


def test_many_turns_are_followed(problem_from):
    problem = problem_from(REFILL.replace("48", "1000"))
    exact = np.exp(-0.2 * (problem.grid % (5 * np.log(5))))
    np.testing.assert_allclose(problem.reference(problem.grid)[:, 0], exact, rtol=1e-6)


def test_cvode_takes_outputs_that_are_one_but_for_rounding(problem_from):
    model = problem_from(REFILL.replace('"ke"', '"t / 10"').replace("0.2 - C", "t - 9")).model
    times = np.array([0, 1.9, np.nextafter(1.9, 2), 3.7, np.nextafter(3.7, 4), 7.1])
    for end in np.linspace(7.2, 7.4, 5):
        solve = TrajectorySolver(
            model, np.append(times, end), SolverSettings(1e-8, np.array([1e-10]), CVODE)
        )
        states = solve(*model.starts([], np.empty((1, 0))))
        np.testing.assert_allclose(states[0, :-1, 0], np.exp(-(times**2) / 20), rtol=1e-5)
