"""The guard of step-net and isat at short steps, where a small bias adds up."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
from exported_c import compiled
from samples import quiet_monitor
from scipy.linalg import expm

from harness.commands.loading import load_surrogate
from harness.race.curve import WorkCurve
from harness.runs import workers
from harness.runs.run import execute
from methods.isat import Isat
from methods.parts.flow.guarded_stepper import Reason
from methods.parts.flow.own_flows import extent_for
from methods.parts.step.rate_check import RateCheck
from problems.data.flows import FlowSets
from problems.flows.cells import Cells
from problems.problem import load_problem
from problems.tasks import Labelled

pytestmark = pytest.mark.xdist_group("guard")

#: A step changes A by a thousandth, and is thirty lifetimes of B.
SLOW_AND_FAST = """
reactions = [{ equation = "A -> B", k = "slow" }, { equation = "B -> C", k = "fast" }]
species = { A = 1.0, B = 0.0, C = 0.0 }
parameters = { slow = 1.0, fast = 3e4 }
[step]
dt = 1e-3
states = "cells.csv"
"""
EXACT = expm(1e-3 * np.array([[-1, 0, 0], [1, -3e4, 0], [0, 3e4, 0]])).T


def cells_of(states, dt=1e-3):
    return Cells(np.array(states), np.full(len(states), dt), np.empty((len(states), 0)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    a, c = np.random.default_rng(0).uniform(0.2, 1, (2, 600))
    pd.DataFrame({"A": a, "B": a / 3e4, "C": c}).to_csv(folder / "cells.csv", index=False)
    (folder / "slow.toml").write_text(SLOW_AND_FAST)
    return folder


@pytest.fixture(scope="module")
def task(folder):
    return FlowSets(load_problem(folder / "slow.toml")).task()


@pytest.fixture(scope="module")
def run(cli, folder):
    def in_this_process(run, *_):
        return mock.Mock(news=lambda: execute(run.opened()))

    call = ["run", "--problem", folder / "slow.toml", "--method", "step-net", "--jobs", "1"]
    call += ["--out", folder, "--no-figures", "--set=steps=300", "--set=labels=2000"]
    with (
        mock.patch.multiple(workers, Worker=in_this_process, wait=mock.Mock()),
        mock.patch.object(WorkCurve, "_ladders", return_value=[]),
    ):
        result = cli(*call, "--set=hidden=16x2")
    assert result.code == 0, result.err
    return folder / pd.read_csv(folder / "runs.csv").run[0]


@pytest.fixture
def _slightly_biased(run, monkeypatch):
    """The run's network then damps each change by a percent or two too much."""
    weights = load_surrogate(run, []).surrogate.state_dict()
    weights["network.gates.4.bias"][:3] -= 0.02
    monkeypatch.setattr(safetensors.torch, "load_file", lambda *_, **__: weights)


def test_true_steps_pass_however_stiff_and_a_bias_does_not(task):
    (check := RateCheck(task, task.error_weights)).calibrate(task.train)
    cells = task.validation.cells
    change = cells.states @ EXACT - cells.states
    assert check.passes(cells, cells.states + change).all()
    assert check.passes(cells, cells.states + 1.02 * change).all()
    assert not check.passes(cells, cells.states + 1.02 * change, strictness=10).any()
    for share in (0.8, 1.2, np.nan):
        assert not check.passes(cells, cells.states + share * change).any()


def test_only_steps_that_true_ones_would_pass_are_judged(problem_from):
    """An autocatalysis, which a long step takes from start to end."""
    problem = problem_from(
        'reactions = [{ equation = "A + B -> 2 B", k = 1.0 }]\nspecies = { A = 1.0, B = 0.0 }\n'
        "[step]\ndt = [0.125, 64]\nstirred = { residence = 200, mixing = 100, pairing = 100 }\n"
    )
    cells = cells_of([[0.99, 0.01]] * 10, 2.0 ** np.arange(-3, 7))
    burnt = 1 / (1 + 99 * np.exp(-cells.dt))
    true = Labelled(cells, np.column_stack([1 - burnt, burnt]))
    check = RateCheck(replace(FlowSets(problem, True).stored_task(), train=true), np.ones(2))
    check.calibrate(true)
    assert check.longest == 4 and check.passes(cells, true.after).all()
    assert check.passes(cells, cells.states).tolist() == [False] * 6 + [True] * 4


def test_a_step_is_short_though_a_fast_trace_fails_the_check(problem_from):
    """C changes far more than its rates at either end of a step say, while A follows its own."""
    problem = problem_from(
        'reactions = [{ equation = "A -> D", k = 0.01 }, { equation = "B -> C", k = 1e-3 },\n'
        '{ equation = "C -> D", k = 10.0 }, { equation = "E -> B", k = 1.0 }]\n'
        "species = { A = 1.0, B = 0.0, C = 0.0, D = 1.0, E = 1e-6 }\n"
        "[step]\ndt = 1\nstirred = { residence = 200, mixing = 100, pairing = 100 }\n"
    )
    task = FlowSets(problem, True).stored_task()
    cells = cells_of([task.initial] * 4, 1.0)
    true = Labelled(cells, cells.states @ expm(task.system.jacobian(0.0, task.initial)).T)
    check = RateCheck(task := replace(task, train=true), task.error_weights)
    with mock.patch.object(RateCheck, "_bulk_follows_its_rates", return_value=False):
        check.calibrate(true)
    assert not check.is_on
    check.calibrate(true)
    assert check.passes(cells, true.after).all() and not check.passes(cells, cells.states).any()


def test_a_short_step_errs_by_a_share_of_its_change_however_slow_the_cell(run, task):
    """In these cells A and B are down to a ten-thousandth of what the network has seen."""
    model, states = load_surrogate(run, []).surrogate, task.validation.cells.states[:40].copy()
    states[:, :2] *= np.logspace(0, -4, 40)[:, None]
    cells = cells_of(states)
    after = model.program.judged([states, cells.values, cells.dt], 1.0)[0]
    np.testing.assert_allclose((after - states)[:, 0], (states @ EXACT - states)[:, 0], rtol=0.2)


def test_the_slowest_cells_are_judged_once_traces_are_heeded(task):
    (check := RateCheck(task, task.error_weights)).calibrate(task.train)
    cells = cells_of([[1e-6, 1e-6 / 3e4, 1.0]])
    assert check.passes(cells, cells.states).all()
    check.heed_traces(task.train)
    assert check.passes(cells, cells.states @ EXACT).all()
    assert not check.passes(cells, cells.states).any()


def test_a_biased_table_is_not_trusted(task):
    stepper, cells = Isat().fit(task, quiet_monitor()), task.validation.cells
    assert not stepper.step(cells).fell_back.any()
    for part in (stepper.table.images, stepper.table.slopes):
        part *= 1.3
    after, reasons = stepper.judged(cells)
    assert (reasons == Reason.AGAINST_RATES).all()
    np.testing.assert_allclose(after, cells.states @ EXACT, atol=2e-6)


@pytest.mark.usefixtures("_slightly_biased")
def test_a_user_tightens_the_guard_and_asks_why(cli, run, folder):
    table = pd.read_csv(folder / "cells.csv")
    table.loc[0, "A"] = 5
    table.to_csv(path := folder / "asked.csv", index=False)
    usual = cli("predict", run, "--cells", path, "--why").csv()
    assert usual.reason[0] == "out_of_range" and usual.fell_back.mean() < 0.5
    assert ((usual.reason == "trusted") == (usual.fell_back == 0)).all()
    strict = cli("predict", run, "--cells", path, "--strictness", "1000").csv()
    assert strict.columns[-1] == "fell_back" and strict.fell_back.mean() > 0.9
    for wrong in ("0.5", "nan"):
        assert "from 1 up" in cli("predict", run, "--cells", path, "--strictness", wrong).err
    assert "--cells" in cli("predict", run, "--why").err


@pytest.mark.usefixtures("_slightly_biased")
def test_the_export_is_tightened_refuses_another_parameter_and_says_why(cli, run, task, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model, cells = load_surrogate(run, []).surrogate, task.validation.cells
    assert cli("export", run, "--onnx", tmp_path / "why.onnx", "--why").code == 0
    session = runtime.InferenceSession(tmp_path / "why.onnx")
    inputs = {"state": cells.states, "parameters": cells.values, "dt": cells.dt}

    def reasons(**more):
        after, in_range, found = session.run(
            None, inputs | {name: np.array(value) for name, value in more.items()}
        )
        assert (in_range == (found == 0)).all() and (after == cells.states)[~in_range].all()
        return found

    assert (reasons() == Reason.TRUSTED).mean() > 0.5
    strict = reasons(strictness=[30.0])
    assert (strict == Reason.AGAINST_RATES).mean() > 0.5
    assert (strict == model.judged(cells, 30.0)[1]).mean() > 0.95
    assert (reasons(fixed_parameters=[[1.0, 6e4]]) == Reason.OTHER_PARAMETER).all()
    slow = np.ones((len(cells), 1))
    slow[3] = 2
    assert np.flatnonzero(reasons(fixed_parameters=slow) != reasons()).tolist() == [3]


@pytest.mark.usefixtures("_slightly_biased")
def test_in_c_it_is_the_same_is_tightened_and_solves_for_another_parameter(
    cli, run, task, tmp_path
):
    model, cells = load_surrogate(run, []).surrogate, task.validation.cells
    assert cli("export", run, "--c", tmp_path, "--vary", "slow").code == 0
    chemistry, seen = compiled(tmp_path, "clang"), set()
    for strictness in (1, 30):
        wanted, reasons = model.judged(cells, strictness)
        after, found = chemistry.judged(cells.states, cells.dt, None, 1e-2, strictness)
        assert (found == reasons).mean() > 0.95
        np.testing.assert_allclose(after[found == reasons], wanted[found == reasons], rtol=1e-7)
        seen.add(np.median(found))
    assert seen == {Reason.TRUSTED, Reason.AGAINST_RATES}
    after, found = chemistry.judged(cells.states, cells.dt, 200.0, 1e-6)
    assert (found == Reason.OTHER_PARAMETER).all()
    np.testing.assert_allclose(after[:, 0], np.exp(-0.2) * cells.states[:, 0], rtol=1e-5)


def test_a_flame_of_its_own_has_about_the_cells_that_a_method_asks_for():
    pytest.importorskip("cantera")
    problem = load_problem("h2-flame")
    flame = problem.flow_setup().flow
    for cells in (10_000, 400_000):
        extent = extent_for(flame, cells)
        assert extent.particles == 160 and cells <= np.prod(extent) <= 3 * cells
