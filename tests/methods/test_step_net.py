"""step-net, its export and the example, against Cantera and SciPy."""

import re
import runpy
from dataclasses import replace
from unittest import mock

import exported_c
import numpy as np
import pandas as pd
import pytest
import torch
from samples import ROOT, exported, quiet_monitor
from scipy import linalg

from harness.commands.loading import load_surrogate
from harness.race.curve import WorkCurve
from harness.runs import workers
from harness.runs.run import execute
from methods.parts.flow.guarded_stepper import Reason
from methods.parts.guard import strange
from methods.parts.networks import perceptron
from methods.parts.soap import SoapDescent
from methods.parts.step.compiled_layers import TABLES, through_layers
from methods.step_net import StepNet
from problems.compiler.kernel import compiled
from problems.compiler.program import Program, Stage
from problems.data.flows import FlowSets
from problems.flows.cells import Cells

pytestmark = pytest.mark.xdist_group("step-net")

#: In small units, and with a catalyst.
LINEAR = """
reactions = [{ equation = "A + F -> B + F", k = "k" }, { equation = "B -> C", k = 300.0 }]
[species]
A = 1e-9
B = 0.0
C = 0.0
F = 1.0
[parameters]
k = 10.0
[step]
dt = [0.01, 0.1]
states = "cells.csv"
"""


def in_this_process(run, *_):
    """In place of a worker, which a mock would not reach."""
    return mock.Mock(news=lambda: execute(run.opened()))


@pytest.fixture(scope="module")
@mock.patch.multiple(workers, Worker=in_this_process, wait=mock.Mock())
def run(cli, tmp_path_factory):
    pytest.importorskip("cantera")
    out = tmp_path_factory.mktemp("step-net")
    call = ["run", "--problem", "h2-stirred", "--method", "step-net", "--jobs", "1", "--out", out]
    call += ["--param=step.train=12000", "--param=step.steps=60", "--no-figures"]
    with mock.patch.object(WorkCurve, "_ladders", return_value=[]) as race:
        result = cli(*call, "--set", "steps=800", "--set", "labels=15000")
    assert result.code == 0 and race.called, result.err
    row = pd.read_csv(out / "runs.csv").iloc[0]
    return row, out / row.run


@pytest.fixture(scope="module")
def model(run):
    return load_surrogate(run[1], []).surrogate


def gas_cells(states):
    return Cells(np.array(states), np.full(len(states), 1e-4), np.empty((len(states), 0)))


def fresh_and_burnt(phi):
    gas = pytest.importorskip("cantera").Solution("h2o2.yaml")
    gas.TP = 300, 101325
    gas.set_equivalence_ratio(phi, "H2", "O2:1, N2:3.76")
    fresh = [gas.T, *gas.Y]
    gas.equilibrate("HP")
    return np.array([fresh, [gas.T, *gas.Y]])


def odd_cells(model):
    random = np.random.default_rng(0)
    flow = model.task.reactor.run(model.solver(1e-3), random, steps=100, particles=20)
    usual = np.concatenate([cells.states for cells, _ in flow])
    return gas_cells(strange(model.task, usual, random))


def test_in_the_loop_it_is_accurate_and_conserves_mostly_without_the_solver(run):
    row = run[0]
    assert row.temperature_rmse < 3 and row.fallback_share < 0.2
    assert row.element_drift < 1e-12 and row.enthalpy_drift < 1e-3


@pytest.mark.parametrize("phi", [1.0, 0.4])
def test_cold_gas_and_equilibrium_stay_put(model, phi):
    cells = gas_cells(fresh_and_burnt(phi))
    after, fell_back = model.step(cells)
    assert (after == cells.states).all() and not fell_back.any()


def test_hot_fresh_gas_does_not_pass_for_resting(model):
    cells = gas_cells(fresh_and_burnt(1.0)[:1])
    cells.states[0, 0] = 1100
    assert model.step(gas_cells(model.step(cells).states)).states[0, 0] > 1500


def test_its_fallback_burns_unburnt_cells(model):
    cells = gas_cells(fresh_and_burnt(1.0)[[0] * 15])
    cells.states[:, 0] = np.linspace(900, 2300, 15)
    cells.states[:, 2] = -1e-8
    tight = model.solver(1e-8, 1e-10)
    true = replace(tight, settings=replace(tight.settings, scheme="cvode"))(cells)
    assert true[8, 0] == pytest.approx(2793, abs=1)
    np.testing.assert_allclose(model.step(cells).states[:, 0], true[:, 0], atol=20)


def test_the_guard_stops_strange_cells_whose_species_are_each_in_range(model):
    cells = odd_cells(model)
    true, (after, fell_back) = model.solver(1e-6)(cells), model.step(cells)
    with mock.patch.object(model.guard, "limit", torch.tensor(torch.inf)):
        unguarded = model.step(cells).states
    errors = [np.abs(states - true)[:, 0].max() for states in (after, unguarded)]
    assert errors[0] < 100 < errors[1] and 0.1 < fell_back.mean() < 0.9
    gas = model.task.system
    assert after.min() >= 0
    np.testing.assert_allclose((after - cells.states)[:, 1:] @ gas.elements.T, 0, atol=1e-14)
    np.testing.assert_allclose(gas.energy(after), gas.energy(cells.states), atol=1)


def test_the_export_steps_alike_and_carries_a_flame(cli, run, model, tmp_path, capsys):
    session, metadata = exported(cli, run[1], path := tmp_path / "model.onnx")
    assert (metadata["parameters"], metadata["dt_range"]) == ([], [1e-4, 1e-4])
    cells = Cells.joined([gas_cells(fresh_and_burnt(0.4)), odd_cells(model)])
    cells.dt[-1], cells.states[-2, 3] = 2e-4, np.nan
    cells.states[-3, 2] = -0.1
    clean = model.step(cells)
    cells.states[cells.states == 0] = -1e-7
    assert (cells.states[:, 9] < 0).all(), "argon"
    inputs = {"state": cells.states, "parameters": cells.values, "dt": cells.dt}
    (theirs, in_range), (ours, fell_back) = session.run(None, inputs), model.step(cells)
    assert in_range[:2].all() and not in_range[-3:].any()
    np.testing.assert_array_equal(ours, clean.states)
    np.testing.assert_array_equal(fell_back, clean.fell_back)
    assert (in_range == fell_back).mean() < 0.01  # single precision may tip the guard
    both = in_range & ~fell_back
    np.testing.assert_allclose(theirs[both], ours[both], rtol=1e-4, atol=1e-8)

    runpy.run_path(ROOT / "examples" / "flame_1d.py")["main"](path, "h2o2.yaml", "H2")
    at_first, burnt, handed, error = map(float, re.findall(r"[\d.]+", capsys.readouterr().out))
    assert burnt > 2 * at_first and handed < 50 and error < 3


def test_any_system_from_the_users_cells_with_a_range_of_steps(problem_from, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(0, [1e-9, 1e-10, 1e-9], (1000, 3)), columns=list("ABC"))
    table.assign(F=1.0, k=random.uniform(5, 20, 1000)).to_csv(tmp_path / "cells.csv", index=False)
    sets = FlowSets(problem_from(LINEAR))
    torch.manual_seed(100)
    model = StepNet(steps=500, labels=4000, hidden="32x2").fit(sets.task(), quiet_monitor())
    cells = sets.test_cells().cells
    cells.values[0], cells.dt[1] = 40, 1.0
    after, fell_back = model.step(cells)
    assert fell_back[:2].all() and fell_back.mean() < 0.3
    for y, dt, (k,), found in zip(cells.states, cells.dt, cells.values, after, strict=True):
        rates = np.array([[-k, 0, 0], [k, -300, 0], [0, 300, 0]])
        np.testing.assert_allclose(found[:3], linalg.expm(rates * dt) @ y[:3], atol=2e-11)
        assert found[:3].sum() == pytest.approx(y[:3].sum(), rel=1e-13, abs=0)
    assert (after[:, 3] == 1).all()


def test_in_c_it_is_the_same_and_leaves_bad_cells_alone(cli, run, model, tmp_path):
    assert cli("export", run[1], "--c", tmp_path).code == 0
    chemistry, odd = exported_c.compiled(tmp_path), odd_cells(model).states
    undershot = np.where(fresh_and_burnt(1.0) == 0, -1e-9, fresh_and_burnt(1.0))
    cells = gas_cells([*undershot, *odd[::3]])
    wanted, reasons = model.judged(cells)
    after, found = chemistry.judged(cells.states, cells.dt, rtol=1e-2)
    assert {Reason.TRUSTED, Reason.OUT_OF_RANGE, Reason.LARGE_ERROR} <= set(found)
    # Single precision may tip the guard, and the solver in C tries a doubtful cell again.
    is_same = (np.abs(after - wanted) <= 1e-6 * wanted.max(axis=0)).all(axis=1)
    assert (is_same & (found == reasons)).mean() > 0.98
    np.testing.assert_array_equal(after[:2], undershot.clip(min=0))
    np.testing.assert_array_equal(chemistry.step(cells.states[5:6], 1e-4, rtol=1e-2), after[5:6])

    states = cells.states[:3].copy()
    states[0, 1] = np.nan
    after, found = chemistry.judged(states, [1e-4, -1, 1e-4], [[101325], [101325], [2e5]])
    assert found.tolist() == [-1, -1, Reason.OTHER_PARAMETER]
    np.testing.assert_array_equal(after[:2], states[:2])


def test_a_few_species_show_most_cells_to_move_and_never_hide_a_rest(problem_from):
    """Only in a larger mechanism are some rates much cheaper than all."""
    chain = ", ".join(f'{{ equation = "X{i} -> X{i + 1}", k = {i + 1} }}' for i in range(30))
    species = ", ".join(f"X{i} = {int(i == 0)}" for i in range(31))
    problem = problem_from(
        f"reactions = [{chain}]\nspecies = {{ {species} }}\n[step]\ndt = 0.5\n"
        "stirred = { residence = 5, mixing = 1, pairing = 1 }"
    )
    model = StepNet(hidden="8x1").build(FlowSets(problem, True).task())
    cell = [np.eye(31), np.empty((31, 0)), np.full(31, 0.5)]
    (may_rest,) = model.program.loops["screen"](*cell)
    assert not may_rest[0] and may_rest[-1] and may_rest.sum() > 1
    after, reasons = model.program.judged(cell, 1.0)
    assert ((after == cell[0]).all(axis=1) & (reasons == 0)).tolist() == [False] * 30 + [True]


def test_compiled_layers_follow_torch_and_its_weights():
    torch.manual_seed(0)
    network, x = perceptron(5, "12-7", 3, torch.nn.Hardswish), 5 * torch.randn(37, 5)
    program = Program()
    inputs = [program.variable(2), program.variable(3)]
    outputs = [through_layers(program, network, *inputs)]
    (layers,) = compiled(program, [Stage(program.calls, inputs, outputs)], TABLES)
    with torch.no_grad():
        network[0].weight.mul_(2)
        np.testing.assert_allclose(layers(x[:, :2], x[:, 2:])[0], network(x), atol=1e-5)


def test_soap_is_not_slowed_by_inputs_that_are_nearly_alike():
    """Adam stays above 1e-3 here."""
    torch.manual_seed(0)
    hidden, layer = torch.randn(200, 4), torch.nn.Linear(4, 4)
    x, wanted = hidden[:, :1] + 0.01 * hidden, 0.01 * hidden
    descent = SoapDescent(layer.parameters(), 300, 0.05)
    descent.resume(iter(range(300)), lambda _: (layer(x) - wanted).square().mean())
    assert (layer(x) - wanted)[:, 1:].square().mean().sqrt() < 5e-4
