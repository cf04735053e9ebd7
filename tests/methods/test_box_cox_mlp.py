import numpy as np
import pytest
import torch
from exported_c import compiled
from samples import STIRRED, exported, quiet_monitor, run_here
from scipy.special import boxcox, inv_boxcox

import stiffbench
from harness.commands.contract_check import CountingMonitor
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.box_cox_mlp import BoxCoxMlp
from methods.parts.networks import perceptron
from methods.parts.step.compiled_layers import TABLES, through_layers
from problems.compiler.kernel import compiled as in_machine_code
from problems.compiler.program import Program, Stage
from problems.flows.solver import CellSolver
from problems.problem import load_problem


@pytest.mark.parametrize("activation", [torch.nn.GELU, torch.nn.Hardswish])
def test_compiled_layers_have_the_units_of_torch(activation):
    network, program = perceptron(1, "1x1", 1, activation), Program()
    with torch.no_grad():
        for name, values in network.named_parameters():
            values.fill_("weight" in name)
    outputs = through_layers(program, network, inputs := program.variable(1))
    (loop,) = in_machine_code(program, [Stage(program.calls, [inputs], [outputs])], TABLES)
    x = np.linspace(-9, 9, 1001)[:, None]
    np.testing.assert_allclose(loop(x)[0], activation()(torch.tensor(x)), atol=4e-6)


def test_it_learns_a_flow():
    method = BoxCoxMlp(hidden="48x3", steps=1200, batch=256, labels=15_000)
    scores = run_here(STIRRED, method).fields["scores"]
    assert scores["nrmse_flow"] < 0.05 and scores["fallback_share"] == 0


def test_it_labels_cells_inside_the_steps_that_a_budget_can_end(monkeypatch):
    task = TRACKS["step"].case(CaseRequest(load_problem(STIRRED), is_smoke=True)).task
    monitor, solve, was_in_a_step = CountingMonitor(), CellSolver.__call__, []

    def watched(solver, cells):
        was_in_a_step.append(monitor.is_in_a_step)
        return solve(solver, cells)

    monkeypatch.setattr(CellSolver, "__call__", watched)
    BoxCoxMlp(**BoxCoxMlp.profiles["smoke"]).fit(task, monitor)
    assert was_in_a_step and all(was_in_a_step)


def test_a_gas_takes_the_step_of_the_recipe():
    cantera = pytest.importorskip("cantera")
    task = TRACKS["step"].case(CaseRequest(load_problem("h2-stirred"), is_smoke=True)).task
    model = BoxCoxMlp(**BoxCoxMlp.profiles["smoke"], frozen_below=2000).fit(task, quiet_monitor())
    cells, scales = task.validation.cells, model.formulas.scales
    cells.states[:, 0] = np.linspace(1900, 2400, len(cells))
    (before, after), is_warm = (cells.states, model.step(cells).states), cells.states[:, 0] > 2000
    assert 0 < is_warm.mean() < 1 and (after == before)[~is_warm].all()

    before, after, moves = before[is_warm], after[is_warm], scales.usual_move[1:] > 0
    shares = before / scales.size
    transformed = boxcox(shares[:, 1:], 0.1)
    inputs = np.column_stack([shares[:, 0], 0.1 * transformed + 1, 0 * shares[:, 0]])
    with torch.no_grad():
        outputs = model.network(torch.tensor((inputs - scales.centre) / scales.spread).float())
    changed = transformed + (outputs.numpy() * scales.usual_move)[:, 1:] / 0.1
    fractions = (inv_boxcox(changed.clip(min=-10), 0.1) * scales.size[1:])[:, moves]
    fractions *= (before[:, 1:][:, moves].sum(axis=1) / fractions.sum(axis=1))[:, None]
    np.testing.assert_allclose(after[:, 1:][:, moves], fractions, rtol=1e-3, atol=1e-12)

    gas = cantera.SolutionArray(cantera.Solution("h2o2.yaml"), len(before))
    gas.TPY = before[:, 0], 101325, before[:, 1:]
    gas.HPY = gas.enthalpy_mass, 101325, after[:, 1:]
    np.testing.assert_allclose(after[:, 0], gas.T, rtol=1e-5)


def test_c_and_onnx_take_the_same_step_and_there_is_no_guard(cli, tmp_path):
    pytest.importorskip("cantera")
    call = "--problem", "h2-stirred", "--method", "box-cox-mlp", "--profile", "smoke"
    call += "--set", "steps=200"
    assert cli("run", *call, "--no-figures", "--out", tmp_path).code == 0
    (run,) = (tmp_path / "runs").iterdir()
    model = stiffbench.load(run)
    task = TRACKS["step"].case(CaseRequest(load_problem("h2-stirred"), is_smoke=True)).task
    states = task.train.cells.states[-9:].copy()
    states[0] = model.initial
    expected = model.step(states, 1e-4)
    assert (expected[0] == states[0]).all() and (expected[1:] != states[1:]).any(axis=1).all()
    with pytest.raises(stiffbench.InputError, match="no guard"):
        model.step(states, 1e-4, strictness=2)

    assert cli("export", run, "--c", tmp_path / "c").code == 0
    in_c = compiled(tmp_path / "c")
    found, reasons = in_c.judged(states, 1e-4)
    assert not reasons.any()
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-9)
    assert in_c.judged(states[1:], 1e-5)[1].all(), "the solver takes another dt"

    session, _ = exported(cli, run, tmp_path / "model.onnx")
    inputs = {"state": states, "parameters": np.empty((9, 0)), "dt": np.full(9, 1e-4)}
    found, in_range = session.run(None, inputs)
    assert in_range.all()
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-9)
