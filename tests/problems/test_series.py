import math
import pickle

import casadi
import numpy as np
import pandas as pd
import pytest
import torch
from samples import one_reaction

from harness.tracks.outside.formulas import FormulaWriter
from problems.kinetics.parameters import Parameters
from problems.kinetics.symbolic import Linearised
from problems.solvers.batches import TrajectorySolver
from problems.solvers.integrate import integrate
from problems.solvers.settings import CVODE, SolverSettings

UNITS = 't_end = 120\ntime_unit = "s"\nunit = "ppb"'


@pytest.fixture
def fed(problem_file, tmp_path):
    """B collects the input J, so it ends at the integral of the rate."""

    def write(table, keys="", top=UNITS, rate="J"):
        (tmp_path / "j.csv").write_text(table, encoding="utf-8")
        rest = f'[parameters]\nJ = {{ table = "j.csv"{keys} }}'
        return problem_file(one_reaction(f'equation = "-> B", rate = "{rate}"', top=top, rest=rest))

    return write


def noisy(rows):
    """Unevenly spaced, with one peak that is a millionth of the span wide."""
    random = np.random.default_rng(0)
    times = np.sort([0, 120, 50, 50.00006, 50.00012, *random.uniform(0, 120, rows - 5)])
    values = np.where(times == 50.00006, 1e6, random.random(rows))
    return times, values, pd.DataFrame({"time": times, "J": values}).to_csv(index=False)


def integral(times, values, hold):
    return np.diff(times) @ values[:-1] if hold else np.trapezoid(values, times)


@pytest.mark.parametrize("hold", [False, True])
def test_the_reference_takes_in_every_row(cli, fed, hold):
    times, values, table = noisy(1500)
    found = cli("reference", fed(table, f", hold = {str(hold).lower()}"), "--times", 120).csv()
    assert found.B[0] == pytest.approx(integral(times, values, hold), rel=1e-8)


@pytest.mark.parametrize("hold", [False, True])
def test_no_solver_steps_over_a_peak(problem_from, fed, hold):
    times, values, table = noisy(40)
    model = problem_from(fed(table, f", hold = {str(hold).lower()}").read_text()).model
    end, atol = np.array([120.0]), np.full(2, 1e-6)
    found = [integrate(model, end, name, 1e-6, atol)[-1, 1] for name in ("LSODA", "Radau")]
    for scheme in ("rodas", "ros3", CVODE):
        solve = TrajectorySolver(model, end, SolverSettings(1e-6, atol, scheme))
        start = model.initial[None], model.system.parameter_values[None]
        found.append((solve(*start) if scheme == CVODE else solve.first_try(*start)[0])[0, -1, 1])
    assert found == pytest.approx([integral(times, values, hold)] * 5, rel=1e-4)


def test_rows_add_neither_operations_nor_needless_stops(problem_from, fed):
    def traced(rows):
        times = np.linspace(0, 120, rows)
        table = pd.DataFrame({"t": times, "J": 290 + np.sin(times * 1e3)}).to_csv(index=False)
        model = problem_from(fed(table, rate="A * exp(-5000 / J) * J^2.5").read_text()).model
        assert (len(model.switches_until(120)), model.fewest_steps) == (rows - 2, 1)
        return Linearised(model.system).operations

    assert traced(10_000) < 1.5 * traced(100)


def test_a_pulse_between_two_rows_is_found(cli, fed):
    path = fed("t,J\n0,0\n120,1200\n", rate="exp(-((J - 333) / 0.01)^2)")
    found = cli("reference", path, "--times", 120).csv()
    assert found.B[0] == pytest.approx(1e-3 * math.sqrt(math.pi), rel=1e-6)


def test_all_forms_of_the_rates_agree(problem_from, fed):
    times, values, table = noisy(300)
    system = pickle.loads(
        pickle.dumps(problem_from(fed(table, rate="J * A").read_text()))
    ).model.system
    t = np.append(times, (times[1:] + times[:-1]) / 2)
    y, true = np.full((len(t), 2), 2.0), 2 * np.interp(t, times, values)
    symbols = casadi.SX.sym("t"), casadi.SX.sym("y", 2), casadi.SX.sym("p", 0)
    traced = casadi.Function("f", symbols, [system.symbolic_rhs(*symbols)])
    written = {"t": t, "y0": 2.0}
    functions = {"min": np.minimum, "max": np.maximum, "floor": np.floor}
    functions |= {"less": lambda a, b: 1.0 * (a < b), "entry": lambda v, i: np.take(v, np.int64(i))}
    exec(FormulaWriter(system).rates(), functions, written)
    assert system.rhs(t, y)[:, 1] == pytest.approx(true)
    assert system.rhs(torch.tensor(t), torch.tensor(y))[:, 1].numpy() == pytest.approx(true)
    assert traced(t[None], y.T, []).full()[1] == pytest.approx(true)
    assert written["f1"] == pytest.approx(true)


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        ("time,J\n0,0\n60,2.5\n120,1\n", ""),
        ("Campaign\ntime (min);NO2;J (ppt/s)\n2;7;1000\n0;7;0\n0,5;7;\n1;8;2500\n", ""),
        ("time\tvalue\n00:00:00\t0\n00:01:00\t2.5\n00:02:00\t1\n", ""),
        ("t,flux (ppb/min)\n0,0\n60,150\n60,150\n120,60\n", ""),
        ("age,J,j(NO2) [ppb/s]\n0,9,0\n60,9,2.5\n120,9,1", ', column="j(NO2)", time_column="age"'),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_input(problem_from, fed, table, keys):
    parameters = Parameters(problem_from(fed(table, keys).read_text()).definition)
    found = parameters.along(["J"], np.array([30.0, 90, 120]), np.zeros((3, 2)))
    assert found[:, 0] == pytest.approx([1.25, 1.75, 1])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("t,J\n0,1\n100,2\n", "J: the table of an input runs from t = 0 to 100, and says nothing"),
        ("t,J\n0,\n10,1\n120,2\n", "says nothing of t = 0"),
        ("t,J\n0,1\n60,1\n60,2\n120,2\n", "line 4 gives t = 60 a second value"),
        ("t,J\n0,1\n,3\n120,2\n", "line 3 has a value but no time"),
        ("t,J\n0,1\n60,<LOD\n120,2\n", "'<LOD' is not a number"),
        ("t,NO,NO2\n0,1,1\n120,2,2\n", 'Name it, as in column = "NO"'),
        ("t,J (ug/m3)\n0,1\n120,2\n", "does not convert to ppb"),
        ("t,J\n0,1\n", "needs values at two times"),
    ],
)
def test_a_table_that_would_need_a_guess_is_refused(cli, fed, table, cause):
    assert cause in cli("reference", fed(table)).refusal()


def test_the_last_held_value_lasts_as_long_as_the_others(cli, fed):
    path = fed("t,J\n0,1\n40,2\n80,3\n", ", hold = true")
    assert cli("reference", path, "--times", 120).csv().B[0] == pytest.approx(240)
    assert cli("reference", path, "--times", 120, "--param", "J=5").csv().B[0] == pytest.approx(600)
    assert "says nothing of t = 121" in cli("reference", path, "--times", 121).refusal()


def test_a_run_opens_without_the_table(cli, fed, tmp_path):
    path, out = fed("t,J\n0,0\n60,2\n120,1\n"), tmp_path / "out"
    call = ("--method", "rodas", "--profile", "smoke", "--no-figures", "--out", out)
    assert cli("run", "--problem", path, *call).code == 0
    (tmp_path / "j.csv").unlink()
    found = cli("predict", next(out.glob("runs/*")), "--times", 120).csv()
    assert found.B[0] == pytest.approx(150, rel=1e-3)


@pytest.mark.parametrize("inputs", [[], ["J"]])
def test_a_constant_is_fitted_to_readings_under_a_measured_input(
    cli, problem_file, tmp_path, inputs
):
    """With or without the input's own column among the readings."""
    (tmp_path / "j.csv").write_text("t,J\n0,0\n4,0.8\n10,2\n")
    t = np.arange(1.0, 11)
    readings = {"t": t, "A": 0.2 * (t / 0.4 + np.expm1(-0.4 * t) / 0.4**2)}
    pd.DataFrame(readings | dict.fromkeys(inputs, 0.2 * t)).to_csv(tmp_path / "a.csv", index=False)
    path = problem_file(
        'reactions = [{ equation = "-> A", k = "J" }, { equation = "A ->", k = "k" }]\n'
        't_end = 10\nspecies = { A = 0 }\nparameters = { J = { table = "j.csv" } }\n'
        'learn = { unknown = { k = 1.0 }, data = "a.csv" }'
    )
    call = ("--method", "least-squares", "--no-figures", "--out", tmp_path / "out")
    assert cli("run", "--problem", path, *call).code == 0
    found = pd.read_csv(next(tmp_path.glob("out/runs/*/parameters.csv")))
    assert found.value[0] == pytest.approx(0.4, rel=1e-4)
