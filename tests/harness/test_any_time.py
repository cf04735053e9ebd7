"""Emulators between the scored times, and at the ends of their ranges."""

from itertools import takewhile

import numpy as np
import pandas as pd
import pytest
from samples import chain_solution, exported, run_here

from harness.tracks.emulate.ignition import Ignitions
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.interpolation import Interpolation
from methods.parts.emulate.modes import ModalEmulator

pytestmark = pytest.mark.xdist_group("any time")

#: A is gone before the first scored time. Single precision holds neither end of the span.
START, END = 43200.1, 43300.3
FAST_START = f"""t_start = {START}
t_end = {END}
points = 30
reactions = [{{ equation = "A -> B", k = "k1" }}, {{ equation = "B -> C", k = 0.05 }}]
species = {{ A = 1.0, B = 0.0, C = 0.0 }}
parameters = {{ k1 = 100.0 }}
emulate = {{ vary = {{ k1 = [50.1, 200.3] }}, train = 40, validation = 8, test = 8 }}
"""
SINCE = np.array([0, 1e-5, 0.002, 0.01, 0.1, 0.75, 50])


@pytest.fixture(scope="module")
def runs(cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("fast")
    (path := out / "fast.toml").write_text(FAST_START)
    methods = [f"--method={name}" for name in ("interpolation", "deeponet", "flow-map")]
    settings = ("--set", "steps=800", "--set", "hidden=32x2", "--device", "cpu", "--jobs", "1")
    result = cli("run", "--problem", path, *methods, *settings, "--no-figures", "--out", out)
    assert result.code == 0, result.err
    table = pd.read_csv(out / "runs.csv").set_index("method")
    return table.assign(folder=[out / run for run in table.run])


@pytest.mark.parametrize(
    ("method", "limit"), [("interpolation", 1e-4), ("deeponet", 2e-3), ("flow-map", 0.1)]
)
def test_a_stored_emulator_follows_a_fast_start(cli, runs, method, limit):
    times = ",".join(map(str, START + SINCE))
    table = cli("predict", runs.folder[method], "--times", times).csv()
    np.testing.assert_allclose(table[list("ABC")], chain_solution(SINCE, 100, 0.05), atol=limit)
    assert runs.nrmse_between[method] < limit


def test_an_export_is_in_range_up_to_each_end_and_no_further(cli, runs, tmp_path):
    session, _ = exported(cli, runs.folder["deeponet"], tmp_path / "model.onnx")
    k1 = np.array([[100], [50.1], [200.3], [50.099999], [200.300002]])
    states, in_range = session.run(None, {"conditions": k1, "times": np.append(START + SINCE, END)})
    np.testing.assert_allclose(states[0, :-1], chain_solution(SINCE, 100, 0.05), atol=2e-3)
    assert list(in_range) == [True] * 3 + [False] * 2
    for time in (START - 1e-6, END + 1e-6):
        assert not session.run(None, {"conditions": k1, "times": np.array([time])})[1].any()


def test_the_score_shows_an_emulator_that_knows_only_the_scored_times(problem_file, monkeypatch):
    exact = ModalEmulator.predict_many

    def straight(self, times, values):
        known = exact(self, self.task.times, values)
        return np.apply_along_axis(lambda y: np.interp(times, self.task.times, y), 1, known)

    monkeypatch.setattr(ModalEmulator, "predict_many", straight)
    outcome = run_here(problem_file(FAST_START), Interpolation(), profile="smoke")
    assert outcome.fields["scores"]["nrmse_major"] < 1e-4
    assert outcome.fields["scores"]["nrmse_between"] > 0.1


def test_the_error_in_ignition_delay():
    def igniting(lateness):
        return lambda t, delays: 800 + 500 * np.tanh(10 * (t - 100 - lateness * delays))

    delays = np.array([[4.1], [6.33], [50]])
    ignitions = Ignitions.of(igniting(1), np.linspace(100, 110, 21), delays)
    np.testing.assert_allclose(ignitions.delays, [4.1, 6.33], rtol=1e-4)
    assert ignitions.scores(igniting(1.05))["delay_error"] == pytest.approx(0.05, rel=1e-2)
    assert ignitions.scores(igniting(2))["delay_error_worst"] == np.inf


def test_true_delays_are_canteras_though_the_grid_misses_them(problem_from):
    cantera = pytest.importorskip("cantera")
    problem = problem_from("""t_end = 0.01
        points = 20
        emulate = { vary = { temperature = [1300.0, 1500.0] } }
        [cantera]
        mechanism = "h2o2.yaml"
        temperature = 1400.0
        pressure = 1e6
        fuel = "H2"
        oxidizer = "O2:1, N2:3.76"
        phi = 1.0""")
    ignitions = TRACKS["emulate"].case(CaseRequest(problem, is_smoke=True)).ignitions
    assert len(ignitions.delays) == 16
    for (temperature,), delay in zip(ignitions.values[:3], ignitions.delays, strict=False):
        gas = cantera.Solution("h2o2.yaml")
        gas.TP = temperature, 1e6
        gas.set_equivalence_ratio(1, "H2", "O2:1, N2:3.76")
        network = cantera.ReactorNet([cantera.IdealGasConstPressureReactor(gas, clone=False)])
        steps = ((network.step(), gas.T) for _ in range(10_000))
        t, heat = np.transpose(list(takewhile(lambda step: step[0] < 1e-3, steps)))
        gas.equilibrate("HP")
        assert delay == pytest.approx(np.interp((temperature + gas.T) / 2, heat, t), rel=1e-3)
