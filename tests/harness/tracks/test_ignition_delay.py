"""`--ignition-delay`, against an event in Cantera's reactor and a formula."""

import numpy as np
import pytest

AIR = "O2:1, N2:3.76"
#: T rises by 1000 (1 - exp(-k t)), so its delay is log(2) / k.
HEATING = """t_end = 100
temperature = "T"
reactions = [{ equation = "A -> B", k = "k", heat = "q" }]
species = { A = 1, B = 0, T = 300 }
parameters = { k = 2, q = 1000 }
"""


def canteras_delay(temperature, pressure):
    cantera = pytest.importorskip("cantera")
    gas = cantera.Solution("h2o2.yaml")
    gas.TP = temperature, pressure
    gas.set_equivalence_ratio(1, "H2", AIR)
    network = cantera.ReactorNet([cantera.IdealGasReactor(gas, clone=False)])
    network.rtol, steps = 1e-11, [(0, temperature)]
    while steps[-1][0] < 1:
        steps.append((network.step(), gas.T))
    times, curve = np.transpose(steps)
    return np.interp((temperature + curve.max()) / 2, np.maximum.accumulate(curve), times)


def test_a_table_of_conditions_gives_canteras_delays(cli, problem_file, tmp_path):
    theirs = [canteras_delay(1400, 1e5), canteras_delay(900, 5e6)]
    problem = problem_file(
        't_end = 1\npoints = 2\n[cantera]\nmechanism = "h2o2.yaml"\nreactor = "constant-volume"\n'
        f'temperature = 1200\npressure = 1e5\nfuel = "H2"\noxidizer = "{AIR}"\nphi = 1\n'
    )
    (table := tmp_path / "rows.csv").write_text("T,pressure\n1400,1e5\n400,1e5\n900,5e6\n")
    done = cli("reference", problem, "--conditions", table, "--ignition-delay")
    ours = done.csv()
    assert list(ours) == ["trajectory", "T", "pressure", "ignition_delay", "temperature_rise"]
    np.testing.assert_allclose(ours.ignition_delay, [theirs[0], np.nan, theirs[1]], rtol=1e-4)
    assert "in 1 of 3, the temperature rises by less than 100 K" in done.err


def test_the_reference_and_a_surrogate_give_the_delay_of_a_formula(cli, problem_file, tmp_path):
    problem, table = problem_file(HEATING), tmp_path / "rows.csv"
    table.write_text("k,q\n1.5,800\n2,60\n")
    out = ("--out", tmp_path, "--no-figures", "--jobs", 1)
    assert cli("run", "--problem", problem, "--method", "scipy-lsoda", *out).code == 0
    (run,) = (path.parent for path in tmp_path.rglob("record.json"))
    for command, rtol in ((("reference", problem), 1e-7), (("predict", run), 1e-3)):
        ours = cli(*command, "--conditions", table, "--ignition-delay").csv()
        np.testing.assert_allclose(ours.ignition_delay, [np.log(2) / 1.5, np.nan], rtol=rtol)
        np.testing.assert_allclose(ours.temperature_rise, [800, 60], rtol=rtol)


def test_the_reference_takes_a_table_for_its_states_too(cli, problem_file, tmp_path):
    (table := tmp_path / "rows.csv").write_text("k\n1\n3\n")
    ours = cli("reference", problem_file(HEATING), "--conditions", table, "--times", "1,2").csv()
    assert list(ours.trajectory) == [1, 1, 2, 2]
    np.testing.assert_allclose(ours.A, np.exp([-1, -2, -3, -6]), rtol=1e-7)


def test_a_row_may_set_all_that_an_emulated_problem_varies(cli, problem_file, tmp_path):
    text = f'tracks = ["emulate"]\n{HEATING}[emulate]\nvary = {{ k = [1, 3] }}'
    (table := tmp_path / "rows.csv").write_text("k\n3\n")
    ours = cli("reference", problem_file(text), "--conditions", table, "--ignition-delay").csv()
    assert ours.ignition_delay[0] == pytest.approx(np.log(2) / 3)


@pytest.mark.parametrize(
    ("more", "cause"), [((), "has no temperature"), (("--times", "1"), "leave out --times")]
)
def test_a_delay_that_makes_no_sense_is_refused(cli, more, cause):
    assert cause in cli("reference", "rober", "--ignition-delay", *more).refusal()
